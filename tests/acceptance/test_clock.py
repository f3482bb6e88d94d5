"""A system clock that is set. libfaketime sets it for HSP alone."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.rig import REPOSITORY
from tests.rig.endpoints import UNIQUE, devices
from tests.rig.fixtures import Pipeline
from tests.rig.grid import punctuality
from tests.rig.hsp import Hsp
from tests.rig.waiting import observe

STEPS_SECONDS = [3600.4, -7200.7, 0]


@pytest.fixture
def dynamic_binary(tmp_path):
    """A debug build, since a static executable cannot preload a library."""
    wrapper = f"RUSTC_WORKSPACE_WRAPPER={Path(__file__).with_name('link-dynamically')}"
    build = [REPOSITORY / ".ci/cargo", "build", "--message-format=json-render-diagnostics"]
    output = subprocess.check_output(["env", wrapper, *build])
    executables = (json.loads(line).get("executable") for line in output.splitlines())
    return shutil.copy(next(filter(None, executables)), tmp_path / "dynamic-hsp")


@pytest.fixture
def libfaketime():
    subprocess.run([REPOSITORY / ".ci/setup", "libfaketime"], check=True)
    return next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))


def test_a_clock_that_steps_either_way_does_not_move_the_schedule(
    rig, report, tmp_path, monkeypatch, dynamic_binary, libfaketime
):
    """nginx keeps the true time. The timestamps show that HSP saw each step.

    Verifies: FR-16, FR-24
    """
    offset = tmp_path / "offset"

    def set_clock(seconds):
        # By renaming, since the file is read at every look at the clock.
        (tmp_path / "next").write_text(f"{seconds:+}")
        (tmp_path / "next").replace(offset)

    set_clock(0)
    monkeypatch.setenv("HSP_BINARY", str(dynamic_binary))
    fleet, core = rig.fleet(devices(100, UNIQUE)), rig.core()
    hsp = Hsp(tmp_path / "hsp", fleet.urls, core.port)
    faking = [
        f"LD_PRELOAD={libfaketime}",
        f"FAKETIME_TIMESTAMP_FILE={offset}",
        "FAKETIME_NO_CACHE=1",
        "FAKETIME_DONT_FAKE_MONOTONIC=1",
    ]
    hsp.command = ["env", *faking, *hsp.command]
    pipeline = Pipeline(fleet, rig.enter_context(hsp), core)
    hsp.wait_for_samples("delivered", 100)
    window = observe(3)
    for seconds in STEPS_SECONDS:
        set_clock(seconds)
        window = window._replace(end=observe(5).end)
    observe(1)
    pipeline.finish()

    starts = [(reply.url, reply.started) for reply in fleet.served()]
    grid = punctuality(starts, fleet.endpoints, window)
    polls = sum(window.holds(start) for _, start in starts)
    hours_off = {round((sample.collected - sample.arrived) / 3600) for sample in core.samples}
    report(**grid._asdict(), polls=polls, hours_off=sorted(hours_off), streams=core.streams)
    assert hours_off == {round(seconds / 3600) for seconds in STEPS_SECONDS}
    assert grid.missed == 0
    assert polls <= grid.due + len(fleet.urls)
    assert grid.lateness_p99_seconds < 0.1
    assert core.streams == 1
    assert pipeline.missing() == []
