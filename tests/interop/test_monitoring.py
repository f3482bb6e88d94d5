"""HSP under a monitoring plugin, and systemd's watchdog with one thread held by a debugger."""

import ctypes
import os
import socket
from contextlib import contextmanager

import pytest

from tests.rig.endpoints import UNIQUE, devices
from tests.rig.hsp import binary
from tests.rig.ports import claim_port
from tests.rig.process import run
from tests.rig.readings import thread_named

NEGATE = "/usr/lib/nagios/plugins/negate"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000


def test_negate_reads_all_four_states_of_the_brief_status(rig):
    """negate maps each state to the next, and rewrites the state's word in the output.

    Verifies: US-3
    """
    fleet, core = rig.fleet(devices(1, UNIQUE)), rig.core()
    endpoints = [
        {"url": fleet.urls[0], "group": "up"},
        {"url": f"http://127.0.0.1:{claim_port()}/", "group": "down"},
    ]
    hsp = rig.hsp(endpoints, core.port)
    hsp.wait_for_health(endpoints_failing=1, endpoints_pending=0)

    def negated(group):
        mapping = ["-o", "WARNING", "-w", "CRITICAL", "-c", "UNKNOWN", "-u", "OK", "--substitute"]
        check = [binary(), "status", "--brief", "--config", hsp.config, "--group", group]
        result = run(NEGATE, *mapping, *check)
        return result.returncode, result.stdout.split(" - ")[0], " | endpoints=1;" in result.stdout

    assert negated("up") == (1, "HSP WARNING", True)
    assert negated("down") == (2, "HSP CRITICAL", True)
    assert negated("typo") == (0, "HSP OK", False)
    hsp.stop()
    assert negated("up") == (3, "HSP UNKNOWN", False)


@contextmanager
def held(pid, name):
    """Stops one thread, as a deadlock would."""
    thread = thread_named(pid, name)
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(PTRACE_SEIZE, thread, None, None) == 0
    try:
        ptrace(PTRACE_INTERRUPT, thread, None, None)
        os.waitpid(thread, WAIT_FOR_THREADS)
        yield
    finally:
        ptrace(PTRACE_DETACH, thread, None, None)


@pytest.mark.parametrize("thread", ["scheduler", "grpc-sender"])
def test_the_watchdog_is_not_fed_while_a_thread_is_stuck(rig, tmp_path, monkeypatch, thread):
    """The Core is away, so both threads have little to do and hold no lock.

    Verifies: Arch-5
    """
    systemd = rig.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    systemd.bind(str(tmp_path / "notify"))
    systemd.settimeout(20)
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
    monkeypatch.setenv("WATCHDOG_USEC", "800000")
    hsp = rig.hsp([f"http://127.0.0.1:{claim_port()}/"], claim_port())

    def is_fed():
        return b"WATCHDOG=1" in systemd.recv(4096)

    hsp.wait_for(is_fed, "the first ping")
    with held(hsp.pid, thread):
        hsp.wait_for(lambda: not is_fed(), "the pings to end")
        assert not any(is_fed() for _ in range(6))
        hsp.wait_for(lambda: f"The {thread} thread is stuck" in hsp.log.read_text(), "the log")
    hsp.wait_for(is_fed, "the pings to return")
