"""Waiting for a condition, and measuring over a window of time."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Window(NamedTuple):
    """A span of the system clock, which nginx's log and HSP's timestamps also follow."""

    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def holds(self, moment: float) -> bool:
        return self.start <= moment < self.end


def wait_for(condition: Callable[[], T], what: str, seconds: float = 20) -> T:
    """Returns the condition's first true value."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        if waited > seconds:
            raise TimeoutError(f"waited {seconds} s for {what}")
        # Short waits are timed finely, and long ones leave the processor to what is measured.
        time.sleep(min(0.002 + waited / 20, 0.1))
    return value


def observe(seconds: float) -> Window:
    """Lets the rig run undisturbed."""
    start = time.time()
    time.sleep(seconds)
    return Window(start, time.time())


def seconds_taken(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started
