"""nginx as the devices, and a Core in Python's grpcio, which also checks each message's form."""

import pytest

from tests.rig import MIB
from tests.rig.core import Fault
from tests.rig.endpoints import UNIQUE, Reply, devices


@pytest.mark.parametrize(
    "endpoints",
    [
        pytest.param(devices(100, Reply()), id="declared-length"),
        pytest.param(devices(100, UNIQUE), id="chunked"),
        pytest.param(devices(100, Reply(closes=True)), id="closing"),
        pytest.param(devices(8, Reply(size=MIB)), id="1-MiB"),
    ],
)
def test_every_body_that_nginx_serves_arrives_once_over_one_stream(rig, endpoints):
    """Byte for byte, in five-key messages, within the Core's default size limit.

    Verifies: FR-14, FR-22, FR-23, FR-24, FR-25, FR-29, FR-31, FR-33, NFR-4
    """
    fleet, hsp, core = pipeline = rig.pipeline(endpoints)
    hsp.wait_for_samples("collected", 2 * len(endpoints))
    assert hsp.health()["http_error_count"] == 0
    pipeline.finish_exactly_once()

    assert {sample.url for sample in core.samples} == set(fleet.urls)
    assert core.streams == 1


def test_what_an_aborted_stream_did_not_deliver_arrives_on_the_next(rig):
    """The Core ends the stream with an error in place of an acknowledgement.

    Verifies: FR-26, FR-30, US-2
    """
    pipeline = rig.pipeline(devices(20, UNIQUE), grpc={"reconnect_delay_seconds": 0.2})
    pipeline.core.next_fault = Fault.ABORT
    pipeline.hsp.wait_for(lambda: pipeline.core.streams == 2, "a second stream")
    pipeline.hsp.wait_for_backlog()
    pipeline.finish()

    assert pipeline.missing() == []
