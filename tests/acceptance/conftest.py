from collections.abc import Callable

import pytest

from tests.rig.fixtures import rig

__all__ = ["rig"]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--soak-minutes", type=float, default=20, help="the length of the soak")
    parser.addoption("--dead-minutes", type=float, default=10, help="how long the fleet stays dead")


@pytest.fixture
def report(capfd: pytest.CaptureFixture[str]) -> Callable[..., None]:
    """Prints measured figures, whether the test goes on to pass or to fail."""

    def print_figures(**figures: object) -> None:
        with capfd.disabled():
            print()
            for name, value in figures.items():
                shown = f"{value:.3f}" if isinstance(value, float) else value
                print(f"    {name.replace('_', ' ')}: {shown}")

    return print_figures
