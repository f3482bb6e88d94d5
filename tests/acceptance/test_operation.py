"""What an operator does on a server: reload, look inside, and run with nothing installed."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.rig.endpoints import HANGING, UNIQUE, Reply, devices
from tests.rig.fixtures import Pipeline
from tests.rig.hsp import binary
from tests.rig.process import run
from tests.rig.readings import thread_name
from tests.rig.waiting import observe, seconds_taken

SCREEN_LINES = 24
THREAD_NAMES = {"scheduler", "poll-1", "grpc-sender", "health"}


def test_a_reload_costs_no_tick_and_a_bad_file_changes_nothing(rig, report):
    """100 devices leave and 200 join. Then a file with one bad value would remove most.

    Verifies: FR-9, FR-11, FR-16, FR-29
    """
    fleet, core = rig.fleet(devices(1200, UNIQUE)), rig.core()
    removed, staying, added = fleet.urls[:100], fleet.urls[100:1000], fleet.urls[1000:]
    hsp = rig.hsp(removed + staying, core.port)
    pipeline = Pipeline(fleet, hsp, core)
    hsp.wait_for_samples("delivered", 1000)
    before = observe(5)
    hsp.configure(http_polling={"endpoints": staying + added})
    hsp.reload()
    observe(5)
    hsp.configure(http_polling={"endpoints": removed, "max_retries": -1})
    hsp.send_signal(signal.SIGHUP)
    hsp.wait_for(lambda: "refused" in json.dumps(hsp.health()), "health to show the refusal")
    after = observe(5)
    observe(1)
    health = hsp.health()
    pipeline.finish()

    stayed = pipeline.delivery(
        before._replace(end=after.end), {url: fleet.endpoints[url] for url in staying}
    )
    report(**stayed._asdict(), streams=core.streams)
    assert stayed.missed == 0
    assert core.streams == 1
    assert {s.url for s in core.samples if after.holds(s.collected)} == {*staying, *added}
    assert "max_retries" in json.dumps(health)
    assert pipeline.missing() == []


@pytest.fixture
def one_hanging(rig):
    """HSP with 1000 devices, and the URL of the one that hangs. No other may fail a poll."""
    fleet, hsp, _ = rig.pipeline(devices(999, Reply()) + devices(1, HANGING, first=999))
    hanging = fleet.urls[-1]
    hsp.wait_for_samples("delivered", 3000)
    yield hsp, hanging
    hsp.wait_for_samples("delivered", hsp.samples("collected") + 3000)
    failed_attempts = hsp.health()["http_error_count"]
    assert failed_attempts <= hsp.endpoint_health()[hanging]["consecutive_failures"]


def test_sigquit_names_the_hanging_device_within_a_screenful(one_hanging, report):
    """On stderr and in the log.

    Verifies: Norm-3
    """
    hsp, url = one_hanging
    start = len(hsp.stderr.read_text())
    hsp.send_signal(signal.SIGQUIT)
    hsp.wait_for(lambda: url in hsp.stderr.read_text()[start:], "the dump on stderr")
    hsp.wait_for(lambda: url in hsp.log.read_text(), "the dump in the log")

    dump = hsp.stderr.read_text()[start:].splitlines()
    report(lines=len(dump), dump="\n".join(["", *dump[:SCREEN_LINES]]))
    assert any(url in line for line in dump[:SCREEN_LINES])


def test_gdb_shows_named_threads_with_readable_frames(one_hanging, report):
    """Every worker's stack shows HSP's own functions.

    Verifies: Norm-3, Arch-6
    """
    hsp, _ = one_hanging
    options = ["-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "thread apply all bt"]
    output = run("gdb", *options, "-p", str(hsp.pid), seconds=300).stdout

    stacks = re.findall(r'(?m)^Thread \d+ .*"(.+)"\):\n((?:#.*\n)+)', output)
    check_stacks(stacks, report)


def test_eu_stack_shows_readable_frames(one_hanging, report):
    """It prints thread IDs, whose names are those of `top -H`.

    Verifies: Norm-3, Arch-6
    """
    hsp, _ = one_hanging
    output = run("env", "DEBUGINFOD_URLS=", "eu-stack", "-p", str(hsp.pid), seconds=300).stdout

    stacks = re.findall(r"(?m)^TID (\d+):\n((?:#.*\n)+)", output)
    # The threads that answer health come and go.
    alive = [(int(tid), frames) for tid, frames in stacks if Path("/proc", tid).exists()]
    check_stacks([(thread_name(tid), frames) for tid, frames in alive], report)


def check_stacks(stacks, report):
    readable = {name for name, frames in stacks if "hsp::" in frames}
    workers = {name for name in readable if name.startswith("poll-")}
    report(threads=len(stacks), readable_workers=len(workers), others=sorted(readable - workers))
    assert readable >= THREAD_NAMES
    assert len(workers) == 1000


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
def test_hsp_runs_and_resolves_a_name_with_no_shared_library(rig, tmp_path, report):
    """The chroot holds the executable, /etc/hosts and an empty /tmp.

    Verifies: NFR-6
    """
    url = rig.fleet(devices(1, Reply())).urls[0]
    address = re.search(r"[\d.]+", url)[0]
    root = tmp_path / "root"
    for directory in ["etc", "tmp"]:
        (root / directory).mkdir(parents=True)
    (root / "etc/hosts").write_text(f"{address} device.test\n")
    shutil.copy(binary(), root / "hsp")

    demo = run("chroot", root, "/hsp", "demo", "--seconds", "3")
    probe = run("chroot", root, "/hsp", "probe", url.replace(address, "device.test"))

    report(demo=f"\n{demo.stdout}", probe=f"\n{probe.stdout}")
    assert demo.returncode == 0
    assert probe.returncode == 0
    assert "device.test" in probe.stdout


def test_check_reload_and_status_take_under_a_second_at_50000_rows(rig, report, tmp_path):
    """10,000 devices of 5 URLs, polled every 10 s. One more row is refused at once.

    Verifies: US-3, FR-11
    """
    fleet, core = rig.fleet(devices(10_000, Reply(size=64), pages=5)), rig.core()
    table = tmp_path / "plant.csv"
    rows = [f"Kühler {n};{url};Line {n % 50}" for n, url in enumerate(fleet.urls)]
    table.write_text("\n".join(["Name;URL;Group", *rows]), encoding="cp1252")
    polling = {"endpoints_file": str(table), "interval_seconds": 10}
    hsp = rig.hsp([], core.port, http_polling=polling)
    hsp.wait_for_samples("delivered", 50_000, seconds=60)

    commands = ["check", "reload", "status --group 'Line 3'"]
    seconds = {line: seconds_taken(lambda line=line: hsp.run(line)) for line in commands}
    table.write_text("\n".join(["Name;URL;Group", *rows, "one more;http://127.0.0.1:1/;"]))
    seconds["too many rows"] = seconds_taken(lambda: hsp.run("check", exit_code=1))
    os.truncate(table, 1 << 30)
    seconds["too large"] = seconds_taken(lambda: hsp.run("check", exit_code=1))

    report(**seconds)
    assert max(seconds.values()) < 1
