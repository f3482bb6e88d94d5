"""The comparison as an SVG chart: one row per load, CPU on the left and memory on the right."""

from collections.abc import Iterator, Mapping

from tests.bench.compare import Medians
from tests.bench.loads import LOADS
from tests.rig import MIB

WIDTH = 860
MARGIN = 16
LINE = 18
CPU_X, MEMORY_X = 100, 490
LONGEST_BAR = 270


def chart(medians: Medians) -> str:
    shapes = [
        _text(CPU_X, 0, "CPU per poll", bold=True),
        _text(MEMORY_X, 0, "Peak memory", bold=True),
    ]
    line = 1.5
    for load, costs in medians.items():
        shapes.append(_text(MARGIN, line, LOADS[load].title, bold=True))
        line += 1
        shapes += (_text(MARGIN, line + n, poller) for n, poller in enumerate(costs))
        shapes += _bars(
            CPU_X, line, {p: c.cpu_seconds_per_poll * 1e6 for p, c in costs.items()}, "µs"
        )
        shapes += _bars(MEMORY_X, line, {p: c.peak_bytes / MIB for p, c in costs.items()}, "MiB")
        line += len(costs) + 0.6
    note = "Shorter is better. Each load has its own scale. Only HSP forwards the body."
    shapes.append(_text(MARGIN, line, note))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}"'
            f' height="{_top(line + 1) + MARGIN}" font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _bars(x: int, first_line: float, values: Mapping[str, float], unit: str) -> Iterator[str]:
    for n, (poller, value) in enumerate(values.items()):
        length = round(LONGEST_BAR * value / max(values.values()))
        colour = "#1f6feb" if poller == "hsp" else "#afb8c1"
        yield (
            f'<rect x="{x}" y="{_top(first_line + n) + 2}" width="{length}" height="{LINE - 4}"'
            f' fill="{colour}"/>'
        )
        yield _text(x + length + 6, first_line + n, f"{value:.0f} {unit}")


def _text(x: int, line: float, words: str, *, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x}" y="{_top(line) + LINE - 4}"{weight}>{words}</text>'


def _top(line: float) -> int:
    return round(MARGIN + line * LINE)
