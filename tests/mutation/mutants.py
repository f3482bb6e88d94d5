"""The mutants that cargo-mutants finds, and source files that contain many of them at once."""

import json
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Mutant:
    number: int
    name: str
    file: str
    span: range
    replacement: str
    # Inside the braces of its function. `None` if a switch cannot select it at run time: in a
    # constant, or where each version would return another `impl Trait`.
    body: range | None

    def apply(self, source: str, part: range) -> str:
        before, after = source[part.start : self.span.start], source[self.span.stop : part.stop]
        return before + self.replacement + after


@cache
def original(file: str) -> str:
    """Read once, so that the project can be edited during a run."""
    return (ROOT / file).read_text()


def find(arguments: list[str]) -> list[Mutant]:
    command = ["cargo", "mutants", "--list", "--json", *arguments]
    listed = json.loads(subprocess.check_output(command, cwd=ROOT))
    return [_parse(number, entry) for number, entry in enumerate(listed)]


def _parse(number: int, entry: dict) -> Mutant:
    source = original(entry["file"])
    line_starts = [0, *accumulate(len(line) + 1 for line in source.split("\n"))]

    def offsets(span: dict) -> range:
        ends = span["start"], span["end"]
        return range(*(line_starts[end["line"] - 1] + end["column"] - 1 for end in ends))

    span, function, body = offsets(entry["span"]), entry["function"], None
    if function and "impl" not in function["return_type"]:
        whole = offsets(function["span"])
        # rustfmt ends a line at the body's brace.
        body = range(source.index("{\n", whole.start) + 1, whole.stop - 1)
    if entry["genre"] == "StructField" and source[span.stop] == ",":
        span = range(span.start, span.stop + 1)
    return Mutant(number, entry["name"], entry["file"], span, entry["replacement"], body)


def weave(source: str, mutants: list[Mutant]) -> tuple[str, dict[int, Mutant]]:
    """Starts each function with a copy of its body for each of its mutants, behind a switch.

    Also returns which mutant each added line belongs to.
    """
    by_function = defaultdict(list)
    for mutant in mutants:
        by_function[mutant.body.start].append(mutant)
    woven, owners, copied = "", {}, 0
    for start, versions in sorted(by_function.items()):
        woven += source[copied:start] + "\n"
        copied = start
        for mutant in versions:
            body = mutant.apply(source, mutant.body)
            branch = f"if crate::mutant::is_on({mutant.number}) {{ return {{{body}}}; }}\n"
            first = woven.count("\n") + 1
            owners |= dict.fromkeys(range(first, first + branch.count("\n")), mutant)
            woven += branch
    return woven + source[copied:], owners
