"""A Core on grpc-java, which the real one probably is."""

import signal

import pytest

from tests.rig import KIB
from tests.rig.definitions import SHAPES
from tests.rig.endpoints import UNIQUE, Reply, devices
from tests.rig.waiting import seconds_taken

QUICK = {"max_batch_delay_seconds": 0.1}
# Longer than any test, so that one such wait fails it.
NEVER_RECONNECT = {"reconnect_delay_seconds": 600}


@pytest.mark.parametrize(
    ("name", "acknowledgements"), [*((name, True) for name in SHAPES), ("string-upload", False)]
)
def test_rotated_connections_cost_nothing_and_a_graceful_shutdown_ends(rig, name, acknowledgements):
    """The Core sends GOAWAY each second, and would wait for ever for an open stream.

    Verifies: FR-28, FR-29, FR-30, US-2
    """
    core = rig.java_core(SHAPES[name], max_age_seconds=1)
    settings = QUICK | NEVER_RECONNECT | {"acknowledgements": acknowledgements}
    fleet, hsp, _ = pipeline = rig.pipeline_to(core, devices(50, UNIQUE), grpc=settings)
    hsp.wait_for(lambda: core.connections >= 3, "two rotations")
    hsp.wait_for_backlog()
    assert "WARN" not in hsp.log.read_text()

    fleet.stop()
    hsp.wait_for_samples("delivered", len(fleet.served()))
    core.stop()
    pipeline.finish_exactly_once()


def test_a_graceful_shutdown_does_not_wait_for_an_idle_stream(rig):
    """Verifies: FR-30"""
    core = rig.java_core()
    hsp = rig.hsp(["http://127.0.0.1:1/"], core.port)
    hsp.wait_for_health(grpc_connection_status="connected")

    assert seconds_taken(core.stop) < 10


def test_an_acknowledgement_counts_although_an_error_follows_at_once(rig):
    """Verifies: FR-30, US-2"""
    core = rig.java_core(behaviour="answer_then_fail")
    settings = QUICK | {"reconnect_delay_seconds": 0.1}
    fleet, hsp, _ = pipeline = rig.pipeline_to(core, devices(20, UNIQUE), grpc=settings)
    hsp.wait_for(lambda: hsp.health()["grpc"]["requests_delivered"] >= 5, "five requests")
    # A stop between two streams would leave its last samples in the spool.
    fleet.stop()
    hsp.wait_for_samples("delivered", len(fleet.served()))

    pipeline.finish_exactly_once()


@pytest.mark.parametrize("name", ["enum-stream", "bool-unary"])
def test_a_request_over_the_cores_limit_names_the_setting(rig, name):
    """Verifies: FR-31, Norm-3"""
    core = rig.java_core(SHAPES[name], max_request_bytes=KIB)
    _, hsp, _ = rig.pipeline_to(core, devices(1, Reply(size=4 * KIB)), grpc=QUICK)

    hsp.wait_for(lambda: "grpc.max_request_bytes" in hsp.log.read_text(), "the setting in the log")
    assert hsp.samples("delivered") == 0
    hsp.stop(signal.SIGKILL)


def test_a_core_that_never_answers_points_to_the_acknowledgements(rig):
    """Verifies: FR-30, Norm-3"""
    core = rig.java_core(behaviour="never_answer")
    _, hsp, _ = rig.pipeline_to(core, devices(1, UNIQUE), grpc=QUICK | {"timeout_seconds": 1})

    hsp.wait_for(lambda: "grpc.acknowledgements" in hsp.log.read_text(), "the setting in the log")
    assert hsp.samples("delivered") == 0
    hsp.stop(signal.SIGKILL)


def test_probe_finds_a_unary_method_and_notices_a_file_with_the_wrong_shape(rig, tmp_path):
    """Verifies: FR-28"""
    core = rig.java_core(SHAPES["bool-unary"])
    hsp = rig.idle_hsp(core)
    assert "has the method /Archive/Put (unary)" in hsp.run("probe")

    wrong = tmp_path / "wrong.proto"
    wrong.write_text(core.definition.file.read_text().replace("(Item)", "(stream Item)"))
    hsp.configure(grpc={"proto_file": str(wrong)})
    assert "exactly one request" in hsp.run("probe", exit_code=1)
