"""`hsp sink` as the benchmark's Core."""

import zlib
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
        with self.stdout.open() as lines:
            for line in lines:
                timestamp, size, _, _, checksum, url = line.split()
                if (int(size), int(checksum, 16)) != _size_and_checksum(fleet.endpoints[url].reply):
                    raise ValueError(f"a body arrived changed: {line}")
                samples.add((url, datetime.fromisoformat(timestamp).timestamp()))
        return samples


@cache
def _size_and_checksum(reply: Reply) -> tuple[int, int]:
    return reply.size, zlib.crc32(content(reply))
