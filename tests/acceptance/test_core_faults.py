"""A Core that is late, away, slow or faulty."""

import time
from collections import Counter

from tests.rig import KIB
from tests.rig.core import Fault
from tests.rig.endpoints import UNIQUE, Reply, devices
from tests.rig.fixtures import Pipeline
from tests.rig.relay import Relay
from tests.rig.waiting import observe, seconds_taken


def test_hsp_waits_for_the_core_and_is_back_at_the_next_try_after_any_outage(rig, report):
    """The delay between tries does not grow.

    Verifies: FR-4, FR-6, FR-7, FR-30
    """
    fleet, core = rig.fleet(devices(1000, UNIQUE)), rig.core()
    core.stop()
    hsp = rig.hsp(fleet.urls, core.port)
    observe(7)
    assert hsp.health()["service_status"] == "starting"
    assert fleet.served() == []

    def seconds_to_come_back():
        streams = core.streams
        core.start()
        seconds = seconds_taken(lambda: hsp.wait_for(lambda: core.streams > streams, "a stream"))
        hsp.wait_for_health(service_status="running")
        return round(seconds, 2)

    back_after = {"start": seconds_to_come_back()}
    for outage_seconds in [1, 12, 66]:
        core.stop()
        observe(outage_seconds)
        back_after[outage_seconds] = seconds_to_come_back()

    report(seconds_to_come_back_by_outage=back_after)
    assert max(back_after.values()) < 5.3


def faults(hsp, core, relay):
    """Functions, each of which makes HSP lose a stream and then leaves a sound Core."""

    def restart(options=None, *, has_method=True, grace_seconds=None):
        core.stop(grace_seconds)
        core.start(options, has_method=has_method)

    def wait_for_next_connection():
        links = len(relay.links)
        hsp.wait_for(lambda: len(relay.links) > links, "a new connection", seconds=60)

    def visit_other_core(options=None, *, has_method=True):
        restart(options, has_method=has_method)
        wait_for_next_connection()
        wait_for_next_connection()
        restart()

    def stop_reading():
        core.reading.clear()
        wait_for_next_connection()
        core.reading.set()

    return [
        restart,
        stop_reading,
        relay.cut,
        relay.go_silent,
        lambda: restart(grace_seconds=1),
        lambda: visit_other_core(has_method=False),
        lambda: visit_other_core({"grpc.max_receive_message_length": 64 * KIB}),
        lambda: visit_other_core(
            {"grpc.max_connection_age_ms": 2000, "grpc.max_connection_age_grace_ms": 1000}
        ),
        *(lambda fault=fault: setattr(core, "next_fault", fault) for fault in Fault),
    ]


def test_nothing_is_lost_through_20_mixed_faults_of_the_core(rig, report):
    """The devices answer after 300 ms, so polls are under way at each fault.

    Verifies: US-2, FR-26, FR-30, ADR-9
    """
    fleet, core = rig.fleet(devices(1000, Reply(delay_seconds=0.3, unique=True))), rig.core()
    relay = rig.enter_context(Relay(core.port))
    hsp = rig.hsp(fleet.urls, relay.port)
    pipeline = Pipeline(fleet, hsp, core)
    hsp.wait_for_samples("delivered", 2000)

    for inject in (2 * faults(hsp, core, relay))[:20]:
        streams = core.streams
        inject()
        hsp.wait_for(lambda before=streams: core.streams > before, "a new stream", seconds=60)
        hsp.wait_for_samples("delivered", hsp.samples("collected") + 2000, seconds=60)
    pipeline.finish()

    missing = pipeline.missing()
    report(
        served=len(fleet.served()),
        missing=len(missing),
        duplicates=len(core.samples) - len(set(core.bodies())),
        streams=core.streams,
    )
    assert missing == []


def test_a_core_that_takes_a_third_of_the_load_slows_all_devices_alike(rig, report):
    """Nothing is dropped, and no device gets under half the polls of another.

    Verifies: ADR-9, US-2
    """
    fleet, hsp, core = pipeline = rig.pipeline(devices(1000, UNIQUE))
    core.samples_per_second = 1000 / 3
    hsp.wait_for(lambda: hsp.health()["polls_skipped"]["backpressure"], "backpressure", seconds=60)
    window = observe(60)
    core.samples_per_second = float("inf")
    hsp.wait_for_backlog()
    pipeline.finish()

    polls = Counter(reply.url for reply in fleet.served() if window.holds(reply.started))
    counts = [polls[url] for url in fleet.urls]
    report(polls_a_second=sum(counts) / window.seconds, fewest=min(counts), most=max(counts))
    assert 2 * min(counts) >= max(counts) > 0
    assert pipeline.missing() == []


def test_without_backpressure_an_outage_keeps_the_newest_300_and_counts_the_rest(rig, report):
    """The devices stop before the Core returns, so that the newest samples are known.

    Verifies: FR-26, FR-27
    """
    fleet, hsp, core = pipeline = rig.pipeline(
        devices(1000, UNIQUE), backpressure={"enabled": False}
    )
    core.stop()
    hsp.wait_for_health(grpc_connection_status="disconnected")
    outage_start = time.time()
    observe(10)
    fleet.stop()
    hsp.wait_for_samples("collected", len(fleet.served()))
    core.start()
    hsp.wait_for(lambda: hsp.samples("pending") == 0, "the ring to drain")

    missing, dropped = pipeline.missing(), hsp.samples("dropped")
    kept = {reply for reply in fleet.served() if reply.ended > outage_start} - set(missing)
    report(served=len(fleet.served()), kept=len(kept), missing=len(missing), dropped=dropped)
    assert len(kept) == 300
    assert dropped == len(missing)
    # Polls that overlap may enter the ring in another order than nginx logs them.
    assert min(reply.ended for reply in kept) > max(reply.ended for reply in missing) - 0.05
