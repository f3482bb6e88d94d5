"""Loopback ports that stay ours while their server is down."""

import random
import socket

LOCALHOST = "127.0.0.1"
# Below the range from which the kernel gives ports to outgoing connections.
PORTS = range(10_000, 30_000)

_claims: list[socket.socket] = []


def claim_port() -> int:
    """A free port that no other rig takes while this process lives."""
    for port in random.sample(PORTS, 100):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0hsp-rig-port-{port}")
            listen_on_loopback(port).close()
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port
    raise OSError(f"found no free port in {PORTS}")


def listen_on_loopback(port: int) -> socket.socket:
    """One socket that answers at every address of 127.0.0.0/8, and on no other interface."""
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        listener.bind(("", port))
        listener.listen(socket.SOMAXCONN)
        return listener.dup()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOCALHOST, port)) == 0
