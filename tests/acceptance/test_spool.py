"""Stops, crashes and long outages."""

import json
import math
import os
import random
import re
import signal
import subprocess
import time
import zlib
from collections import defaultdict
from pathlib import Path

import pytest

from tests.rig import MIB, REPOSITORY
from tests.rig.endpoints import UNIQUE, Reply, devices
from tests.rig.grid import punctuality
from tests.rig.process import Process, run
from tests.rig.readings import peak_resident_bytes, thread_named
from tests.rig.sink import Sink
from tests.rig.waiting import observe, seconds_taken


def start_again_and_finish(pipeline):
    """Returns the last health of the new HSP."""
    pipeline.core.start()
    pipeline.hsp.start()
    pipeline.hsp.wait_for_samples("collected", 2000, seconds=60)
    pipeline.hsp.wait_for_backlog()
    health = pipeline.hsp.health()
    pipeline.finish()
    return health


def test_a_stop_while_the_core_is_away_loses_nothing(rig, report):
    """The next start delivers what the stop has spooled.

    Verifies: US-2, ADR-7
    """
    fleet, hsp, core = pipeline = rig.pipeline(devices(1000, Reply(delay_seconds=0.3, unique=True)))
    core.stop()
    hsp.wait_for_samples("pending", 5000)
    stop_began = time.monotonic()
    exit_code = hsp.stop()
    stop_seconds = time.monotonic() - stop_began
    restored = start_again_and_finish(pipeline)["samples"]["restored"]

    report(exit_code=exit_code, seconds=stop_seconds, restored=restored, served=len(fleet.served()))
    assert exit_code == 0
    assert stop_seconds < 10
    assert restored > 0
    assert pipeline.missing() == []


def test_a_stop_with_1000_slow_devices_of_1_mib_and_a_stalled_core_loses_nothing(rig, report):
    """Over a gigabyte is undelivered when the stop begins.

    Verifies: US-2, ADR-7
    """
    _, hsp, core = rig.pipeline(devices(1000, Reply(MIB, delay_seconds=3)))
    core.reading.clear()
    hsp.wait_for_samples("pending", 1000, seconds=60)

    stop_began = time.monotonic()
    exit_code = hsp.stop(seconds=120)

    last_line = hsp.log.read_text().splitlines()[-1]
    report(exit_code=exit_code, seconds=time.monotonic() - stop_began, log=last_line)
    assert exit_code == 0
    saved = int(re.search(r"(\d+) saved", last_line)[1])
    assert saved >= 1000
    assert json.loads(hsp.run("spool list --json"))["samples"] == saved


def slow_down_syncs(rig, hsp, seconds):
    subprocess.run([REPOSITORY / ".ci/setup", "strace"], check=True)
    delay = ["-e", "trace=fsync", "-e", f"inject=fsync:delay_exit={round(seconds * 1e6)}"]
    thread = str(thread_named(hsp.pid, "spool-sync"))
    return rig.enter_context(Process(rig.directory / "strace", ["strace", *delay, "-p", thread]))


@pytest.mark.parametrize("sync_seconds", [0, 0.3])
def test_an_outage_of_five_minutes_leaves_no_gap(rig, report, sync_seconds):
    """Memory stays under 64 MiB, and the backlog drains at 30 times the live rate.

    Verifies: US-2, FR-26, NFR-2
    """
    fleet, sink = rig.fleet(devices(1000, UNIQUE)), rig.enter_context(Sink(rig.directory / "sink"))
    hsp = rig.hsp(fleet.urls, sink.port)
    hsp.wait_for_samples("delivered", 1000)
    strace = sync_seconds and slow_down_syncs(rig, hsp, sync_seconds)
    before = observe(5)
    sink.stop()
    observe(300)
    outage_bytes = peak_resident_bytes(hsp.pid)
    sink.start()
    hsp.wait_for_health(grpc_connection_status="connected")
    backlog = hsp.samples("pending")
    drain_rate = backlog / seconds_taken(lambda: hsp.wait_for_backlog(seconds=180))
    after = observe(5)
    hsp.wait_for_samples("delivered", hsp.samples("collected") + 1000)
    peak_bytes, skipped = peak_resident_bytes(hsp.pid), hsp.health()["polls_skipped"]
    assert hsp.stop() == 0
    fleet.stop()

    samples = list(sink.samples())
    polls = {(url, time) for url, time, _, _ in samples}
    delivery = punctuality(polls, fleet.endpoints, before._replace(end=after.end))
    report(
        **delivery._asdict(),
        peak_MiB_in_the_outage=outage_bytes / MIB,
        peak_MiB_with_the_drain=peak_bytes / MIB,
        backlog=backlog,
        drained_per_second=round(drain_rate),
    )
    assert (delivery.missed, skipped) == (0, {"backpressure": 0, "overrun": 0})
    served = {(reply.url, zlib.crc32(fleet.content(reply))) for reply in fleet.served()}
    assert {(url, checksum) for url, _, _, checksum in samples} == served
    assert len(samples) - len(served) <= 1000, "more than one request came twice"
    assert peak_bytes < 64 * MIB
    if strace:
        assert strace.stderr.read_text().count("DELAYED") > 100
    else:
        assert drain_rate >= 30 * 1000


