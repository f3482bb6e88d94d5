//! The part of `hsp probe` that tests the Core.

use super::terminal::{self, Page, Tone};
use crate::config::Config;
use crate::send;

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
        Some(Ok(())) => {
            page.marked(Tone::Good, "Core: ", &format!("{core} is there and has the method"))
        }
        Some(Err(cause)) => page.marked(Tone::Bad, "Core: ", &format!("{core}: {cause}")),
    }
    page.print_if_wanted()?;
    Ok(verdict.is_none_or(|verdict| verdict.is_ok()))
}
