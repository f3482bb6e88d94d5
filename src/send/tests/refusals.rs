//! Samples that the Core refuses, and a Core that refuses everything.

use serde_json::json;

use crate::backlog::spool::Disk;
use crate::send::End;
use crate::send::requests::{Next, Requests};
use crate::simulation::{Bench, CoreState, Faults};

const ORDERS: &str = "set-aside/orders";

/// One sample per 100 ms, of which the Core has refused the sixth.
fn with_one_set_aside() -> Bench {
    let mut bench = Bench::new(json!({}));
    bench.core.refused.insert(5);
    bench.poll_for(3.0, 1, 100);
    assert_eq!(bench.spool().set_aside, 1);
    bench
}

fn tries_of(bench: &Bench, serial: u32) -> usize {
    bench.core.requests.iter().filter(|request| request.serials == [serial]).count()
}

/// Verifies: US-2, Norm-3
#[test]
fn one_refused_sample_among_1000_per_second_delays_the_rest_by_5_s_or_by_90_s_with_aborts() {
    for (aborts, longest_delay) in [(false, 5.0), (true, 90.0)] {
        let mut bench = Bench::new(json!({}));
        (bench.core.aborts, bench.core.refused) = (aborts, [1234].into());

        bench.poll_for(3.0, 100, 10);
        bench.poll_for(97.0, 1, 10);
        bench.wait(1.0);

        assert_eq!(bench.core.missing(), [1234]);
        assert!(bench.core.longest_delay() <= longest_delay, "{}", bench.core.longest_delay());
        assert_eq!((bench.spool().set_aside, bench.samples().pending), (1, 1));
        assert_eq!(
            bench.logged("Set aside the sample from http://d34/ at 1970-01-01T00:00:01.200Z"),
            1
        );
        assert_eq!((bench.logged("Requests are now limited"), bench.core.streams > 1), (0, aborts));
    }
}

/// Verifies: US-2
#[test]
fn a_sample_is_set_aside_after_two_refusals_alone_and_a_third_after_another_was_accepted() {
    let mut bench = Bench::new(json!({}));
    bench.core.refused.insert(0);
    bench.fetch(4, 100);

    bench.wait(2.0);

    let requests = Vec::from_iter(bench.core.requests.iter().map(|request| &request.serials[..]));
    assert_eq!(requests, [&[0, 1, 2, 3][..], &[0], &[0], &[1], &[0], &[2], &[3]]);
}

/// Verifies: US-2
#[test]
fn a_device_whose_every_sample_is_refused_delays_the_others_by_at_most_5_s() {
    let mut bench = Bench::new(json!({}));
    bench.core.refused.extend((0..90).map(|second| second * 200 + 7));

    bench.poll_for(90.0, 20, 10);
    bench.wait(2.0);

    assert!(bench.core.missing().iter().eq(&bench.core.refused));
    assert!(bench.core.longest_delay() <= 5.0, "{}", bench.core.longest_delay());
    assert_eq!((bench.spool().set_aside, bench.core.streams), (90, 1));
}

/// Verifies: US-2
#[test]
fn a_long_run_of_refused_samples_does_not_block_the_later_ones() {
    let mut bench = Bench::new(json!({}));
    bench.core.refused.extend(0..100);

    bench.poll_for(30.0, 5, 10);
    bench.wait(2.0);

    assert!(bench.core.missing().into_iter().eq(0..100));
    assert_eq!(bench.spool().set_aside, 100);
}

/// Verifies: FR-30, US-2
#[test]
fn a_core_that_refuses_everything_gets_a_new_stream_every_5_s_and_nothing_is_set_aside() {
    for aborts in [false, true] {
        let mut bench = Bench::new(json!({}));
        (bench.core.aborts, bench.core.state) = (aborts, CoreState::RefusingAll);

        bench.poll_for(60.0, 10, 10);
        assert!((11..=13).contains(&bench.core.streams), "{}", bench.core.streams);
        assert!(bench.trouble().contains("cannot deliver"));
        bench.core.state = CoreState::Prompt;
        bench.wait(30.0);

        assert_eq!((bench.core.missing(), bench.logged("Set aside")), (vec![], 0));
        assert_eq!(bench.logged("Requests are now limited"), 0);
    }
}

