"""A name server that can fall silent, in a network of the test's own."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import pytest

from tests.rig.ports import LOCALHOST

INSIDE = "HSP_IN_OWN_NETWORK"
SET_UP = 'ip link set lo up && mount --bind "$0" /etc/resolv.conf && exec "$@"'
HEADER_BYTES = 12
TYPE_A = b"\0\1"


def ran_in_own_network(request: pytest.FixtureRequest, directory: Path) -> bool:
    """Runs the calling test again in new namespaces, where only loopback exists. False in there."""
    if INSIDE in os.environ:
        return False
    if os.geteuid() != 0:
        pytest.skip("namespaces need root")
    resolv_conf = directory / "resolv.conf"
    resolv_conf.write_text(f"nameserver {LOCALHOST}\n")
    test = [sys.executable, "-m", "pytest", "--quiet", request.node.nodeid]
    with request.getfixturevalue("capfd").disabled():
        subprocess.run(
            ["unshare", "--net", "--mount", "sh", "-c", SET_UP, resolv_conf, *test],
            env=os.environ | {INSIDE: "1"},
            cwd=request.config.rootpath,
            check=True,
        )
    return True


class NameServer:
    """Answers from `addresses`, which a test may change, unless `is_silent`."""

    def __init__(self, addresses: Mapping[str, str]) -> None:
        if INSIDE not in os.environ:
            raise RuntimeError("a name server needs a network of its own")
        self.addresses = dict(addresses)
        self.is_silent = False
        self.ignored = 0
        self._socket = socket.socket(type=socket.SOCK_DGRAM)

    def __enter__(self) -> Self:
        self._socket.bind((LOCALHOST, 53))
        threading.Thread(target=self._serve, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.is_silent = True
        self._socket.close()

    def _serve(self) -> None:
        while True:
            query, client = self._socket.recvfrom(512)
            if self.is_silent:
                self.ignored += 1
            else:
                self._socket.sendto(self._answer(query), client)

    def _answer(self, query: bytes) -> bytes:
        labels, at = [], HEADER_BYTES
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode())
            at += 1 + length
        question = query[HEADER_BYTES : at + 5]
        address = self.addresses.get(".".join(labels))
        records = []
        if address and question[-4:-2] == TYPE_A:
            # The question's name, type A, class IN, no time to live, and four bytes.
            records.append(b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(address))
        flags = b"\x81\x80" if address else b"\x81\x83"  # The second means "no such name".
        counts = bytes([0, 1, 0, len(records), 0, 0, 0, 0])
        return b"".join([query[:2], flags, counts, question, *records])
