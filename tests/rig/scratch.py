"""A throwaway copy of this machine, for installing packages and running systemd. Needs root."""

import os
import signal
import subprocess
from pathlib import Path

from tests.rig.process import Process, find_program, run
from tests.rig.waiting import wait_for

SYSTEMD = ["/lib/systemd/systemd", "--unit=systemd-journald.service"]


def cgroup_mount() -> Path:
    return Path(run("findmnt", "-n", "-t", "cgroup2", "-o", "TARGET").stdout.split()[0])


def own_cgroup() -> Path:
    path = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
    return cgroup_mount() / path


class ScratchRoot(Process):
    def __init__(self, directory: Path, *, with_systemd: bool = False) -> None:
        # systemd gets a branch of the cgroup tree, and sees nothing above it.
        self._cgroup = own_cgroup() / f"hsp-test-{os.getpid()}"
        join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self._cgroup]
        namespaces = ["--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup"]
        script = [Path(__file__).with_name("scratch-root"), directory / "scratch"]
        init = SYSTEMD if with_systemd else [find_program("sleep"), "infinity"]
        unshare = ["unshare", *namespaces, "--fork", "--kill-child", *script, *init]
        super().__init__(directory, [*join, *unshare] if with_systemd else unshare)
        self._with_systemd = with_systemd

    def start(self) -> None:
        (self.directory / "scratch").mkdir()
        if self._with_systemd:
            self._cgroup.mkdir()
        super().start()
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children")
        self._init = self.wait_for(lambda: children.read_text().strip(), "process 1")
        self.wait_for(self.path("/run/scratch-root").exists, "the scratch root")
        if self._with_systemd:
            self.wait_for(lambda: self.succeeds("systemctl is-active systemd-journald"), "systemd")

    def close(self) -> None:
        """The end of process 1 ends every other process inside."""
        if self._child:
            self.stop(signal.SIGKILL)
        if self._cgroup.exists():
            events = self._cgroup / "cgroup.events"
            wait_for(lambda: "populated 0" in events.read_text(), "its processes to end", 20)
            for directory, _, _ in os.walk(self._cgroup, topdown=False):
                Path(directory).rmdir()

    def path(self, inside: str) -> Path:
        return Path(f"/proc/{self._init}/root{inside}")

    def attempt(self, line: str) -> subprocess.CompletedProcess[str]:
        environment = ["env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8"]
        enter = ["nsenter", "--target", self._init, "--all", "--root", "--wd"]
        return run(*enter, *environment, "bash", "-ec", line)

    def succeeds(self, line: str) -> bool:
        return self.attempt(line).returncode == 0

    def shell(self, line: str, exit_code: int = 0) -> str:
        result = self.attempt(line)
        if result.returncode != exit_code:
            raise ChildProcessError(f"`{line}` ended with {result.returncode}:\n{result.stdout}")
        return result.stdout.strip()