/// Verifies: US-2
#[test]
fn a_timeout_or_a_lost_connection_never_sets_a_sample_aside() {
    let mut bench = Bench::new(json!({}));
    bench.core.size_limit = Some((1000, End::Failed("reset".into())));
    bench.fetch(1, 1000);

    bench.poll_for(120.0, 1, 10);

    assert_eq!((bench.spool().set_aside, bench.samples().delivered), (0, 0));
}

/// Verifies: FR-26
#[test]
fn without_a_spool_that_is_written_a_refused_sample_is_named_and_blocks() {
    for mode in ["on_stop", "never"] {
        let mut bench = Bench::new(json!({ "spool.mode": mode }));
        bench.core.refused.insert(5);

        bench.poll_for(30.0, 1, 10);

        assert_eq!((bench.spool().set_aside, bench.samples().delivered), (0, 5));
        assert_eq!(
            bench.logged("refuses the sample from http://d0/ at 1970-01-01T00:00:00.500Z"),
            1
        );
    }
}

/// Verifies: US-2
#[test]
fn a_sample_that_is_set_aside_is_tried_once_more_after_a_minute() {
    for is_accepted in [false, true] {
        let mut bench = with_one_set_aside();
        let tries = tries_of(&bench, 5);
        if is_accepted {
            bench.core.refused.clear();
        }

        bench.poll_for(57.0, 1, 100);
        assert_eq!(tries_of(&bench, 5), tries);
        bench.poll_for(200.0, 1, 100);
        assert_eq!(bench.stop(), 0);
        bench.restart();
        bench.poll_for(100.0, 1, 100);

        assert_eq!(
            (tries_of(&bench, 5), bench.spool().set_aside),
            (tries + 1, usize::from(!is_accepted))
        );
        assert_eq!(bench.disk.list("set-aside").unwrap().is_empty(), is_accepted);
    }
}

/// Verifies: US-2
#[test]
fn an_operators_retry_sends_it_again_now_or_at_the_next_start() {
    for is_running in [true, false] {
        let mut bench = with_one_set_aside();
        bench.wait(70.0);
        bench.core.refused.clear();
        if !is_running {
            bench.stop();
        }

        bench.disk.put(ORDERS, b"retry\n");
        if !is_running {
            bench.restart();
        }
        bench.wait(1.0);

        assert_eq!((bench.core.missing(), bench.samples().pending), (vec![], 0));
        assert_eq!([bench.logged("`hsp spool retry`"), bench.logged("has accepted")], [1, 1]);
    }
}

#[test]
fn an_operators_drop_is_counted_and_logged_now_or_at_the_next_start() {
    for is_running in [true, false] {
        let mut bench = with_one_set_aside();
        if !is_running {
            bench.stop();
        }

        bench.disk.remove("set-aside/0000000000000000.spool").unwrap();
        bench.disk.put(ORDERS, b"1\n");
        if !is_running {
            bench.restart();
        }
        bench.wait(1.0);

        assert_eq!((bench.samples().dropped, bench.samples().pending), (1, 0));
        assert_eq!(bench.logged("`hsp spool drop` has deleted 1 sample"), 1);
    }
}

/// Verifies: Norm-3
#[test]
fn a_set_aside_file_that_is_damaged_counts_as_lost() {
    let mut bench = with_one_set_aside();

    bench.disk.edit("set-aside/0000000000000000.spool", |file| file[40] ^= 1);
    bench.wait(70.0);

    assert_eq!((bench.samples().dropped, bench.spool().set_aside), (1, 0));
    assert_eq!(bench.logged("has lost 1 sample: the file of a set-aside sample"), 1);
}

