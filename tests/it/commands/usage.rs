//! What all commands share: help, mistakes on the command line, and behaviours in a pipe.

use crate::support::*;

fn run(arguments: &[&str]) -> Outcome {
    let site = Site::deserted();
    Process::spawn(site.bare_command(arguments)).outcome()
}

#[test]
fn help_lists_every_command_and_its_options() {
    let cases: [(&[&str], &[&str]); 6] = [
        (&["--help"], &["--config", "demo", "sink", "check", "probe", "status"]),
        (&["demo", "--help"], &["--devices", "--seconds"]),
        (&["sink", "--help"], &["--listen", "--json", "--out"]),
        (&["check", "--help"], &["--config"]),
        (&["probe", "--help"], &["--force", "URL"]),
        (&["status", "-h"], &["--watch", "--json"]),
    ];
    for (arguments, words) in cases {
        let outcome = run(arguments);
        outcome.expect(0);
        assert_says(&outcome.stdout, words);
    }
}

/// The words under `Commands:` in a help text.
fn commands_in(help: &str) -> Vec<&str> {
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = lines.map_while(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").collect()
}

#[test]
fn every_help_describes_each_option_has_examples_and_exit_codes_and_is_in_the_manual_page() {
    let (help, manual) = (run(&["--help"]).expect(0), run(&["generate", "man"]).expect(0));
    let commands = commands_in(&help);
    assert!(commands.contains(&"reload"));

    for command in commands.into_iter().chain([""]) {
        let arguments = Vec::from_iter([command, "-h"].into_iter().filter(|word| !word.is_empty()));
        let help = run(&arguments).expect(0);
        assert_says(&help, &["Examples:\n", "Exit codes", "\n  0  ", "\n  1  "]);
        for line in help.lines().filter(|line| line.trim_start().starts_with('-')) {
            let (option, description) = line.trim().split_once("  ").expect(line);
            assert!(description.trim().starts_with(char::is_uppercase), "{line}");
            assert_says(&manual.replace("\\-", "-"), &[option]);
        }
    }
    for shell in ["bash", "zsh", "fish"] {
        assert_says(&run(&["generate", shell]).expect(0), &["reload", "brief"]);
    }
}

#[test]
fn version_is_the_packages() {
    let expected = format!("hsp {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(run(&["--version"]).expect(0), expected);
}

#[test]
fn a_mistake_on_the_command_line_is_named_and_exits_with_1() {
    let cases: [(&[&str], &str); 6] = [
        (&["chekc"], "chekc"),
        (&["--verbose"], "--verbose"),
        (&["--config"], "--config"),
        (&["check", "--watch"], "--watch"),
        (&["demo", "--devices", "many"], "many"),
        (&["demo", "--devices", "0"], "--devices"),
    ];
    for (arguments, culprit) in cases {
        let outcome = run(arguments);
        outcome.expect(1);
        assert_says(&outcome.stderr, &[culprit]);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn output_has_no_colour_in_a_pipe_and_ends_quietly_when_the_pipe_closes() {
    let (core, device, other) = (Core::start(), Device::counting(), Device::counting());
    let hsp = Site::new(&core, [&device]).start();
    let url = other.url();

    for arguments in [&["--help"][..], &["check"], &["probe", &url], &["status"]] {
        assert_lacks(&hsp.site.run(arguments).expect(0), "\x1b");
    }
    for arguments in [&["--help"][..], &["check"], &["probe", &url], &["status", "--watch"]] {
        let mut process = Process::spawn_with(hsp.site.command(arguments), |command| {
            command.stdout(closed_pipe());
        });
        assert_eq!(process.outcome().expect(0), "", "{arguments:?}");
    }
}

#[test]
fn a_closed_pipe_does_not_turn_a_bad_verdict_into_a_good_one() {
    let hsp = Site::deserted().launch();

    for arguments in [&["status"][..], &["status", "--json"], &["probe", "--force"]] {
        let mut process = Process::spawn_with(hsp.site.command(arguments), |command| {
            command.stdout(closed_pipe());
        });
        let code = if arguments[0] == "status" { 2 } else { 1 };
        assert_eq!(process.outcome().expect(code), "", "{arguments:?}");
    }
}
