"""Finds the highest rate that one HSP holds, by shortening the interval of 1000 devices."""

import sys

from tests.bench.loads import SHARE_TARGET, USUAL, Load
from tests.bench.table import print_table
from tests.bench.trial import trial
from tests.rig.endpoints import devices

DEVICES = 1000
FIRST_RATE = 5000
# At the shortest interval that is worth trying, 10 ms.
LAST_RATE = 100_000
PRECISION = 0.1


def print_ceiling(seconds: float) -> None:
    """Doubles the rate until polls are missed, then bisects. The cores used show what limits it."""
    rows = {}
    held, missed = 0, None
    rate = FIRST_RATE
    while held < LAST_RATE and (missed is None or missed - held > PRECISION * max(held, DEVICES)):
        load = Load(f"{rate} per second", devices(DEVICES, USUAL, interval_seconds=DEVICES / rate))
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
