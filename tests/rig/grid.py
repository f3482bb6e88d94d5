"""Judges from outside how well a poller keeps each endpoint's grid."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tests.rig.endpoints import Endpoint
from tests.rig.waiting import Window


class Punctuality(NamedTuple):
    due: int
    missed: int
    lateness_p99_seconds: float

    @property
    def share(self) -> float:
        return 1 - self.missed / self.due


def punctuality(
    polls: Iterable[tuple[str, float]], endpoints: Mapping[str, Endpoint], window: Window
) -> Punctuality:
    """Takes the URL and time of each poll, up to one interval past the window's end.

    The true due times cannot be seen from outside. Each endpoint's grid is laid through its most
    punctual poll, so a delay that all of its polls share does not count as lateness.
    """
    times = defaultdict(list)
    for url, moment in polls:
        if moment >= window.start:
            times[url].append(moment)
    due = missed = 0
    lateness: list[float] = []
    for url, endpoint in endpoints.items():
        ticks = int(window.seconds / endpoint.interval_seconds)
        offsets = _offsets(times[url], endpoint.interval_seconds, window.start, ticks)
        earliest = min(offsets, default=0)
        due += ticks
        missed += max(0, ticks - len(offsets))
        lateness += (offset - earliest for offset in offsets)
    p99 = sorted(lateness)[len(lateness) * 99 // 100] if lateness else float("inf")
    return Punctuality(due, missed, p99)


def _offsets(times: list[float], interval: float, start: float, ticks: int) -> list[float]:
    """How far each poll is from its nearest tick.

    The ticks are counted from the endpoint's first poll, so that jitter at the edges of the window
    neither adds a poll nor loses one.
    """
    first_tick = min(times, default=start)
    while first_tick >= start + 1.5 * interval:
        first_tick -= interval
    nearest = (divmod(moment - first_tick + interval / 2, interval) for moment in times)
    return [rest - interval / 2 for tick, rest in nearest if tick < ticks]
