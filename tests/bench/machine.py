"""The programs that the benchmark needs, and what it says about the machine."""

import os
import platform
import subprocess
from collections.abc import Collection

from tests.rig import MIB, REPOSITORY
from tests.rig.hsp import binary
from tests.rig.process import run
from tests.rig.readings import proc_number, proc_text

# The first package of each program gives its version.
PACKAGES = {
    "floor": ["gcc"],
    "nginx": ["nginx", "libnginx-mod-http-echo", "openssl"],
    "vmagent": ["victoria-metrics"],
    "collectd": ["collectd-core", "libcurl3-gnutls"],
    "wrk": ["wrk"],
}


def install(programs: Collection[str]) -> None:
    packages = [package for program in programs for package in PACKAGES[program]]
    subprocess.run([REPOSITORY / ".ci/setup", *packages], check=True)


def describe(programs: Collection[str]) -> str:
    processor = proc_text("cpuinfo", "model name") or platform.machine()
    memory_gib = proc_number("meminfo", "MemTotal") / MIB
    versions = [run(binary(), "--version").stdout.strip()]
    versions += (f"{PACKAGES[p][0]} {_version(PACKAGES[p][0])}" for p in programs)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory_gib:.0f} GiB,"
        f" Linux {platform.release()}\n{', '.join(versions)}"
    )


def _version(package: str) -> str:
    return run("dpkg-query", "--show", "--showformat=${Version}", package).stdout
