"""Finds the highest rate that one HSP holds, by shortening the interval of 1000 devices."""

import sys
from collections import Counter

from tests.bench.loads import SHARE_TARGET, USUAL, Load
from tests.bench.table import print_table
from tests.bench.trial import polling, serving, trial
from tests.rig.endpoints import devices
from tests.rig.waiting import observe

DEVICES = 1000
FIRST_RATE = 5000
# At the shortest interval that is worth trying, 10 ms.
LAST_RATE = 100_000
PRECISION = 0.05


def print_ceiling(seconds: float) -> None:
    """Doubles the rate until polls are missed, then bisects. The cores used show what limits it."""
    rows = {}
    held, missed = 0, None
    rate = FIRST_RATE
    while held < LAST_RATE and (missed is None or missed - held > PRECISION * max(held, DEVICES)):
        load = _load(rate)
        cost, used = trial("hsp", load, seconds)
        print(f"{load.title}: {cost.share_delivered:.2%} delivered", file=sys.stderr)
        cores = (f"{used.cores[name]:.2f}" for name in ("hsp", "nginx", "sink"))
        rows[rate] = [f"{rate:,}", f"{100 * cost.share_delivered:.2f}", *cores]
        if cost.share_delivered >= SHARE_TARGET:
            held = rate
        else:
            missed = rate
        rate = (held + missed) // 2 if missed else min(2 * held, LAST_RATE)
    header = ["polls per second", "delivered, %", "HSP, cores", "nginx, cores", "sink, cores"]
    print_table(header, [row for _, row in sorted(rows.items())], labels=0)
    print(f"\nHighest rate with {SHARE_TARGET:.1%} delivered: {held:,} polls per second, of 4 KiB.")
    _print_overload(held, seconds)


def _print_overload(ceiling: int, seconds: float) -> None:
    load = _load(2 * ceiling)
    with serving(load) as fleet:
        with polling(fleet, load, {}) as (hsp, sink):
            # A busy nginx takes seconds to accept all the connections.
            hsp.wait_for_health(endpoints_pending=0)
            hsp.wait_for_samples("delivered", 2 * ceiling)
            window = observe(seconds)
            health = hsp.health()
        polls = Counter(url for url, time in sink.verified_samples(fleet) if window.holds(time))
    counts, rate = [polls[url] for url in fleet.urls], polls.total() / window.seconds
    print(
        f"At twice that: {rate:,.0f} delivered per second, {rate / ceiling:.0%} of the highest;"
        f" {min(counts)} to {max(counts)} polls per device;"
        f" health is {health['service_status']}: {health['reasons']}"
    )


def _load(rate: int) -> Load:
    return Load(f"{rate} per second", devices(DEVICES, USUAL, interval_seconds=DEVICES / rate))
