"""Holds llvm-cov's exports, in the directory given, against the coverage that ADR-10 asks for.

llvm-cov's own summary takes each function's best instantiation. A file is compiled into both the
unit tests and the executable, so here a place is covered if any instantiation reached it.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

OVERALL = {"lines": 95, "branches": 90, "functions": 90}
CRITICAL = {"lines": 100, "branches": 95}
CRITICAL_FILES = [
    *(f"src/ring/{name}.rs" for name in ["mod", "queue"]),
    *(f"src/backlog/{name}.rs" for name in ["block", "memory", "queue"]),
    *(f"src/send/{name}.rs" for name in ["delivery", "in_flight", "requests"]),
]
TEST_CODE = {"tests", "tests.rs", "testing.rs", "simulation"}
TOTAL = "total"


class Place(NamedTuple):
    file: str
    line: int
    kind: str
    # Tells apart the branches and functions of one line.
    columns: tuple[int, ...] = ()
    outcome: str = ""


class Tally(NamedTuple):
    covered: int
    total: int

    def __str__(self) -> str:
        if not self.total:
            return "-"
        # Rounded down, so that a miss never shows as the target.
        return f"{self.covered}/{self.total} {1000 * self.covered // self.total / 10:5.1f} %"


Counts = Iterator[tuple[Place, int]]
Coverage = Mapping[Place, bool]


def line_counts(lcov: str) -> Counts:
    for record in lcov.splitlines():
        key, _, value = record.partition(":")
        if key == "SF":
            file = value
        elif key == "DA":
            line, count = map(int, value.split(","))
            yield Place(file, line, "lines"), count


def function_and_branch_counts(export: str) -> Counts:
    for function in json.loads(export)["data"][0]["functions"]:
        files = function["filenames"]
        line, column, *_ = function["regions"][0]
        yield Place(files[0], line, "functions", (column,)), function["count"]
        for line, column, _, end_column, true, false, file, *_ in function["branches"]:
            branch = Place(files[file], line, "branches", (column, end_column))
            yield branch._replace(outcome="true"), true
            yield branch._replace(outcome="false"), false


def read_coverage(directory: Path) -> Coverage:
    """Of the product: generated code lies outside src/."""
    coverage: dict[Place, bool] = {}
    for place, count in [
        *line_counts((directory / "lcov.info").read_text()),
        *function_and_branch_counts((directory / "export.json").read_text()),
    ]:
        if (path := Path(place.file)).is_relative_to(Path.cwd() / "src"):
            file = path.relative_to(Path.cwd())
            if TEST_CODE.isdisjoint(file.parts):
                place = place._replace(file=str(file))
                coverage[place] = coverage.get(place, False) or count > 0
    return coverage


def tally(coverage: Coverage, file: str, kind: str) -> Tally:
    hits = [hit for p, hit in coverage.items() if p.kind == kind and file in (p.file, TOTAL)]
    return Tally(sum(hits), len(hits))


def print_table(coverage: Coverage) -> None:
    print(f"{'':32}", *(f"{kind:>18}" for kind in OVERALL))
    for file in [*sorted({place.file for place in coverage}), TOTAL]:
        print(f"{file:32}", *(f"{tally(coverage, file, kind)!s:>18}" for kind in OVERALL))


def uncovered(coverage: Coverage) -> Iterator[str]:
    labels = {"lines": "line", "branches": "branch never ", "functions": "function"}
    for place in sorted(place for place, hit in coverage.items() if not hit):
        position = ":".join(map(str, [place.file, place.line, *place.columns[:1]]))
        source = Path(place.file).read_text().splitlines()[place.line - 1].strip()
        yield f"{position}: {labels[place.kind]}{place.outcome}: {source}\n"


def shortfalls(coverage: Coverage) -> Iterator[str]:
    for file, targets in (dict.fromkeys(CRITICAL_FILES, CRITICAL) | {TOTAL: OVERALL}).items():
        for kind, percent in targets.items():
            found = tally(coverage, file, kind)
            # Else a renamed file, or a build without branch counts, would pass unmeasured.
            if not found.total and (kind == "lines" or file == TOTAL):
                yield f"{file}: no {kind} were measured"
            elif 100 * found.covered < percent * found.total:
                yield f"{file}: {kind} are at {found}, under {percent} %"


def main() -> None:
    directory = Path(sys.argv[1])
    coverage = read_coverage(directory)
    print_table(coverage)
    listing = directory / "uncovered.txt"
    listing.write_text("".join(uncovered(coverage)))
    print(f"What was not covered is in {listing}", flush=True)
    sys.exit("\n".join(shortfalls(coverage)) or None)


if __name__ == "__main__":
    main()
