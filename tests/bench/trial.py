"""One poller on one load, measured over a steady window."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.bench.loads import Load
from tests.bench.peers import PEERS
from tests.rig.certificates import Authority
from tests.rig.fleet import Fleet
from tests.rig.grid import punctuality
from tests.rig.hsp import Hsp, Json, entries
from tests.rig.process import Process
from tests.rig.readings import cpu_seconds, peak_resident_bytes
from tests.rig.sink import Sink
from tests.rig.waiting import Window, observe

WARM_UP_POLLS = 2
SPOOL_SETTINGS = {"hsp": {}, "on-stop": {"mode": "on_stop"}}


class Cost(NamedTuple):
    cpu_seconds_per_poll: float
    peak_bytes: float
    # Neither applies to a poller that keeps no schedule.
    share_delivered: float | None
    lateness_p99_seconds: float | None


class Usage(NamedTuple):
    window: Window
    # The cores that each process kept busy.
    cores: dict[str, float]


def usage(processes: Mapping[str, Process], seconds: float) -> Usage:
    before = {name: cpu_seconds(process.pid) for name, process in processes.items()}
    window = observe(seconds)
    cores = {
        name: (cpu_seconds(process.pid) - before[name]) / window.seconds
        for name, process in processes.items()
    }
    return Usage(window, cores)


def scratch_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="hsp-bench-")


@cache
def _authority() -> tuple[Authority, tempfile.TemporaryDirectory[str]]:
    """One for the whole run, since 1000 certificates take seconds. It needs its directory kept."""
    scratch = scratch_directory()
    return Authority(Path(scratch.name, "ca")), scratch


@contextmanager
def serving(load: Load) -> Iterator[Fleet]:
    """The load's devices, in a scratch directory that the other processes can share."""
    authority = _authority()[0] if load.uses_https else None
    with (
        scratch_directory() as scratch,
        Fleet(
            Path(scratch, "nginx"), load.endpoints, by_name=load.by_name, authority=authority
        ) as fleet,
    ):
        yield fleet


@contextmanager
def polling(fleet: Fleet, load: Load, spool: Json) -> Iterator[tuple[Hsp, Sink]]:
    settings = {"rate_limiting": {"enabled": False}} if load.longest_interval < 1 else {}
    if fleet.authority:
        settings["tls"] = {"ca_file": str(fleet.authority.certificate)}
    directory, endpoints = fleet.directory.parent, entries(fleet.endpoints)
    with (
        Sink(directory / "sink") as sink,
        Hsp(directory / "hsp", endpoints, sink.port, http_polling=settings, spool=spool) as hsp,
    ):
        yield hsp, sink


def trial(poller: str, load: Load, seconds: float) -> tuple[Cost, Usage]:
    with serving(load) as fleet:
        if poller in SPOOL_SETTINGS:
            return _hsp_trial(fleet, load, seconds, SPOOL_SETTINGS[poller])
        with PEERS[poller](fleet.directory.parent / poller, fleet) as peer:
            cost, used = _measure(poller, {poller: peer, "nginx": fleet}, load, seconds)
    if poller == "wrk":
        cost = cost._replace(share_delivered=None, lateness_p99_seconds=None)
    return cost, used


def _hsp_trial(fleet: Fleet, load: Load, seconds: float, spool: Json) -> tuple[Cost, Usage]:
    """HSP gets credit only for the samples that reached the Core intact."""
    with polling(fleet, load, spool) as (hsp, sink):
        cost, used = _measure("hsp", {"hsp": hsp, "nginx": fleet, "sink": sink}, load, seconds)
    delivery = punctuality(sink.verified_samples(fleet), fleet.living, used.window)
    return cost._replace(share_delivered=delivery.share), used


def _measure(
    name: str, processes: Mapping[str, Process], load: Load, seconds: float
) -> tuple[Cost, Usage]:
    poller, fleet = processes[name], processes["nginx"]
    polls, earliest = Counter[str](), time.monotonic() + WARM_UP_POLLS

    def is_warm() -> bool:
        polls.update(reply.url for reply in fleet.served()[polls.total() :])
        # wrk asks only the first device.
        urls = fleet.urls[:1] if name == "wrk" else fleet.living
        return earliest <= time.monotonic() and all(polls[url] >= WARM_UP_POLLS for url in urls)

    poller.wait_for(is_warm, f"{name} to warm up", seconds=120)
    used = usage(processes, max(seconds, load.longest_interval))
    observe(load.longest_interval)  # The last ticks of the window may fall after its end.
    peak_bytes = peak_resident_bytes(poller.pid)
    poller.close()
    fleet.stop()

    starts = [(reply.url, reply.started) for reply in fleet.served()]
    polls_per_second = sum(used.window.holds(start) for _, start in starts) / used.window.seconds
    grid = punctuality(starts, fleet.living, used.window)
    cpu_seconds_per_poll = used.cores[name] / polls_per_second
    return Cost(cpu_seconds_per_poll, peak_bytes, grid.share, grid.lateness_p99_seconds), used
