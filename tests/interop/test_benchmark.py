"""That the benchmark works. Its figures are not judged here."""

import re
import sys
from xml.etree import ElementTree

import pytest

from tests.rig.endpoints import Reply, devices
from tests.rig.grid import punctuality
from tests.rig.process import run
from tests.rig.waiting import Window


def test_the_benchmark_measures_every_poller_and_draws_its_chart(tmp_path):
    """A smoke run on a few devices.

    Verifies: Norm-4
    """
    chart = tmp_path / "chart.svg"
    options = ["--loads", "smoke", "--seconds", "1", "--repeats", "1", "--chart", chart]

    result = run(sys.executable, "-m", "tests.bench", *options, seconds=120)

    assert result.returncode == 0, result.stdout
    for poller in ["hsp", "on-stop", "floor", "vmagent", "collectd", "wrk"]:
        row = re.search(rf"\| smoke +\| {poller} +\| +([\d.]+) \| +([\d.]+) \|", result.stdout)
        assert row, result.stdout
        assert all(float(figure) > 0 for figure in row.groups())
    assert "vmagent" in "".join(ElementTree.parse(chart).getroot().itertext())


def test_missed_and_late_polls_are_noticed():
    """One endpoint jitters across the window's edges, one skips a tick, one is never polled.

    Verifies: Norm-4
    """
    endpoints = dict(zip(["jitters", "skips", "silent"], devices(3, Reply()), strict=True))
    polls = [("jitters", moment) for moment in [99.99, 101.02, 101.99, 102.99, 104.01]]
    polls += [("skips", moment) for moment in [100.5, 102.5, 103.7, 104.5]]

    result = punctuality(polls, endpoints, Window(100, 104))

    assert (result.due, result.missed) == (12, 5)
    assert result.lateness_p99_seconds == pytest.approx(0.2)
