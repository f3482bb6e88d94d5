"""The HSP executable as a service, with its configuration, health and log."""

import http.client
import json
import os
import platform
import shlex
import signal
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from tests.rig import REPOSITORY
from tests.rig.endpoints import Endpoint
from tests.rig.ports import LOCALHOST, claim_port
from tests.rig.process import Process, run

Json = dict[str, Any]


def binary() -> Path:
    built = REPOSITORY / f"target/{platform.machine()}-unknown-linux-gnu/release/hsp"
    path = Path(os.environ.get("HSP_BINARY", built)).absolute()
    if not path.is_file():
        raise FileNotFoundError(f"no {path}: run `cargo build --release`, or set HSP_BINARY")
    return path


def entries(endpoints: Mapping[str, Endpoint]) -> list[str | Json]:
    """The `endpoints` setting that polls these."""
    return [
        url if e.interval_seconds == 1 else {"url": url, "interval_seconds": e.interval_seconds}
        for url, e in endpoints.items()
    ]


class Hsp(Process):
    """Every setting keeps its default, apart from addresses, directories and `sections`."""

    def __init__(
        self, directory: Path, endpoints: Sequence[str | Json], core_port: int, **sections: Json
    ) -> None:
        self.config = directory / "hsp.json"
        self.spool = directory / "spool"
        self.log = directory / "hsp.log"
        # The soft limit that a login shell or a service manager would give it.
        command = ["prlimit", "--nofile=1024:", binary(), "--config", self.config]
        super().__init__(directory, command, port=claim_port())
        self._settings: Json = {
            "grpc": {"server_port": core_port},
            "http_polling": {"endpoints": endpoints},
            "spool": {"directory": str(self.spool)},
            "health": {"address": f"{LOCALHOST}:{self.port}"},
            "logging": {"directory": str(directory)},
        }
        self.configure(**sections)

    def configure(self, **sections: Json) -> None:
        """Changes the file, which HSP reads at its next start or reload."""
        for name, values in sections.items():
            self._settings.setdefault(name, {}).update(values)
        self.config.write_text(json.dumps(self._settings))

    def reload(self) -> None:
        """Returns once the log tells what the reload added."""
        offset = self.log.stat().st_size
        self.send_signal(signal.SIGHUP)
        self.wait_for(lambda: b"added" in self.log.read_bytes()[offset:], "the reload")

    def run(self, subcommand: str, exit_code: int = 0) -> str:
        result = run(binary(), *shlex.split(subcommand), "--config", self.config)
        if result.returncode != exit_code:
            raise ChildProcessError(
                f"hsp {subcommand} ended with {result.returncode}:\n{result.stdout}"
            )
        return result.stdout

    def get(self, path: str) -> bytes:
        with closing(http.client.HTTPConnection(LOCALHOST, self.port, timeout=20)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read()

    def health(self) -> Json:
        return json.loads(self.get("/health"))

    def endpoint_health(self) -> dict[str, Json]:
        return {entry["url"]: entry for entry in json.loads(self.get("/health/endpoints"))}

    def samples(self, counter: str) -> int:
        return self.health()["samples"][counter]

    def wait_for_health(self, seconds: float = 20, **expected: object) -> None:
        self.wait_for(lambda: expected.items() <= self.health().items(), f"{expected}", seconds)

    def wait_for_samples(self, counter: str, count: int, seconds: float = 20) -> None:
        self.wait_for(lambda: self.samples(counter) >= count, f"{count} samples {counter}", seconds)

    def wait_for_backlog(self, seconds: float = 60) -> None:
        """Returns once everything that is pending now has been delivered."""
        health = self.health()
        flowing = health["samples"]["pending"] - health["spool"]["set_aside"]
        self.wait_for_samples("delivered", health["samples"]["delivered"] + flowing, seconds)
