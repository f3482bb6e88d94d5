"""A Python Core for each test definition, which protoc compiles from the file that HSP reads."""

import pytest

from tests.rig.core import Fault
from tests.rig.definitions import DEFINITIONS, REASON, SHAPES
from tests.rig.endpoints import UNIQUE, devices

QUICK = {"max_batch_delay_seconds": 0.1, "reconnect_delay_seconds": 0.1}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_every_body_arrives_once_and_a_refusal_shows_the_cores_words(rig, name):
    """The Core checks the constant fields of each request.

    Verifies: FR-28, FR-33, US-2
    """
    core = rig.core(DEFINITIONS[name])
    _, hsp, _ = pipeline = rig.pipeline_to(core, devices(20, UNIQUE), grpc=QUICK)
    hsp.wait_for(lambda: len(core.request_sizes) >= 3, "three requests")
    assert len(core.peers) == 1
    assert (core.streams == 1) == (core.definition.shape == "BIDI_STREAMING")

    core.next_fault = Fault.REFUSE
    hsp.wait_for(lambda: REASON in hsp.log.read_text(), "the Core's words in the log")
    hsp.wait_for_backlog()
    pipeline.finish()

    assert pipeline.missing() == []


@pytest.mark.parametrize("name", SHAPES)
def test_probe_finds_the_method_in_each_shape_and_misses_an_absent_one(rig, name):
    """Python answers a unary call that has no request with the code for a missing method.

    Verifies: FR-28
    """
    core = rig.core(SHAPES[name])
    hsp = rig.idle_hsp(core)

    printed = hsp.run("probe")
    assert "has the method" in printed
    assert "sent no data" in printed
    assert core.request_sizes == []

    core.stop()
    core.start(has_method=False)
    assert "does not have the method" in hsp.run("probe", exit_code=1)
