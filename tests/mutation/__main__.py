"""Prints each mutant that no unit test catches, and the score.

Other arguments go to `cargo mutants --list`, such as `--re backlog/queue`.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .build import Copy
from .mutants import ROOT, Mutant, find
from .suite import Suite

GOAL = 0.95
# Not inside the project, where cargo would apply `.cargo/config.toml` twice.
COPY = Path.home() / ".cache/hsp/mutation" / ROOT.name


def verdicts(mutants: list[Mutant], directory: Path) -> Iterator[tuple[Mutant, bool]]:
    """Each mutant that compiles, and whether it was caught."""
    copy = Copy(directory)
    executable, switched = copy.build_all([mutant for mutant in mutants if mutant.body])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        suite = Suite(executable, directory, pool)
        yield from pool.map(lambda mutant: (mutant, suite.catches(executable, mutant)), switched)
    for mutant in mutants:
        if not mutant.body and (executable := copy.build_one(mutant)):
            yield mutant, suite.catches(executable, mutant)


def main() -> None:
    parser = argparse.ArgumentParser(prog=".ci/mutants", description=__doc__)
    parser.add_argument("--only", type=Path, help="only the mutants that this earlier output names")
    options, others = parser.parse_known_args()
    mutants = find(others)
    if options.only:
        names = set(options.only.read_text().splitlines())
        mutants = [mutant for mutant in mutants if mutant.name in names]
    caught = total = 0
    for mutant, is_caught in verdicts(mutants, COPY):
        caught, total = caught + is_caught, total + 1
        if not is_caught:
            print(mutant.name, flush=True)
    if not total:
        sys.exit("No mutant that compiles was selected.")
    print(f"Caught {caught} of {total} ({caught / total:.1%}).", end=" ")
    print(f"Another {len(mutants) - total} do not compile.")
    sys.exit(caught / total < GOAL)


main()
