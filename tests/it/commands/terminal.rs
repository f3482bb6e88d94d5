//! The commands on a real terminal of 80 columns.

use std::fs::File;
use std::io::Read;
use std::process::Command;

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::support::*;

/// What a terminal receives until the command ends, or has written `enough`.
fn on_terminal(command: Command, columns: u16, enough: impl Fn(&str) -> bool) -> String {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut terminal = File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&terminal).unwrap();
    let line = pty::ioctl_tiocgptpeer(&terminal, flags).unwrap();
    tcsetwinsize(&line, Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })
        .unwrap();
    let _process = Process::spawn_with(command, move |command| {
        command.env("TERM", "xterm");
        command.stdout(line.try_clone().unwrap()).stderr(line);
    });
    let (mut received, mut buffer) = (String::new(), [0; 4096]);
    while let Ok(len @ 1..) = terminal.read(&mut buffer) {
        received += str::from_utf8(&buffer[..len]).unwrap();
        if enough(&received) {
            break;
        }
    }
    received
}

#[test]
fn long_lines_wrap_at_words_and_colour_yields_to_no_color() {
    let site = Site::deserted().with("http_polling.rate_limiting.requests_per_second", 1);

    let coloured = on_terminal(site.command(&["check"]), 80, |_| false);
    assert_says(&coloured, &["\x1b[32mValid: \x1b[0m", "\x1b[33mwarning: \x1b[0m"]);

    // A terminal that does not know its size counts as 80 columns wide.
    for columns in [80, 0] {
        let mut command = site.command(&["check"]);
        command.env("NO_COLOR", "1");
        let plain = on_terminal(command, columns, |_| false);
        assert_lacks(&plain, "\x1b");
        assert!(plain.lines().all(|line| line.len() <= 80), "{plain}");
        assert!(plain.split_whitespace().eq(site.run(&["check"]).expect(0).split_whitespace()));
    }
}

#[test]
fn a_slow_probe_shows_progress_and_watch_redraws_the_screen() {
    let (core, hanging) = (Core::start(), Device::always(Reply::nothing()));
    let site = Site::new(&core, [&hanging]);

    let progress = on_terminal(site.command(&["probe"]), 80, |seen| seen.contains("Probed"));
    let screens = on_terminal(site.command(&["status", "--watch"]), 80, |seen| {
        seen.matches("\x1b[2J").count() > 1
    });

    assert_says(&progress, &["\r\x1b[KProbed 0 of 1"]);
    assert_says(&screens, &["\x1b[H\x1b[2J", "no HSP answers"]);
}

#[test]
fn watch_keeps_the_verdict_on_a_screen_of_24_rows() {
    let core = Core::start();
    let hsp = Site::new(&core, []).with_absent_devices(20).start();
    hsp.wait_for_count("endpoints_failed_last_30s", 20);

    let seen = on_terminal(hsp.site.command(&["status", "--watch"]), 80, |seen| {
        seen.matches("\x1b[2J").count() > 1
    });

    let screen = seen.split("\x1b[2J").nth(1).unwrap();
    assert_eq!(screen.matches('\n').count(), 23, "{screen}");
    assert_says(screen, &["degraded", "for the rest"]);
}
