//! `hsp status`: the running service's health, for a person, a script or a monitoring system.

mod brief;
mod page;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::client::{Cause, HealthClient, NoAnswer};
use super::terminal::{self, Page, Tone};
use super::{CommandResult, Exit, Fault, Listing};
use crate::config::{Config, Refusal};
use crate::status::{EndpointStatus, ServiceStatus, Snapshot};
use crate::text;

const WATCH_EVERY: Duration = Duration::from_secs(1);
const GROUPS_NAMED: usize = 20;

#[derive(clap::Args, Default)]
pub struct Options {
    /// Judge this group alone, and list all of its failing endpoints
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Print one line with performance data, for Nagios, Icinga or Zabbix
    #[arg(long, conflicts_with = "json")]
    brief: bool,
    /// Print /health, with the failing endpoints added, as one line of JSON
    #[arg(long)]
    json: bool,
    /// Show it again every second
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    listing: Listing,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    health: Snapshot,
    failing_endpoints: Vec<EndpointStatus>,
    #[serde(skip)]
    paused_endpoints: Vec<EndpointStatus>,
}

/// There is no report.
struct Problem {
    exit: Exit,
    message: String,
}

pub fn run(given: Option<PathBuf>, options: &Options) -> CommandResult {
    let is_named = given.is_some();
    let (config, is_valid) = match Config::load(&Config::locate(given)) {
        Ok(config) => (config, true),
        Err(Refusal { problems, rest }) if !rest.path.exists() => {
            if is_named {
                return options
                    .conclude(Err(Problem { exit: Exit::WrongCall, message: problems.concat() }));
            }
            (*rest, false)
        }
        // A file that is being edited must not hide the service that is running.
        Err(refusal) => {
            terminal::complain(Tone::Warning, "warning: ", &refusal.lines());
            (*refusal.rest, false)
        }
    };
    let client = HealthClient::new(config.health.address);
    loop {
        let report = fetch(&client, &config, options).map_err(|no| explain(&no, &config, is_valid));
        if !options.watch {
            return options.conclude(report);
        }
        let (mut page, is_screen) = (Page::new(), !options.json && !options.brief);
        if is_screen {
            page.start_afresh();
        }
        options.describe(&report, &mut page);
        if is_screen {
            page.cut_to_screen();
        }
        page.print()?;
        thread::sleep(WATCH_EVERY);
    }
}

/// Reports a mistake on the command line in the form that it asks for.
pub fn refuse_call(usage: &clap::Error, has_flag: impl Fn(&str) -> bool) -> CommandResult {
    let options =
        Options { json: has_flag("--json"), brief: has_flag("--brief"), ..Options::default() };
    let usage = usage.to_string();
    let message = usage.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned();
    if options.json || options.brief {
        options.conclude(Err(Problem { exit: Exit::WrongCall, message }))?;
    }
    Ok(Exit::WrongCall)
}

impl Options {
    fn conclude(&self, report: Result<Report, Problem>) -> Result<Exit, Fault> {
        let mut page = Page::new();
        match &report {
            Err(problem) if !self.json && !self.brief => {
                terminal::complain(Tone::Bad, "error: ", std::slice::from_ref(&problem.message));
            }
            _ => self.describe(&report, &mut page),
        }
        page.print_if_wanted()?;
        Ok(report.map_or_else(|problem| problem.exit, |report| report.exit()))
    }

    fn describe(&self, report: &Result<Report, Problem>, page: &mut Page) {
        let group = self.group.as_deref();
        match report {
            Ok(report) if self.json => page.json(report),
            Err(problem) if self.json => page.json(&json!({ "error": problem.message })),
            Ok(report) if self.brief => page.unwrapped(&brief::report(report, group)),
            Err(problem) if self.brief => {
                page.unwrapped(&brief::line(problem.exit, &problem.message))
            }
            Ok(report) => page::describe(report, group, self.listing.all || group.is_some(), page),
            Err(problem) => page.marked(Tone::Bad, "error: ", &problem.message),
        }
    }
}

impl Report {
    fn exit(&self) -> Exit {
        match self.health.service_status {
            _ if self.health.grpc_connection_status != "connected" => Exit::Critical,
            ServiceStatus::Running => Exit::Good,
            ServiceStatus::Degraded => Exit::Bad,
            ServiceStatus::Starting | ServiceStatus::Stopping => Exit::Critical,
        }
    }

    /// "Line 3: 50, Line 4: 2", the group with the most first. Empty if none has a group.
    fn failing_by_group(&self, most: usize) -> String {
        let groups = self.failing_endpoints.iter().filter_map(|e| Some((e.group.as_deref()?, ())));
        let groups = text::by_cause(groups).into_iter();
        text::first_few(groups.map(|(group, all)| format!("{group}: {}", all.len())), most)
    }
}

fn fetch(client: &HealthClient, config: &Config, options: &Options) -> Result<Report, NoAnswer> {
    let group = options.group.as_deref();
    let health = client.snapshot(&config.path, group)?;
    let mut endpoints = Vec::new();
    if health.endpoints_failing + health.endpoints_paused > 0 {
        let states = [("state", "rejected,retrying,failed,paused")].into_iter();
        endpoints =
            client.endpoints_with(&Vec::from_iter(states.chain(group.map(|g| ("group", g)))))?;
    }
    let (failing_endpoints, paused_endpoints) =
        endpoints.into_iter().partition(|endpoint| endpoint.state.is_failing());
    Ok(Report { health, failing_endpoints, paused_endpoints })
}

fn explain(no_answer: &NoAnswer, config: &Config, is_valid: bool) -> Problem {
    let (exit, message) = match no_answer.cause {
        Cause::NoSuchGroup => {
            let groups = config.polling.endpoints.iter().filter_map(|e| e.group.as_deref());
            let groups =
                BTreeSet::from_iter(groups).into_iter().map(|group| format!("\"{group}\""));
            let advice = match groups.len() {
                0 => "the configuration has no groups".to_owned(),
                _ => format!("the configuration has {}", text::first_few(groups, GROUPS_NAMED)),
            };
            (Exit::WrongCall, format!("{no_answer}; {advice}"))
        }
        Cause::OtherVersion(_) => (Exit::WrongCall, no_answer.to_string()),
        // The address may be only the default, so this says nothing about the service.
        Cause::Absent(_) | Cause::NotHsp | Cause::OtherConfiguration { .. } if !is_valid => {
            let path = config.path.display();
            (Exit::WrongCall, format!("the configuration {path} cannot be used, and {no_answer}"))
        }
        _ => (Exit::Critical, no_answer.to_string()),
    };
    Problem { exit, message }
}
