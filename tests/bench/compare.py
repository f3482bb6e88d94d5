"""Runs the pollers in turn, and holds HSP's medians against its targets."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from tests.bench.loads import LATENESS_TARGET_SECONDS, LOADS, SHARE_TARGET, Load
from tests.bench.table import print_table
from tests.bench.trial import Cost, trial
from tests.rig import MIB

# By load, then by poller.
Medians = Mapping[str, Mapping[str, Cost]]

HEADER = ["load", "poller", "CPU per poll, µs", "peak MiB", "delivered, %", "lateness p99, ms"]


def compare(pollers: Mapping[str, Sequence[str]], seconds: float, repeats: int) -> Medians:
    """Takes the pollers to run on each load."""
    medians = {}
    for load, names in pollers.items():
        costs = defaultdict(list)
        # The pollers alternate, so that a change in the machine's speed hits them alike.
        for _ in range(repeats):
            for poller in names:
                cost, _ = trial(poller, LOADS[load], seconds)
                costs[poller].append(cost)
                figures = zip(HEADER[2:], _cells(cost), strict=True)
                progress = "; ".join(f"{name}: {figure}" for name, figure in figures)
                print(f"{load}, {poller}: {progress}", file=sys.stderr)
        medians[load] = {poller: _median(runs) for poller, runs in costs.items()}
    return medians


def print_comparison(medians: Medians) -> None:
    rows = [
        [load, poller, *_cells(cost)]
        for load, costs in medians.items()
        for poller, cost in costs.items()
    ]
    print_table(HEADER, rows, labels=2)
    verdicts = [
        [load, *verdict]
        for load, costs in medians.items()
        if "hsp" in costs
        for verdict in _verdicts(LOADS[load], costs)
    ]
    print_table(["load", "HSP's", "measured", "target", "met"], verdicts, labels=2)


def _median(runs: Sequence[Cost]) -> Cost:
    return Cost(*(None if None in values else median(values) for values in zip(*runs, strict=True)))


def _cells(cost: Cost) -> list[str]:
    scales = [(1e6, 1), (1 / MIB, 1), (100, 2), (1e3, 0)]
    return [
        "-" if value is None else f"{value * scale:.{digits}f}"
        for value, (scale, digits) in zip(cost, scales, strict=True)
    ]


def _verdicts(load: Load, costs: Mapping[str, Cost]) -> Iterator[list[str]]:
    hsp = costs["hsp"]
    for name, peer in costs.items():
        if name != "hsp":
            cpu = hsp.cpu_seconds_per_poll / peer.cpu_seconds_per_poll
            memory = hsp.peak_bytes / peer.peak_bytes
            yield _at_most(f"CPU / {name}", cpu, load.cpu_targets.get(name))
            if name != "floor":
                yield _at_most(f"memory / {name}", memory, load.memory_targets.get(name))
    yield _at_most("polls missed, %", 100 * (1 - hsp.share_delivered), 100 * (1 - SHARE_TARGET))
    if load.has_lateness_target:
        lateness = 1e3 * hsp.lateness_p99_seconds
        yield _at_most("lateness p99, ms", lateness, 1e3 * LATENESS_TARGET_SECONDS)


def _at_most(name: str, value: float, target: float | None) -> list[str]:
    if target is None:
        return [name, f"{value:.2f}", "-", "-"]
    return [name, f"{value:.2f}", f"≤ {target:.2f}", "yes" if value <= target else "NO"]
