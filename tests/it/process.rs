//! HSP as a Linux process: its start, its limits, its threads and the signals for debugging.

use std::net::TcpStream;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Resource, Signal};

use crate::support::*;

/// Verifies: FR-1, FR-2, FR-3, FR-4, FR-5, FR-8
#[test]
fn the_start_logs_its_steps_in_order() {
    let (core, device) = (Core::start(), Device::counting());
    let hsp = Site::new(&core, [&device]).start();
    hsp.wait_for_log(&["INFO", "HSP started successfully"]);

    let log = hsp.site.log();
    let steps = [
        hsp.site.path("hsp.json").display().to_string(),
        format!("{}/health", hsp.site.health_address()),
        format!("{} is up", core.address),
        "HSP started successfully".to_owned(),
    ];
    assert!(steps.map(|step| log.find(&step).expect(&step)).is_sorted());
}

/// Verifies: Arch-6
#[test]
fn threads_are_named_and_the_pool_has_one_worker_per_device_unless_told_otherwise() {
    for_each_case([("by default", (None, 3)), ("when set", (Some(2), 2))], |(setting, workers)| {
        let core = Core::start();
        let devices = [(); 3].map(|()| Device::counting());
        let hsp = Site::new(&core, &devices)
            .with_endpoint(devices[0].url() + "/more")
            .with("http_polling.workers", setting)
            .start();
        core.wait_for_fresh_sample(&devices[2]);

        wait_until("every worker", || hsp.process.threads_named("poll-") >= workers);

        assert_eq!(hsp.process.threads_named("poll-"), workers);
        assert_eq!(hsp.process.threads_named("scheduler"), 1);
        assert_eq!(hsp.process.threads_named("grpc-sender"), 1);
        assert!(hsp.process.threads_named("health") >= 1);
    });
}

/// Verifies: NFR-1
#[test]
fn a_soft_limit_on_open_files_is_raised_to_fit_the_fleet() {
    let core = Core::start();
    let devices = Vec::from_iter((0..60).map(|_| Device::counting()));
    let site = Site::new(&core, &devices).with("http_polling.interval_seconds", 0.25);

    let hsp = site.start_by(site.command_after("ulimit -S -n 40"));

    for device in &devices {
        device.wait_for_polls(2);
    }
    assert_eq!(hsp.count("http_error_count"), 0);
}

/// Verifies: NFR-1, FR-12
#[test]
fn a_hard_limit_on_open_files_that_is_too_low_ends_the_start() {
    let site = Site::deserted().with_absent_devices(100);

    let outcome = Process::spawn(site.command_after("ulimit -n 77")).outcome();

    assert_says(&outcome.expect(1), &["open files", "77", "need"]);
}

/// Verifies: NFR-1, FR-12
#[test]
fn a_host_that_allows_fewer_workers_gets_fewer_and_a_warning() {
    // Root is exempt from the limit on threads, but not from that on memory for their stacks.
    let limits = [("memory", "ulimit -d 200000"), ("open files", "ulimit -n 200")];
    for_each_case(limits.map(|limit| (limit.0, limit)), |(cause, limit)| {
        let (core, device) = (Core::start(), Device::counting());
        let site = Site::new(&core, [&device]).with("http_polling.workers", 4096);

        let hsp = site.start_by(site.command_after(limit));

        hsp.wait_for_log(&["WARN", "of 4096 workers", cause]);
        core.wait_for_fresh_sample(&device);
        assert!((50..200).contains(&hsp.process.threads_named("poll-")));
    });
}

/// Verifies: Arch-5, Norm-3
#[test]
fn polling_and_health_return_after_hsp_ran_out_of_files() {
    let (core, device) = (Core::start(), Device::counting());
    let hsp = Site::new(&core, [&device]).with("http_polling.keep_alive", false).start();

    hsp.process.limit(Resource::Nofile, Some(3));
    // These fail in `accept`, and may be refused once the listener has given up.
    let clients = [(); 3].map(|()| TcpStream::connect(hsp.site.health_address()));
    hsp.wait_for_log(&["WARN", &device.url(), "open files"]);
    drop(clients);
    hsp.process.limit(Resource::Nofile, None);

    wait_for("health to answer again", || exchange(hsp.site.health_address(), "GET /health").ok());
    core.wait_for_fresh_sample(&device);
    hsp.wait_for_status("running");
}

/// Verifies: FR-16, Norm-3
#[test]
fn a_process_that_was_frozen_fails_no_poll_and_makes_up_for_none() {
    let (core, gate) = (Core::start(), Gate::default());
    let (in_flight, idle) = (Device::counting_behind(&gate), Device::counting());
    let hsp = Site::new(&core, [&in_flight, &idle])
        .with("http_polling.rate_limiting.enabled", false)
        .with("http_polling.timeout_seconds", 2)
        .start();
    in_flight.wait_for_polls(1);

    hsp.process.signal(Signal::STOP);
    wait_until("the freeze", || {
        let status = fs::read_to_string(hsp.process.proc_path("status")).unwrap();
        status.contains("T (stopped)")
    });
    gate.open();
    // The freeze is the input: it outlasts the timeout, and covers 50 ticks.
    thread::sleep(Duration::from_millis(2500));
    let (polls_before, thaw) = (idle.polls(), Instant::now());
    hsp.process.signal(Signal::CONT);

    idle.wait_for_more_polls(10);
    assert_no_faster(idle.polls() - polls_before, Site::INTERVAL, thaw);
    assert_eq!(core.wait_for_messages(&in_flight.url(), 1)[0].number(), 0);
    assert_eq!(hsp.count("http_error_count"), 0);
    assert_eq!(core.streams(), 1);
}

/// Verifies: US-3, Arch-5
#[test]
fn sigquit_names_the_device_that_hangs_and_hsp_goes_on() {
    let (core, gate) = (Core::start(), Gate::default());
    let (hanging, healthy) = (Device::counting_behind(&gate), Device::counting());
    let hsp = Site::new(&core, [&hanging, &healthy]).with("http_polling.workers", 5).start();
    hanging.wait_for_polls(1);

    hsp.process.signal(Signal::QUIT);

    for words in [&["poll-", &hanging.url()][..], &["idle"]] {
        hsp.wait_for_log(words);
        hsp.process.wait_for_line(words);
    }
    gate.open();
    core.wait_for_fresh_sample(&hanging);
    assert_eq!(hsp.count("http_error_count"), 0);
}

#[test]
fn workers_run_as_batch_threads_unless_the_operator_has_chosen_a_policy() {
    for (option, policy) in [("--other", libc::SCHED_BATCH), ("--idle", libc::SCHED_IDLE)] {
        let site = Site::deserted().with("http_polling.wait_for_core", false);
        let hsp = site.start_by(site.command_after(&format!("chrt {option} -p 0 $$")));

        wait_until("the worker's policy", || {
            let tasks = fs::read_dir(hsp.process.proc_path("task")).unwrap().flatten();
            let mut stats = tasks.flat_map(|task| fs::read_to_string(task.path().join("stat")));
            let worker = stats.find(|stat| stat.contains("(poll-0)"));
            worker.is_some_and(|stat| stat.split(' ').nth(40) == Some(&policy.to_string()))
        });
    }
}
