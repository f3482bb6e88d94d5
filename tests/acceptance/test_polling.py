"""A full fleet, with a Core that is there."""

from statistics import median

from tests.rig import KIB, MIB
from tests.rig.endpoints import HANGING, UNIQUE, Reply, devices
from tests.rig.waiting import observe


def test_1000_devices_are_polled_every_second_and_every_body_arrives(rig, report):
    """For a minute, under a soft limit of 1024 open files.

    Verifies: NFR-1, US-1, FR-16, FR-23, FR-29, FR-32
    """
    fleet, hsp, core = pipeline = rig.pipeline(devices(1000, UNIQUE))
    window = observe(60)
    observe(1)
    skipped = hsp.health()["polls_skipped"]
    pipeline.finish()

    delivery = pipeline.delivery(window)
    slowest = max(sample.arrived - sample.collected for sample in core.samples)
    report(
        due=delivery.due,
        missed=delivery.missed,
        skipped=skipped,
        served=len(fleet.served()),
        accepted=len(core.samples),
        longest_seconds_to_the_Core=slowest,
    )
    assert delivery.missed == 0
    assert skipped == {"backpressure": 0, "overrun": 0}
    assert pipeline.missing() == []
    assert len(core.samples) == len(fleet.served())
    assert slowest < 1.2
    assert core.streams == 1


def test_900_hanging_devices_cost_the_other_100_no_tick(rig, report):
    """Long enough for the hanging ones to time out and be retried.

    Verifies: FR-15, FR-20, NFR-1
    """
    fleet, hsp, _ = pipeline = rig.pipeline(devices(900, HANGING) + devices(100, UNIQUE, first=900))
    window = observe(40)
    observe(1)
    failed = hsp.health()["endpoints_failed_last_30s"]
    pipeline.finish()

    healthy = {url: e for url, e in fleet.endpoints.items() if e.reply == UNIQUE}
    delivery = pipeline.delivery(window, healthy)
    report(**delivery._asdict(), timed_out=failed)
    assert delivery.missed == 0
    assert failed == 900


def test_three_urls_of_one_device_share_one_connection(rig, report):
    """Each reply takes 0.4 s, so a poll is always waiting for its turn.

    Verifies: FR-19
    """
    pipeline = rig.pipeline(devices(1, Reply(delay_seconds=0.4), pages=3))
    observe(15)
    pipeline.finish()

    served = pipeline.fleet.served()
    connections = {reply.connection for reply in served}
    report(replies=len(served), connections=len(connections))
    assert {reply.url for reply in served} == set(pipeline.fleet.urls)
    assert len(connections) == 1


def test_a_body_of_the_limit_is_delivered_and_one_byte_more_is_refused(rig, report):
    """The refusal is a warning that names the endpoint.

    Verifies: FR-21
    """
    fleet, hsp, core = rig.pipeline(devices(1, Reply(MIB)) + devices(1, Reply(MIB + 1), first=1))
    fits, too_large = fleet.urls
    hsp.wait_for_samples("delivered", 3)

    warnings = [line for line in hsp.log.read_text().splitlines() if "WARN" in line]
    report(warnings=warnings)
    assert {(sample.url, sample.size) for sample in core.samples} == {(fits, 1_048_576)}
    assert hsp.endpoint_health()[too_large]["state"] == "rejected"
    assert any(too_large in warning for warning in warnings)


def test_under_load_requests_are_nearly_4_mib_and_never_more(rig, report):
    """A larger request would also make the Core end the stream.

    Verifies: FR-31
    """
    pipeline = rig.pipeline(devices(1000, Reply(8 * KIB)))
    observe(15)
    pipeline.finish()

    sizes = pipeline.core.request_sizes
    report(requests=len(sizes), median_bytes=int(median(sizes)), most_bytes=max(sizes))
    assert 4 * MIB - 12 * KIB < median(sizes) <= max(sizes) <= 4 * MIB
    assert pipeline.core.streams == 1
