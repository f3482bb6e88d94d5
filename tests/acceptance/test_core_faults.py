"""A Core that is late, away, slow or faulty."""

import time
from collections import Counter

import pytest

from tests.rig import KIB
from tests.rig.core import Fault
from tests.rig.endpoints import UNIQUE, Reply, devices
from tests.rig.fixtures import Pipeline
from tests.rig.relay import Relay
from tests.rig.waiting import observe, seconds_taken

ON_STOP = {"mode": "on_stop"}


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
    """Functions, each of which makes a request or a stream fail and then leaves a sound Core."""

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
        # A refusal by code costs no stream.
        if core.next_fault is Fault.REFUSE:
            hsp.wait_for(lambda: core.next_fault is None, "the refusal")
        else:
            hsp.wait_for(lambda before=streams: core.streams > before, "a new stream", seconds=60)
        hsp.wait_for_samples("delivered", hsp.samples("collected") + 2000, seconds=60)
    pipeline.finish()

    missing = pipeline.missing()
    duplicates = len(core.samples) - len(set(core.bodies()))
    report(served=len(fleet.served()), missing=len(missing), duplicates=duplicates)
    assert missing == []
    assert duplicates <= 20 * 1000, "more than one request per fault came twice"


def test_a_core_that_takes_a_third_of_the_load_slows_all_devices_alike(rig, report):
    """With `on_stop`. Nothing is dropped, and no device gets under half the polls of another.

    Verifies: ADR-9, US-2
    """
    fleet, hsp, core = pipeline = rig.pipeline(devices(1000, UNIQUE), spool=ON_STOP)
    core.samples_per_second = 1000 / 3
    hsp.wait_for(lambda: hsp.health()["polls_skipped"]["backpressure"], "backpressure", seconds=60)
    window = observe(60)
    core.samples_per_second = float("inf")
    hsp.wait_for_backlog()
    pipeline.finish()

    polls = Counter(reply.url for reply in fleet.served() if window.holds(reply.started))
    counts = [polls[url] for url in fleet.urls]
    report(polls_per_second=sum(counts) / window.seconds, fewest=min(counts), most=max(counts))
    assert 2 * min(counts) >= max(counts) > 0
    assert pipeline.missing() == []


def test_without_backpressure_an_outage_keeps_the_newest_300_and_counts_the_rest(rig, report):
    """The devices stop before the Core returns, so that the newest samples are known.

    Verifies: FR-26, FR-27
    """
    fleet, hsp, core = pipeline = rig.pipeline(
        devices(1000, UNIQUE), backpressure={"enabled": False}, spool=ON_STOP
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


def test_a_core_with_a_limit_of_200_kb_gets_the_backlog_of_an_outage(rig, report):
    """Its limit is logged once.

    Verifies: FR-31, US-2
    """
    _, hsp, core = pipeline = rig.pipeline(devices(600, UNIQUE))
    core.stop()
    observe(8)
    core.start({"grpc.max_receive_message_length": 200_000})

    seconds = seconds_taken(lambda: hsp.wait_for_health(120, service_status="running"))
    pipeline.finish()

    report(seconds_to_recover=seconds, bytes_of_the_last_requests=core.request_sizes[-3:])
    assert pipeline.missing() == []
    assert hsp.log.read_text().count("Requests are now limited") == 1


def test_a_link_of_1_mbit_per_second_carries_the_backlog_of_an_outage(rig, report):
    """A request of 4 MiB takes longer than the timeout there.

    Verifies: FR-31, US-2
    """
    fleet, core = rig.fleet(devices(200, UNIQUE)), rig.core()
    relay = rig.enter_context(Relay(core.port, bytes_per_second=125_000))
    core.stop()
    hsp = rig.hsp(fleet.urls, relay.port, http_polling={"wait_for_core": False})
    hsp.wait_for_samples("pending", 800)
    hsp.configure(http_polling={"endpoints": fleet.urls[:3]})
    hsp.reload()
    core.start()

    seconds = seconds_taken(lambda: hsp.wait_for_backlog(400))
    hsp.wait_for_health(60, service_status="running")
    pipeline = Pipeline(fleet, hsp, core)
    pipeline.finish()

    report(seconds_to_recover=seconds, largest_request=max(core.request_sizes))
    assert pipeline.missing() == []


@pytest.mark.parametrize(("fleet_size", "status"), [(100, "running"), (1000, "degraded")])
def test_a_core_that_needs_2_s_per_request_keeps_up_or_health_says_so(
    rig, report, fleet_size, status
):
    """One full request holds 740 of these samples.

    Verifies: FR-31, NFR-8
    """
    _, hsp, core = rig.pipeline(devices(fleet_size, UNIQUE))
    core.seconds_per_request = 2
    observe(40)

    health = hsp.health()
    core.seconds_per_request = 0
    report(oldest=health["samples"]["oldest_pending_seconds"], reasons=health["reasons"])
    assert health["service_status"] == status
    assert health["polls_skipped"] == {"backpressure": 0, "overrun": 0}


@pytest.mark.parametrize(
    ("refusal", "how_many", "longest_delay"),
    [(Fault.REFUSE, 1, 5), (Fault.ABORT, 1, 90), (Fault.REFUSE, 90, 5)],
)
def test_refused_samples_delay_the_others_only_briefly(
    rig, report, refusal, how_many, longest_delay
):
    """One sample, or every sample of one device for 90 s.

    Verifies: US-2, Norm-3
    """
    fleet, hsp, core = pipeline = rig.pipeline(devices(1000, UNIQUE))
    start, core.refusal = time.time() + 1, refusal
    core.refuses = lambda s: s.url == fleet.urls[637] and start <= s.collected < start + how_many

    hsp.wait_for(lambda: hsp.health()["spool"]["set_aside"] == how_many, "setting aside", 120)
    hsp.wait_for_backlog()
    pipeline.finish()

    delay = max(sample.arrived - sample.collected for sample in core.samples)
    report(longest_delay=delay, streams=core.streams)
    assert delay <= longest_delay
    assert [reply.url for reply in pipeline.missing()] == [fleet.urls[637]] * how_many


@pytest.mark.parametrize("refusal", [Fault.REFUSE, Fault.ABORT])
def test_a_core_that_refuses_everything_for_a_minute_gets_nothing_set_aside(rig, report, refusal):
    """HSP opens a new stream every 5 s.

    Verifies: FR-30, US-2
    """
    _, hsp, core = pipeline = rig.pipeline(devices(1000, UNIQUE))
    core.refuses, core.refusal = lambda _: True, refusal
    observe(60)
    core.refuses, streams = lambda _: False, core.streams
    hsp.wait_for_health(60, service_status="running")
    pipeline.finish_exactly_once()

    report(streams=streams)
    assert 11 <= streams <= 14
    assert "Set aside" not in hsp.log.read_text()
