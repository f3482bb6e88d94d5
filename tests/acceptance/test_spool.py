"""Stops, crashes and long outages."""

import signal
import time

import pytest

from tests.rig import MIB
from tests.rig.endpoints import UNIQUE, Reply, devices
from tests.rig.readings import peak_resident_bytes
from tests.rig.waiting import observe, seconds_taken

ON_OUTAGE = {"mode": "on_outage"}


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
    hsp.wait_for(lambda: hsp.health()["buffer"]["backpressure"], "the ring to fill")
    stop_began = time.monotonic()
    exit_code = hsp.stop()
    stop_seconds = time.monotonic() - stop_began
    restored = start_again_and_finish(pipeline)["samples"]["restored"]

    report(exit_code=exit_code, seconds=stop_seconds, restored=restored, served=len(fleet.served()))
    assert exit_code == 0
    assert stop_seconds < 10
    assert restored > 0
    assert pipeline.missing() == []


def test_a_spooled_outage_of_two_minutes_leaves_no_gap(rig, report):
    """Memory stays flat, and the backlog drains at ten times the live rate.

    Verifies: US-2, FR-26, NFR-2
    """
    _, hsp, core = pipeline = rig.pipeline(devices(1000, UNIQUE), spool=ON_OUTAGE)
    before = observe(10)
    normal_bytes = peak_resident_bytes(hsp.pid)
    core.stop()
    observe(120)
    outage_bytes = peak_resident_bytes(hsp.pid)
    core.start()
    hsp.wait_for_health(grpc_connection_status="connected")
    backlog = hsp.samples("pending")
    drain_rate = backlog / seconds_taken(lambda: hsp.wait_for_backlog(seconds=180))
    after = observe(5)
    hsp.wait_for_samples("delivered", hsp.samples("collected") + 1000, seconds=60)
    peak_bytes, skipped = peak_resident_bytes(hsp.pid), hsp.health()["polls_skipped"]
    pipeline.finish()

    delivery = pipeline.delivery(before._replace(end=after.end))
    report(
        due=delivery.due,
        missed=delivery.missed,
        skipped=skipped,
        normal_MiB=normal_bytes / MIB,
        peak_MiB_in_the_outage=outage_bytes / MIB,
        peak_MiB_with_the_drain=peak_bytes / MIB,
        backlog=backlog,
        drained_a_second=round(drain_rate),
    )
    assert delivery.missed == 0
    assert skipped == {"backpressure": 0, "overrun": 0}
    assert pipeline.missing() == []
    assert peak_bytes - normal_bytes <= 32 * MIB
    assert drain_rate >= 10 * 1000


def flip_bits(spool, count):
    """Far apart, in the spool's largest file."""
    file = max(spool.iterdir(), key=lambda path: path.stat().st_size)
    data = bytearray(file.read_bytes())
    for n in range(1, count + 1):
        data[len(data) * n // (count + 1)] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize("flipped_bits", [0, 3])
def test_a_crash_in_an_outage_costs_the_last_moments_and_damaged_records(rig, report, flipped_bits):
    """Each flipped bit costs one record.

    Verifies: US-2, Norm-3
    """
    fleet, hsp, core = pipeline = rig.pipeline(devices(1000, UNIQUE), spool=ON_OUTAGE)
    core.stop()
    crash = observe(15).end
    hsp.stop(signal.SIGKILL)
    flip_bits(hsp.spool, flipped_bits)
    health = start_again_and_finish(pipeline)

    ages = [crash - reply.ended for reply in pipeline.missing()]
    recent = [age for age in ages if age <= 1.5]
    report(
        served=len(fleet.served()),
        restored=health["samples"]["restored"],
        missing_from_the_last_moments=len(recent),
        seconds_that_they_span=max(recent, default=0.0),
        missing_from_before=len(ages) - len(recent),
    )
    assert len(ages) - len(recent) == flipped_bits
    assert not flipped_bits or "damage" in hsp.log.read_text().lower()
