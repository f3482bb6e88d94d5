"""CPU, memory, threads, files and log, when idle, at the worst, and over time."""

import time
from statistics import median

from tests.rig import MIB
from tests.rig.endpoints import Reply, devices
from tests.rig.readings import (
    cpu_seconds,
    open_file_count,
    peak_resident_bytes,
    resident_bytes,
    thread_count,
)
from tests.rig.waiting import observe, seconds_taken


def test_an_idle_hsp_uses_under_a_thousandth_of_a_core(rig, report):
    """One endpoint, once per minute.

    Verifies: Arch-6
    """
    _, hsp, core = rig.pipeline(devices(1, Reply(), interval_seconds=60))
    cpu_before = cpu_seconds(hsp.pid)
    window = observe(62)
    percent = 100 * (cpu_seconds(hsp.pid) - cpu_before) / window.seconds

    report(percent_of_a_core=percent)
    assert len(core.samples) == 2
    assert percent < 0.1


def test_1000_slow_devices_of_1_mib_and_a_stalled_core_stay_within_the_memory_limit(rig, report):
    """A reply takes nearly a whole interval, and no spool takes it, so every worker holds one.

    Verifies: NFR-2, ADR-9
    """
    slow = devices(1000, Reply(MIB, delay_seconds=24), interval_seconds=25)
    _, hsp, core = rig.pipeline(slow, spool={"mode": "on_stop"})
    hsp.wait_for_samples("delivered", 400, seconds=60)
    normal_bytes = peak_resident_bytes(hsp.pid)
    core.reading.clear()
    observe(45)
    stalled_bytes = resident_bytes(hsp.pid)
    report(normal_MiB=normal_bytes / MIB, stalled_MiB=stalled_bytes / MIB)
    core.reading.set()

    def near_normal():
        return resident_bytes(hsp.pid) < normal_bytes + 64 * MIB

    recovery_seconds = seconds_taken(lambda: hsp.wait_for(near_normal, "normal memory", 180))
    peak_bytes = peak_resident_bytes(hsp.pid)
    report(
        peak_MiB=peak_bytes / MIB,
        recovered_MiB=resident_bytes(hsp.pid) / MIB,
        seconds_to_recover=recovery_seconds,
    )
    assert stalled_bytes > 900 * MIB, "the worst case was not reached"
    assert peak_bytes < 4096 * 10**6
    assert hsp.samples("dropped") == 0


def test_memory_threads_and_files_are_flat_over_a_soak(rig, report, pytestconfig):
    """The Core and a fifth of the devices come and go. `--soak-minutes` sets for how long.

    Verifies: Arch-5, NFR-2
    """
    steady = rig.fleet(devices(800, Reply()))
    flaky = rig.fleet(devices(200, Reply(), first=800), "flaky-nginx")
    core = rig.core()
    hsp = rig.hsp(steady.urls + flaky.urls, core.port)
    hsp.wait_for_samples("delivered", 2000)
    end = time.monotonic() + 60 * pytestconfig.getoption("soak_minutes")
    readings = []
    while time.monotonic() < end or len(readings) < 4:
        flaky.stop()
        hsp.wait_for_health(service_status="degraded")
        core.stop()
        hsp.wait_for_samples("pending", 5000)
        flaky.start()
        core.start()
        hsp.wait_for_health(seconds=60, service_status="running")
        hsp.wait_for_samples("delivered", hsp.samples("collected") + 5000)
        core.samples.clear()
        pid = hsp.pid
        readings.append((resident_bytes(pid) // MIB, thread_count(pid), open_file_count(pid)))

    mib, threads, files = zip(*readings, strict=True)
    report(resident_MiB=mib, threads=threads, open_files=files, samples=hsp.health()["samples"])
    quarter = len(readings) // 4
    # The first quarter is the warm-up. The slack in threads and files is for health's clients.
    for series, slack in [(mib, 4), (threads, 2), (files, 2)]:
        assert median(series[-quarter:]) <= median(series[quarter : 2 * quarter]) + slack
    assert hsp.samples("dropped") == 0


def test_1000_devices_dead_for_ten_minutes_write_under_1_mb_of_log(rig, report, pytestconfig):
    """They die at once. `--dead-minutes` sets for how long.

    Verifies: Arch-3, FR-17, FR-18
    """
    fleet, hsp, _ = rig.pipeline(devices(1000, Reply()))
    hsp.wait_for_samples("delivered", 2000)
    healthy_bytes = hsp.log.stat().st_size
    fleet.stop()
    observe(60 * pytestconfig.getoption("dead_minutes"))

    written = hsp.log.read_bytes()[healthy_bytes:]
    all_bytes = sum(file.stat().st_size for file in hsp.directory.glob("*.log"))
    report(
        log_bytes=all_bytes - healthy_bytes,
        log_lines=written.count(b"\n"),
        failed_attempts=hsp.health()["http_error_count"],
    )
    assert {entry["state"] for entry in hsp.endpoint_health().values()} == {"failed"}
    assert b"refused" in written
    assert all_bytes - healthy_bytes < 10**6