def test_50_kills_cost_at_most_a_quarter_second_each_and_few_duplicates(rig, report):
    """While all is well, in an outage, with a silent Core, and while a backlog drains.

    Verifies: US-2, Norm-3
    """
    fleet, hsp, core = pipeline = rig.pipeline(devices(1000, UNIQUE))
    choose, kills, core_stops = random.Random(1), [], []
    for state in (13 * ["healthy", "outage", "silent", "drain"])[:50]:
        hsp.wait_for_samples("collected", 1000)
        if state == "silent":
            core.reading.clear()
        elif state != "healthy":
            core.stop()
            core_stops.append(time.time())
        observe(choose.uniform(0, 4))
        if state == "drain":
            core.start()
            hsp.wait_for_health(grpc_connection_status="connected")
            observe(choose.uniform(0, 0.3))
        kills.append(time.time())
        hsp.stop(signal.SIGKILL)
        core.reading.set()
        if state == "outage":
            core.start()
        hsp.start()
    hsp.wait_for_samples("collected", 1000)
    pipeline.finish()

    def age_at_next(events, moment):
        # nginx can log a reply just after its reader has died.
        return min((event - moment for event in events if event > moment - 0.1), default=math.inf)

    arrivals = defaultdict(list)
    for sample in core.samples:
        arrivals[sample.body].append(sample.arrived)
    lost = [age_at_next(kills, reply.ended) for reply in pipeline.missing()]
    repeated = [
        age_at_next(kills + core_stops, t) for times in arrivals.values() for t in times[:-1]
    ]
    report(
        served=len(fleet.served()),
        lost=len(lost),
        oldest_lost_seconds=max(lost, default=0.0),
        repeated=len(repeated),
        oldest_repeated_seconds=max(repeated, default=0.0),
    )
    assert max(lost, default=0) <= 0.25
    assert max(repeated, default=0) <= 2


@pytest.fixture
def own_disk(tmp_path):
    """The mount point of an ext4 file system, and a function for the bytes that reached it."""
    if os.geteuid() != 0:
        pytest.skip("a loop device needs root")
    image, mount = tmp_path / "image", tmp_path / "disk"
    mount.mkdir()
    for command in [
        ["truncate", "--size", "4G", image],
        ["mkfs.ext4", "-E", "lazy_itable_init=0,lazy_journal_init=0", image],
        ["mount", "-o", "loop", image, mount],
    ]:
        run(*command).check_returncode()
    device = mount.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    yield mount, lambda: 512 * int(counters.read_text().split()[6])
    run("umount", "--lazy", mount).check_returncode()


def test_ten_healthy_minutes_send_under_5_percent_of_the_bytes_to_the_disk(own_disk, rig, report):
    """The block device counts them, with the file system's journal.

    Verifies: US-2
    """
    mount, bytes_written = own_disk
    fleet, sink = rig.fleet(devices(1000, Reply())), rig.enter_context(Sink(rig.directory / "sink"))
    hsp = rig.hsp(fleet.urls, sink.port, spool={"directory": str(mount / "spool")})
    before = bytes_written()
    observe(600)

    written, health = bytes_written() - before, hsp.health()
    delivered = health["grpc"]["bytes_delivered"]
    report(delivered_MiB=delivered / MIB, written_MiB=written / MIB)
    assert health["samples"]["delivered"] > 595_000
    assert written < 0.05 * delivered


def flip_bits(spool, count):
    """Far apart, in the spool's largest file."""
    file = max(spool.glob("*.spool"), key=lambda path: path.stat().st_size)
    data = bytearray(file.read_bytes())
    for n in range(1, count + 1):
        data[len(data) * n // (count + 1)] ^= 1
    file.write_bytes(data)


def test_each_flipped_bit_in_a_spool_costs_one_sample(rig, report):
    """Health counts them, and the log names the file.

    Verifies: US-2, Norm-3
    """
    _, hsp, core = pipeline = rig.pipeline(devices(1000, UNIQUE))
    core.stop()
    observe(15)
    hsp.stop()
    flip_bits(hsp.spool, 3)
    core.start()
    hsp.start()
    hsp.wait_for_samples("delivered", hsp.samples("restored"))
    dropped = hsp.samples("dropped")
    hsp.stop()
    pipeline.fleet.stop()

    report(missing=len(pipeline.missing()), dropped=dropped)
    assert len(pipeline.missing()) == dropped == 3
    assert "damaged bytes" in hsp.log.read_text()
