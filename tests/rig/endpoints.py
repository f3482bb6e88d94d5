"""What a fleet is to serve."""

import random
from dataclasses import dataclass
from functools import cache

from tests.rig import KIB

MARK_BYTES = 32


@dataclass(frozen=True)
class Reply:
    size: int = 4 * KIB
    delay_seconds: float = 0
    # Begins each body with a mark of its own, which makes the reply chunked.
    unique: bool = False
    closes: bool = False
    # A Prometheus metric, padded with a comment, in place of random bytes.
    metric: bool = False
    # Refuses every connection.
    is_dead: bool = False


@dataclass(frozen=True)
class Endpoint:
    device: int
    reply: Reply
    interval_seconds: float = 1
    # Tells the endpoints of one device apart.
    page: int = 0


UNIQUE = Reply(unique=True)
HANGING = Reply(delay_seconds=3600)


def devices(
    count: int, reply: Reply, *, first: int = 0, interval_seconds: float = 1, pages: int = 1
) -> list[Endpoint]:
    return [
        Endpoint(device, reply, interval_seconds, page)
        for device in range(first, first + count)
        for page in range(pages)
    ]


@cache
def content(reply: Reply) -> bytes:
    """The body, without the mark of a unique reply."""
    size = reply.size - MARK_BYTES if reply.unique else reply.size
    if reply.metric:
        return b"metric 1\n#".ljust(size - 1, b"x") + b"\n"
    return random.Random(size).randbytes(size)
