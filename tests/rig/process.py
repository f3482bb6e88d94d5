"""A program that the rig starts, watches and stops."""

import os
import resource
import shutil
import signal
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self, TypeVar

from tests.rig.ports import is_listening
from tests.rig.waiting import wait_for

T = TypeVar("T")
Command = Sequence[str | Path]


def find_program(name: str | Path) -> str:
    """Also looks in sbin, where Debian keeps servers and which is not on a user's path."""
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if not found:
        raise FileNotFoundError(f"{name} is not installed")
    return found


def run(*command: str | Path, seconds: float = 60) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end, with stderr merged into stdout."""
    return subprocess.run(
        [find_program(command[0]), *command[1:]],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=seconds,
    )


class Process:
    """Runs in a directory of its own, which keeps its output. Can be started again."""

    def __init__(self, directory: Path, command: Command, port: int | None = None) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.command = command
        self.port = port
        self.stdout = directory / "stdout"
        self.stderr = directory / "stderr"
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        return self._child.pid

    def start(self) -> None:
        """Returns once the program listens on its port, if it has one."""
        self._spawn()
        if self.port:
            self.wait_for(lambda: is_listening(self.port), f"port {self.port} to open")

    def send_signal(self, number: int) -> None:
        self._child.send_signal(number)

    def stop(self, number: int = signal.SIGTERM, seconds: float = 15) -> int:
        """Returns the exit code."""
        self.send_signal(number)
        return self._child.wait(timeout=seconds)

    def close(self) -> None:
        if self._child:
            try:
                self.stop()
            except subprocess.TimeoutExpired:
                self.stop(signal.SIGKILL)

    def wait_for(self, condition: Callable[[], T], what: str, seconds: float = 20) -> T:
        """Gives up at once if the program ends, and shows its last words in any failure."""

        def while_alive() -> T:
            if (code := self._child.poll()) is not None:
                raise ChildProcessError(f"{self.directory.name} ended with {code} before {what}")
            return condition()

        try:
            return wait_for(while_alive, what, seconds)
        except OSError as error:
            error.add_note(self.stderr.read_text(errors="replace")[-2000:])
            raise

    def _spawn(self, sockets: Sequence[int] = (), **environment: str) -> None:
        with self.stdout.open("ab") as stdout, self.stderr.open("ab") as stderr:
            self._child = subprocess.Popen(
                [find_program(self.command[0]), *self.command[1:]],
                cwd=self.directory,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                pass_fds=sockets,
            )


def allow_all_open_files() -> None:
    """nginx and the peers inherit this limit, and need a socket for each device."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
