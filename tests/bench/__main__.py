"""The benchmark's command line."""

import argparse
from pathlib import Path

from tests.bench import machine
from tests.bench.ceiling import print_ceiling
from tests.bench.chart import chart
from tests.bench.compare import compare, print_comparison
from tests.bench.loads import ALL_POLLERS, LOADS, MAIN, UNTUNED
from tests.bench.peers import PEERS
from tests.bench.scale import print_scale

DESCRIPTION = """\
Measures the release build, or the executable that HSP_BINARY names, against nginx on loopback.
Installs the Debian packages that are missing.

modes:
  compare    CPU, memory, polls delivered and lateness, beside the peers (the default)
  scale      the time of start-up, health, reload, a stop and spool replay, by fleet size
  ceiling    the highest rate that one process holds, and what it does at twice that
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=".ci/python -m tests.bench",
        description=DESCRIPTION,
        epilog="loads:\n" + "\n".join(f"  {name:10} {load.title}" for name, load in LOADS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    option = parser.add_argument
    option("mode", nargs="?", choices=["compare", "scale", "ceiling"], default="compare")
    option(
        "--loads",
        nargs="+",
        choices=[*LOADS, "untuned"],
        default=list(MAIN),
        metavar="LOAD",
        help="default: those up to `https`; `untuned` stands for those after it",
    )
    option("--pollers", nargs="+", choices=ALL_POLLERS, help="default: those of each load")
    option("--seconds", type=float, default=10, help="the measuring window; default: 10")
    option("--repeats", type=int, default=3, help="of each comparison; default: 3")
    option("--chart", type=Path, metavar="FILE", help="where to draw the comparison, as SVG")
    option("--endpoints", nargs="+", type=int, default=[10, 1000, 50_000], help="sizes for scale")
    return parser.parse_args()


def prepare(programs: list[str]) -> None:
    machine.install(programs)
    print(machine.describe(programs), flush=True)


def run_comparison(arguments: argparse.Namespace) -> None:
    loads = [
        load for name in arguments.loads for load in (UNTUNED if name == "untuned" else [name])
    ]
    pollers = {load: arguments.pollers or LOADS[load].pollers for load in loads}
    prepare(["nginx", *(peer for peer in PEERS if any(peer in p for p in pollers.values()))])
    medians = compare(pollers, arguments.seconds, arguments.repeats)
    print(f"\nMedians of {arguments.repeats} x {arguments.seconds:g} s.")
    print(
        "HSP's polls count as delivered at the Core. The peers forward no body: theirs, at nginx."
    )
    print_comparison(medians)
    if arguments.chart:
        arguments.chart.write_text(chart(medians), encoding="utf-8")


def main() -> None:
    arguments = parse_arguments()
    if arguments.mode == "compare":
        run_comparison(arguments)
        return
    prepare(["nginx"])
    if arguments.mode == "scale":
        print_scale(arguments.endpoints, arguments.seconds)
    else:
        print_ceiling(arguments.seconds)


if __name__ == "__main__":
    main()
