//! `hsp demo`.

use rustix::process::Signal;

use crate::support::*;

/// The first number on the last line that has these words.
#[track_caller]
fn figure(printed: &str, words: &[&str]) -> usize {
    let line = printed.lines().rfind(|line| says(line, words));
    let mut numbers = line.expect(printed).split_whitespace().flat_map(str::parse);
    numbers.next().expect(printed)
}

#[track_caller]
fn assert_summary_agrees(outcome: &Outcome) {
    let printed = outcome.expect(0);
    let collected = figure(&printed, &["collected"]);
    assert!(collected > 0, "{printed}");
    assert_eq!(figure(&printed, &["intact"]), collected, "{printed}");
    assert_says(&printed, &["polls", "failures", "requests"]);
    assert_lacks(&printed, "\x1b");
}

/// Verifies: US-1, Norm-4
#[test]
fn the_demo_needs_no_configuration_and_its_core_gets_every_sample() {
    let site = Site::deserted();
    let demo = site.bare_command(&["demo", "--devices", "30", "--seconds", "3"]);

    assert_summary_agrees(&Process::spawn(demo).outcome());

    assert_eq!(site.path("cwd").read_dir().unwrap().count(), 0);
}

#[test]
fn an_interrupted_demo_still_sums_up() {
    let site = Site::deserted();
    let mut demo =
        Process::spawn(site.bare_command(&["demo", "--devices", "5", "--seconds", "600"]));
    wait_until("some live counts", || demo.stdout().lines().count() > 6);

    assert_summary_agrees(&demo.end_with(Signal::INT));
}
