//! The part of `hsp probe` that tests the Core.

use super::terminal::{self, Page, Tone};
use crate::config::{Config, Grpc};
use crate::send::{self, Probed};
use crate::text;

/// Prints the verdict on the Core, and returns whether it is good.
pub fn run(config: &Config, hsp_is_running: bool) -> std::io::Result<bool> {
    terminal::progress("Asking the Core");
    let verdict = (!hsp_is_running).then(|| send::probe_core(&config.grpc));
    terminal::progress("");
    let (mut page, core) = (Page::new(), &config.grpc.server);
    match &verdict {
        None => page.marked(
            Tone::Warning,
            "Left alone: ",
            &format!("the Core at {core}, to which that HSP has its stream"),
        ),
        Some(Ok(probed)) => describe(probed, &config.grpc, &mut page),
        Some(Err(cause)) => page.marked(Tone::Bad, "Core: ", &format!("{core}: {cause}")),
    }
    page.print_if_wanted()?;
    Ok(verdict.is_none_or(|verdict| verdict.is_ok()))
}

fn describe(probed: &Probed, grpc: &Grpc, page: &mut Page) {
    let core = &grpc.server;
    let method = format!("{} ({})", grpc.definition.method, grpc.definition.shape);
    let (tone, finding) = match probed {
        Probed::HasTheMethod => (Tone::Good, format!("has the method {method}")),
        Probed::NoAnswer(waited) => {
            let waited = text::duration(*waited);
            (Tone::Warning, format!("did not end an empty call of {method} within {waited}"))
        }
    };
    page.marked(tone, "Core: ", &format!("{core} is there and {finding}"));
    page.marked(
        Tone::Plain,
        "      ",
        "The probe sent no data. Only a delivered sample confirms the fields; see `hsp status`.",
    );
}
