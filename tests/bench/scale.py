"""Times everything but the polling, to show what grows faster than the fleet."""

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

from tests.bench.loads import USUAL
from tests.bench.table import print_table
from tests.bench.trial import scratch_directory, usage
from tests.rig import KIB, MIB
from tests.rig.endpoints import devices
from tests.rig.fleet import Fleet
from tests.rig.hsp import Hsp
from tests.rig.readings import cpu_seconds, peak_resident_bytes
from tests.rig.sink import Sink
from tests.rig.waiting import seconds_taken

# Larger fleets get several URLs per device, to fit a usual hard limit on open files,
MOST_DEVICES = 10_000
# and a longer interval, so that the times are not those of an overloaded machine.
MOST_POLLS_PER_SECOND = 5000
OUTAGE_SECONDS = 5

Figures = Iterator[tuple[str, float]]


def print_scale(sizes: Sequence[int], seconds: float) -> None:
    columns = []
    for size in sizes:
        columns.append({})
        for name, value in _figures(size, seconds):
            print(f"{size} endpoints: {name}: {value:.1f}", file=sys.stderr)
            columns[-1][name] = f"{value:,.1f}"
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_table(["endpoints", *(f"{size:,}" for size in sizes)], rows)


def _figures(size: int, seconds: float) -> Figures:
    pages = -(-size // MOST_DEVICES)
    interval = max(1, size / MOST_POLLS_PER_SECOND)
    # One more than is polled, for the reload to bring in.
    endpoints = devices(size // pages + 1, USUAL, pages=pages)[: size + 1]
    with (
        scratch_directory() as scratch,
        Fleet(Path(scratch, "nginx"), endpoints) as fleet,
        Sink(Path(scratch, "sink")) as sink,
    ):
        polling = {"interval_seconds": interval}
        hsp = Hsp(Path(scratch, "hsp"), fleet.urls[:size], sink.port, http_polling=polling)
        try:
            yield "interval, s", interval
            yield from _operation(hsp, fleet.urls, size)
            yield from _replay(hsp, sink, round(OUTAGE_SECONDS * size / interval))
            yield from _fleet_down(hsp, fleet, size, seconds)
        finally:
            hsp.close()


def _operation(hsp: Hsp, urls: Sequence[str], size: int) -> Figures:
    yield "hsp check, ms", _milliseconds(lambda: hsp.run("check"), repeats=3)
    yield "start-up, ms", _milliseconds(lambda: _start(hsp))
    hsp.wait_for_samples("delivered", size, seconds=60)
    yield "/health, ms", _milliseconds(lambda: hsp.get("/health"), repeats=51)
    yield "/health/endpoints, ms", _milliseconds(lambda: hsp.get("/health/endpoints"), repeats=5)
    yield "hsp status, ms", _milliseconds(lambda: hsp.run("status"), repeats=3)
    hsp.configure(http_polling={"endpoints": urls[1:]})
    yield "reload, ms", _milliseconds(hsp.reload)
    yield "peak memory, MiB", peak_resident_bytes(hsp.pid) / MIB
    yield "stop, ms", _milliseconds(hsp.stop)


def _replay(hsp: Hsp, sink: Sink, backlog: int) -> Figures:
    _start(hsp)
    sink.stop()
    hsp.wait_for_samples("pending", backlog, seconds=60)
    hsp.stop()
    yield "hsp spool list, ms", _milliseconds(lambda: hsp.run("spool list"))
    yield "hsp spool export, ms", _milliseconds(lambda: hsp.run("spool export"))
    sink.start()
    sink_cpu = cpu_seconds(sink.pid)

    def replay() -> None:
        hsp.start()
        hsp.wait_for_samples("delivered", backlog, seconds=120)

    yield "spooled samples", backlog
    yield "start-up and spool replay, ms", _milliseconds(replay)
    sink_cpu = cpu_seconds(sink.pid) - sink_cpu
    yield "hsp sink, samples per CPU second", hsp.samples("delivered") / sink_cpu
    hsp.stop()


def _fleet_down(hsp: Hsp, fleet: Fleet, size: int, seconds: float) -> Figures:
    fleet.stop()
    log_bytes = hsp.log.stat().st_size
    _start(hsp)
    hsp.wait_for_health(seconds=60, endpoints_failed_last_30s=size)
    yield "all down: CPU, % of a core", 100 * usage({"hsp": hsp}, seconds).cores["hsp"]
    yield "all down: /health, ms", _milliseconds(lambda: hsp.get("/health"), repeats=51)
    yield "all down: hsp status, ms", _milliseconds(lambda: hsp.run("status", exit_code=1))
    yield "all down: log, KiB", (hsp.log.stat().st_size - log_bytes) / KIB


def _start(hsp: Hsp) -> None:
    hsp.start()
    hsp.wait_for_health(grpc_connection_status="connected")


def _milliseconds(action: Callable[[], object], repeats: int = 1) -> float:
    return 1e3 * median(seconds_taken(action) for _ in range(repeats))
