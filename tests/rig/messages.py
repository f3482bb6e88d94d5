"""Reads a request's data as a Core would, from the documented message."""

import base64
import hashlib
import json
import re
import time
from datetime import datetime
from typing import Any, NamedTuple

KEYS = {"plugin_name", "timestamp", "source_endpoint", "data_size", "payload"}
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")


class Sample(NamedTuple):
    url: str
    digest: bytes
    size: int
    collected: float
    arrived: float

    @property
    def body(self) -> tuple[str, bytes]:
        return self.url, self.digest


def decode(data: bytes) -> list[Sample]:
    """Raises ValueError for anything but a JSON array of one or more correct messages."""
    arrived = time.time()
    messages = json.loads(data.decode())
    if not isinstance(messages, list) or not messages:
        raise ValueError(f"not an array of messages: {data[:100]!r}")
    return [_sample(message, arrived) for message in messages]


def _sample(message: dict[str, Any], arrived: float) -> Sample:
    if set(message) != KEYS:
        raise ValueError(f"a message has the keys {list(message)}")
    body = base64.b64decode(message.pop("payload"), validate=True)
    if (
        message["plugin_name"] != "HTTP sender plugin"
        or message["data_size"] != len(body)
        or not TIMESTAMP.fullmatch(message["timestamp"])
    ):
        raise ValueError(f"a wrong message for a body of {len(body)} bytes: {message}")
    collected = datetime.fromisoformat(message["timestamp"]).timestamp()
    digest = hashlib.sha256(body).digest()
    return Sample(message["source_endpoint"], digest, len(body), collected, arrived)
