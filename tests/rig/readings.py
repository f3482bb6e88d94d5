"""What Linux says about a running process."""

import time
from pathlib import Path

from tests.rig import KIB


def cpu_seconds(pid: int) -> float:
    """User plus system time of all threads, to the nanosecond: /proc counts 10 ms ticks."""
    cpu_clock = (~pid << 3) | 2  # What clock_getcpuclockid(3) returns; Python does not offer it.
    return time.clock_gettime(cpu_clock)


def resident_bytes(pid: int) -> int:
    return proc_number(f"{pid}/status", "VmRSS") * KIB


def peak_resident_bytes(pid: int) -> int:
    return proc_number(f"{pid}/status", "VmHWM") * KIB


def thread_count(pid: int) -> int:
    return proc_number(f"{pid}/status", "Threads")


def thread_name(thread_id: int) -> str:
    return Path(f"/proc/{thread_id}/comm").read_text().strip()


def thread_named(pid: int, name: str) -> int:
    threads = (int(task.name) for task in Path(f"/proc/{pid}/task").iterdir())
    return next(thread for thread in threads if thread_name(thread) == name)


def open_file_count(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def proc_text(file: str, key: str) -> str | None:
    """The value of the first `key: value` line in a file under /proc."""
    for line in Path("/proc", file).read_text().splitlines():
        name, _, value = line.partition(":")
        if name.strip() == key:
            return value.strip()
    return None


def proc_number(file: str, key: str) -> int:
    return int(proc_text(file, key).split()[0])
