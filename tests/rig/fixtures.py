"""The pytest fixture that starts the parts of the rig, and stops them after the test."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.rig.core import Core
from tests.rig.definitions import BUILT_IN, Definition
from tests.rig.endpoints import Endpoint, Reply, devices
from tests.rig.fleet import Fleet, Served
from tests.rig.grid import Punctuality, punctuality
from tests.rig.hsp import Hsp, Json, entries
from tests.rig.java_core import JavaCore
from tests.rig.waiting import Window


class Pipeline(NamedTuple):
    fleet: Fleet
    hsp: Hsp
    core: Core | JavaCore

    def finish(self) -> None:
        """Stops HSP, which must lose nothing, and then nginx, which completes its log."""
        assert self.hsp.samples("dropped") == 0
        assert self.hsp.stop() == 0, self.hsp.stderr.read_text()
        self.fleet.stop()

    def finish_exactly_once(self) -> None:
        """Finishes, and fails unless the Core has each body that was served exactly once."""
        self.finish()
        served = Counter(map(self.fleet.body, self.fleet.served()))
        assert served, "nginx served nothing"
        assert Counter(self.core.bodies()) == served

    def missing(self) -> list[Served]:
        """What was served and never accepted. Fails if the Core has a body that was not served."""
        accepted = set(self.core.bodies())
        served = [(self.fleet.body(reply), reply) for reply in self.fleet.served()]
        foreign = len(accepted - {body for body, _ in served})
        assert served, "nginx served nothing"
        assert foreign == 0, f"the Core has {foreign} bodies that nginx did not serve"
        return [reply for body, reply in served if body not in accepted]

    def delivery(
        self, window: Window, endpoints: Mapping[str, Endpoint] | None = None
    ) -> Punctuality:
        """How many of the window's due polls reached the Core."""
        # A resent sample counts once.
        polls = {(sample.url, sample.collected) for sample in self.core.samples}
        return punctuality(polls, endpoints or self.fleet.endpoints, window)


class Rig(ExitStack):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.directory = directory

    def fleet(self, endpoints: Sequence[Endpoint], name: str = "nginx") -> Fleet:
        return self.enter_context(Fleet(self.directory / name, endpoints))

    def core(self, definition: Definition = BUILT_IN) -> Core:
        return self.enter_context(Core(definition))

    def java_core(self, definition: Definition = BUILT_IN, **properties: str | int) -> JavaCore:
        return self.enter_context(JavaCore(self.directory / "java", definition, **properties))

    def hsp(self, endpoints: Sequence[str | Json], core_port: int, **sections: Json) -> Hsp:
        return self.enter_context(Hsp(self.directory / "hsp", endpoints, core_port, **sections))

    def idle_hsp(self, core: Core | JavaCore) -> Hsp:
        """Configured for one device and this Core, and not started."""
        urls = self.fleet(devices(1, Reply())).urls
        return Hsp(self.directory / "hsp", urls, core.port, grpc=core.definition.grpc)

    def pipeline(self, endpoints: Sequence[Endpoint], **sections: Json) -> Pipeline:
        """nginx, HSP and the Python Core, once the first sample has passed through."""
        pipeline = self.pipeline_to(self.core(), endpoints, **sections)
        pipeline.hsp.wait_for_samples("delivered", 1, seconds=90)
        return pipeline

    def pipeline_to(
        self, core: Core | JavaCore, endpoints: Sequence[Endpoint], **sections: Json
    ) -> Pipeline:
        """nginx, and HSP with this Core's definition."""
        fleet = self.fleet(endpoints)
        sections["grpc"] = core.definition.grpc | sections.get("grpc", {})
        return Pipeline(fleet, self.hsp(entries(fleet.endpoints), core.port, **sections), core)


@pytest.fixture
def rig(tmp_path: Path) -> Iterator[Rig]:
    with Rig(tmp_path) as rig:
        yield rig
