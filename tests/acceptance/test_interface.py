"""Other definitions and a Java Core, at full size."""

import signal

import pytest

from tests.rig.definitions import BUILT_IN, DEFINITIONS, SHAPES
from tests.rig.endpoints import UNIQUE, devices
from tests.rig.fixtures import Rig
from tests.rig.readings import cpu_seconds
from tests.rig.waiting import observe, seconds_taken

FLEET = devices(1000, UNIQUE)


@pytest.mark.parametrize("name", DEFINITIONS)
def test_each_definition_costs_what_the_built_in_one_does(rig, report, name):
    """The two run side by side, so that the machine's other load affects both alike.

    Verifies: FR-28, US-1
    """
    other_rig = rig.enter_context(Rig(rig.directory / "built-in"))
    pipelines = [
        each.pipeline_to(each.core(definition), FLEET)
        for each, definition in [(rig, DEFINITIONS[name]), (other_rig, BUILT_IN)]
    ]
    for pipeline in pipelines:
        pipeline.hsp.wait_for_samples("delivered", 3000)
    before = [cpu_seconds(pipeline.hsp.pid) for pipeline in pipelines]
    window = observe(15)
    used = [cpu_seconds(p.hsp.pid) - start for p, start in zip(pipelines, before, strict=True)]
    observe(1)
    for pipeline in pipelines:
        pipeline.finish_exactly_once()

    share = pipelines[0].delivery(window).share
    report(
        share_delivered=share,
        microseconds_per_poll=used[0] / window.seconds / len(FLEET) * 1e6,
        cpu_against_built_in=used[0] / used[1],
    )
    assert share >= 0.999
    assert used[0] / used[1] <= 1.1


@pytest.mark.parametrize(
    ("name", "acknowledgements"), [*((name, True) for name in SHAPES), ("string-upload", False)]
)
def test_20_rotations_of_a_java_core_cost_no_warning_duplicate_or_delay(
    rig, report, name, acknowledgements
):
    """Verifies: FR-29, FR-30, US-2"""
    core = rig.java_core(SHAPES[name], max_age_seconds=1)
    settings = {"acknowledgements": acknowledgements}
    _, hsp, _ = pipeline = rig.pipeline_to(core, FLEET, grpc=settings)
    hsp.wait_for(lambda: core.connections > 20, "20 rotations", seconds=60)
    pipeline.finish_exactly_once()

    delays = [sample.arrived - sample.collected for sample in core.samples]
    report(connections=core.connections, samples=len(delays), longest_delay=max(delays))
    assert "WARN" not in hsp.log.read_text()
    assert max(delays) <= 2


@pytest.mark.parametrize("acknowledgements", [True, False])
def test_a_java_cores_graceful_shutdown_ends_within_2_s(rig, report, acknowledgements):
    """Verifies: FR-30"""
    core = rig.java_core()
    _, hsp, _ = rig.pipeline_to(core, FLEET, grpc={"acknowledgements": acknowledgements})
    hsp.wait_for_samples("collected", 4000)

    seconds = seconds_taken(core.stop)

    report(seconds_to_shut_down=seconds)
    assert seconds <= 2
    assert hsp.samples("delivered") == len(core.samples)


def test_a_frozen_java_core_is_given_the_whole_timeout(rig, report):
    """Its socket fills, which gRPC's own settings would end after 20 s.

    Verifies: FR-30
    """
    core = rig.java_core()
    _, hsp, _ = rig.pipeline_to(core, FLEET, grpc={"timeout_seconds": 120})
    hsp.wait_for_samples("delivered", 3000)

    core.send_signal(signal.SIGSTOP)
    seconds = seconds_taken(lambda: hsp.wait_for_health(150, grpc_connection_status="disconnected"))
    core.send_signal(signal.SIGCONT)

    report(seconds_until_dropped=seconds)
    assert 118 <= seconds <= 125
    assert "grpc.timeout_seconds" in hsp.log.read_text()
