"""`hsp sink` as the Core, where the one in Python is too slow."""

import zlib
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from pathlib import Path

from tests.rig.endpoints import Reply, content
from tests.rig.fleet import Fleet
from tests.rig.hsp import binary
from tests.rig.ports import LOCALHOST, claim_port
from tests.rig.process import Process


class Sink(Process):
    def __init__(self, directory: Path) -> None:
        port = claim_port()
        super().__init__(directory, [binary(), "sink", "--listen", f"{LOCALHOST}:{port}"], port)

    def verified_samples(self, fleet: Fleet) -> set[tuple[str, float]]:
        """The URL and time of each sample. Raises if one differs from what its device serves."""
        samples = set()
        for url, time, size, checksum in self.samples():
            if (size, checksum) != _size_and_checksum(fleet.endpoints[url].reply):
                raise ValueError(f"a body of {url} arrived changed")
            samples.add((url, time))
        return samples

    def samples(self) -> Iterator[tuple[str, float, int, int]]:
        """The URL, time, size and CRC-32 of each."""
        with self.stdout.open() as lines:
            for line in lines:
                timestamp, size, _, _, checksum, url = line.split()
                time = datetime.fromisoformat(timestamp).timestamp()
                yield url, time, int(size), int(checksum, 16)


@cache
def _size_and_checksum(reply: Reply) -> tuple[int, int]:
    return reply.size, zlib.crc32(content(reply))