#[test]
fn beyond_a_tenth_of_the_spool_the_endpoint_is_paused_until_there_is_room() {
    let mut bench = Bench::new(json!({ "spool.max_bytes": 40_000 }));
    bench.core.refused.extend([0, 2, 4]);
    let mut paused = Vec::new();

    for _ in 0..3 {
        bench.fetch(2, 1000);
        bench.wait(2.0);
        paused.push(Vec::from_iter(bench.hsp.backlog.paused().clone()).concat());
    }
    assert_eq!((paused.concat(), paused[2].as_str()), ("http://d0/".to_owned(), "http://d0/"));
    assert_eq!(bench.logged("Paused http://d0/"), 1);

    bench.core.refused.clear();
    bench.wait(60.0);
    assert!(bench.hsp.backlog.paused().is_empty());
}

/// Verifies: US-2
#[test]
fn a_sample_that_is_set_aside_on_a_full_disk_waits_in_memory() {
    let mut bench = Bench::new(json!({}));
    bench.core.refused.insert(5);
    bench.disk.state().faults = Faults { is_full: true, ..Faults::default() };

    bench.poll_for(10.0, 1, 100);
    bench.wait(1.0);
    assert_eq!((bench.core.missing(), bench.spool().set_aside), (vec![5], 1));
    bench.disk.state().faults = Faults::default();
    bench.wait(1.0);

    assert_eq!((bench.disk.list("set-aside").unwrap().len(), bench.spool().error), (1, None));
}

/// Verifies: US-2
#[test]
fn a_set_aside_file_that_cannot_be_read_stays_and_holds_up_no_later_retry() {
    let mut bench = with_one_set_aside();
    bench.core.refused = [60].into();
    bench.poll_for(6.0, 1, 100);
    bench.core.refused.clear();

    bench.wait(50.0);
    bench.disk.state().faults.read_error = Some(libc::EIO);
    bench.wait(4.0);
    bench.disk.state().faults.read_error = None;
    bench.wait(10.0);

    assert_eq!((bench.core.missing(), bench.spool().set_aside), (vec![5], 1));
    assert_eq!(bench.logged("has lost nothing, but in set-aside, cannot read"), 1);
}

/// Verifies: US-2
#[test]
fn good_samples_between_two_runs_of_refused_ones_are_found_although_no_new_one_comes() {
    for aborts in [false, true] {
        let mut bench = Bench::new(json!({}));
        (bench.core.aborts, bench.core.refused) = (aborts, (0..40).chain(50..60).collect());
        bench.fetch(60, 10);

        bench.wait(if aborts { 3000.0 } else { 20.0 });

        assert!(bench.core.missing().iter().eq(&bench.core.refused), "{aborts}");
    }
}

#[test]
fn a_retry_that_costs_the_stream_puts_off_the_next_by_a_minute() {
    for (aborts, resent) in [(false, [2, 2]), (true, [1, 2])] {
        let mut bench = Bench::new(json!({}));
        bench.core.refused = [5, 8].into();
        bench.poll_for(3.0, 1, 100);
        bench.wait(2.0);
        let count = |bench: &Bench| bench.hsp.delivery.status(bench.now).traffic.requests_resent;
        let before = count(&bench);
        bench.core.aborts = aborts;

        let retries = [110.0, 10.0].map(|seconds| (bench.wait(seconds), count(&bench) - before).1);

        assert_eq!(retries, resent);
    }
}

/// Verifies: US-2
#[test]
fn a_retry_waits_during_a_stop_and_until_a_new_stream_has_delivered_the_oldest_sample() {
    for (has_delivered, unsent, stops, is_sent) in [
        (true, 1, false, true),
        (false, 1, false, false),
        (false, 0, false, true),
        (true, 0, true, false),
    ] {
        let mut bench = with_one_set_aside();
        bench.wait(1.0);
        bench.core.go_away(bench.now);
        bench.wait(70.0);
        bench.fetch(unsent, 100);
        bench.wait(0.3);

        let mut requests = Requests::new(&bench.config.grpc);
        let next = requests.next(&mut bench.hsp.backlog, has_delivered, stops, bench.now);

        assert_eq!(matches!(next, Next::Send(_)), is_sent, "{has_delivered} {unsent} {stops}");
    }
}
