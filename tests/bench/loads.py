"""The loads, and the targets that HSP is held to."""

import random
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
    uses_https: bool = False
    # The most that HSP may use, as a fraction of what each peer uses.
    cpu_targets: Mapping[str, float] = field(default_factory=dict)
    memory_targets: Mapping[str, float] = field(default_factory=dict)
    has_lateness_target: bool = False

    @property
    def longest_interval(self) -> float:
        return max(endpoint.interval_seconds for endpoint in self.endpoints)


def sized(size: int) -> Reply:
    return replace(USUAL, size=size)


def after(seconds: float, reply: Reply = USUAL) -> Reply:
    return replace(reply, delay_seconds=seconds)


def with_targets(
    title: str, endpoints: list[Endpoint], *, floor: float | None = None, cpu: float, memory: float
) -> Load:
    """`cpu` and `memory` are fractions of vmagent's. `floor` is a multiple of the floor's CPU."""
    cpu_targets = {"vmagent": cpu} | ({"floor": floor} if floor else {})
    pollers = ("hsp", *cpu_targets)
    return Load(
        title, endpoints, pollers, cpu_targets=cpu_targets, memory_targets={"vmagent": memory}
    )


def any_large_fleet(title: str, endpoints: list[Endpoint]) -> Load:
    """With the targets for 1000 devices or more, of any latency and with bodies up to 4 KiB."""
    return with_targets(title, endpoints, floor=1.6, cpu=0.4, memory=0.55)


def mixed_fleet() -> list[Endpoint]:
    choose = random.Random(1).choice
    delays, sizes = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8], [256, KIB, 4 * KIB, 32 * KIB]
    living = (
        Reply(choose(sizes), choose(delays), closes=choose([True, False, False]), metric=True)
        for _ in range(950)
    )
    replies = [*living, *[Reply(is_dead=True)] * 50]
    random.Random(2).shuffle(replies)
    return [Endpoint(device, reply) for device, reply in enumerate(replies)]


# `on-stop` is HSP with nothing written ahead.
ALL_POLLERS = ("hsp", "on-stop", "vmagent", "floor", "collectd", "wrk")
CLOSING = replace(USUAL, closes=True)

MAIN = {
    "base": Load(
        "1000 devices, 4 KiB",
        devices(1000, USUAL),
        ALL_POLLERS,
        cpu_targets={"floor": 1.35, "vmagent": 0.2, "collectd": 0.5},
        memory_targets={"vmagent": 0.45},
        has_lateness_target=True,
    ),
    "slow": with_targets(
        "1000 devices, 4 KiB after 50 ms",
        devices(1000, after(0.05)),
        floor=1.5,
        cpu=0.3,
        memory=0.5,
    ),
    "slow-closing": with_targets(
        "1000 devices, 4 KiB after 50 ms, closing",
        devices(1000, after(0.05, CLOSING)),
        floor=1.25,
        cpu=0.33,
        memory=0.6,
    ),
    "mixed": Load(
        "1000 devices: 5 to 800 ms, 256 bytes to 32 KiB, a third closing, 5 % dead",
        mixed_fleet(),
        ("hsp", "vmagent", "floor"),
    ),
    "100k": with_targets(
        "1000 devices, 100 KiB", devices(1000, sized(100 * KIB)), cpu=0.4, memory=0.25
    ),
    "1m": with_targets("100 devices, 1 MiB", devices(100, sized(MIB)), cpu=0.22, memory=0.2),
    "10000": with_targets("10,000 devices, 4 KiB", devices(10_000, USUAL), cpu=0.22, memory=0.3),
    "https": replace(
        with_targets("1000 HTTPS devices, 4 KiB", devices(1000, USUAL), cpu=0.4, memory=0.5),
        uses_https=True,
    ),
}

# These show whether a gain holds away from the loads that it was tuned on.
UNTUNED = {
    "37": Load("37 devices, 4 KiB", devices(37, USUAL)),
    "closing": any_large_fleet("1000 devices, 4 KiB, closing", devices(1000, CLOSING)),
    "3000": any_large_fleet("3000 devices, 4 KiB", devices(3000, USUAL)),
    "brief": any_large_fleet(
        "3000 devices, 512 bytes after 13 ms", devices(3000, after(0.013, sized(512)))
    ),
    "tiny": any_large_fleet("1000 devices, 16 bytes", devices(1000, sized(16))),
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

LOADS = MAIN | UNTUNED | {"smoke": Load("10 devices, 4 KiB", devices(10, USUAL), ALL_POLLERS)}
