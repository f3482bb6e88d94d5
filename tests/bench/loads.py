"""The loads, and the targets that HSP is held to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tests.rig import KIB, MIB
from tests.rig.endpoints import Endpoint, Reply, devices

SHARE_TARGET = 0.999
LATENESS_TARGET_SECONDS = 0.020

# The cheapest body that the peers accept.
USUAL = Reply(size=4 * KIB, metric=True)


@dataclass(frozen=True)
class Load:
    title: str
    endpoints: list[Endpoint]
    pollers: tuple[str, ...] = ("hsp", "vmagent")
    by_name: bool = False
    # The most that HSP may use, as a fraction of what each peer uses.
    cpu_targets: Mapping[str, float] = field(default_factory=dict)
    memory_targets: Mapping[str, float] = field(default_factory=dict)
    has_lateness_target: bool = False

    @property
    def longest_interval(self) -> float:
        return max(endpoint.interval_seconds for endpoint in self.endpoints)


def sized(size: int) -> Reply:
    return replace(USUAL, size=size)


def against_vmagent(title: str, endpoints: list[Endpoint], *, cpu: float, memory: float) -> Load:
    return Load(title, endpoints, cpu_targets={"vmagent": cpu}, memory_targets={"vmagent": memory})


ALL_POLLERS = ("hsp", "vmagent", "collectd", "wrk")

TARGETED = {
    "base": Load(
        "1000 devices, 4 KiB",
        devices(1000, USUAL),
        ALL_POLLERS,
        cpu_targets={"vmagent": 0.4, "collectd": 0.5},
        memory_targets={"vmagent": 0.5},
        has_lateness_target=True,
    ),
    "slow": against_vmagent(
        "1000 devices, 4 KiB after 50 ms",
        devices(1000, replace(USUAL, delay_seconds=0.05)),
        cpu=0.5,
        memory=0.6,
    ),
    "closing": against_vmagent(
        "1000 devices, 4 KiB, closing",
        devices(1000, replace(USUAL, closes=True)),
        cpu=0.4,
        memory=0.6,
    ),
    "100k": against_vmagent(
        "1000 devices, 100 KiB", devices(1000, sized(100 * KIB)), cpu=1.0, memory=0.4
    ),
    "1m": against_vmagent("100 devices, 1 MiB", devices(100, sized(MIB)), cpu=0.5, memory=0.4),
    "10000": against_vmagent(
        "10,000 devices, 4 KiB", devices(10_000, USUAL), cpu=0.33, memory=0.33
    ),
}

# These have no targets. They show whether a gain holds away from the loads that it was tuned on.
UNTUNED = {
    "37": Load("37 devices, 4 KiB", devices(37, USUAL)),
    "3000": Load("3000 devices, 4 KiB", devices(3000, USUAL)),
    "tiny": Load("1000 devices, 16 bytes", devices(1000, sized(16))),
    "sizes": Load(
        "1000 devices, 64 bytes to 256 KiB",
        [Endpoint(device, sized(64 * 4 ** (device % 7))) for device in range(1000)],
    ),
    "intervals": Load(
        "1000 devices, every 1, 2 or 5 s",
        [Endpoint(device, USUAL, (1, 2, 5)[device % 3]) for device in range(1000)],
    ),
    "names": Load("500 ports of localhost, 4 KiB", devices(500, USUAL), by_name=True),
    "urls": Load("250 devices of 4 URLs, 4 KiB", devices(250, USUAL, pages=4)),
}

LOADS = TARGETED | UNTUNED | {"smoke": Load("10 devices, 4 KiB", devices(10, USUAL), ALL_POLLERS)}
