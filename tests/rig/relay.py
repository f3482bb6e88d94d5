"""A TCP relay in front of the Core, for faults of the network."""

import socket
import threading
import time
from contextlib import suppress
from typing import Self

from tests.rig import KIB
from tests.rig.ports import LOCALHOST, claim_port, listen_on_loopback


class Link:
    """One connection through the relay."""

    def __init__(
        self, client: socket.socket, server: socket.socket, bytes_per_second: float
    ) -> None:
        self.silent = False
        self._bytes_per_second = bytes_per_second
        self._ends = (client, server)
        for ends in (self._ends, self._ends[::-1]):
            threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def cut(self) -> None:
        for end in self._ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _forward(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while (data := source.recv(64 * KIB)) and not self.silent:
                time.sleep(len(data) / self._bytes_per_second)
                target.sendall(data)
        if not self.silent:
            self.cut()


class Relay:
    """A fault hits the connections that are open. Later ones are sound."""

    def __init__(self, target_port: int, bytes_per_second: float = float("inf")) -> None:
        self._bytes_per_second = bytes_per_second
        self.port = claim_port()
        self.links: list[Link] = []
        self._target_port = target_port
        self._listener = listen_on_loopback(self.port)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self) -> Self:
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        self.cut()

    def cut(self) -> None:
        for link in self.links:
            link.cut()

    def go_silent(self) -> None:
        """Forwards nothing more, and closes nothing."""
        for link in self.links:
            link.silent = True

    def _accept(self) -> None:
        with suppress(OSError):  # Raised when the listener is shut down.
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection((LOCALHOST, self._target_port))
                except ConnectionError:
                    client.close()
                else:
                    self.links.append(Link(client, server, self._bytes_per_second))
