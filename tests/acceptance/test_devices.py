"""Large fleets of difficult devices: HTTPS, named, slow and hung."""

import hashlib
from collections import Counter
from dataclasses import replace

from tests.rig.certificates import Authority
from tests.rig.endpoints import HANGING, UNIQUE, Reply, content, devices
from tests.rig.fixtures import Pipeline
from tests.rig.fleet import Fleet
from tests.rig.hsp import entries
from tests.rig.names import NameServer, ran_in_own_network
from tests.rig.ports import claim_port
from tests.rig.process import Process, run
from tests.rig.waiting import observe


def start(rig, fleet, **polling):
    core = rig.core()
    hsp = rig.hsp(entries(rig.enter_context(fleet).endpoints), core.port, http_polling=polling)
    hsp.wait_for_samples("delivered", 1, seconds=90)
    return Pipeline(fleet, hsp, core)


def test_1000_https_devices_are_polled_every_second_with_one_handshake_each(rig, report, tmp_path):
    """Each has a certificate of its own, which HSP verifies.

    Verifies: NFR-1, FR-19, ADR-1
    """
    ca = Authority(tmp_path / "ca")
    fleet = Fleet(tmp_path / "nginx", devices(1000, UNIQUE), authority=ca)
    pipeline = start(rig, fleet, tls={"ca_file": str(ca.certificate)})
    # One nginx needs seconds for the handshakes that 1000 devices would do side by side.
    pipeline.hsp.wait_for_health(endpoints_succeeded_last_30s=1000)
    observe(1)
    window = observe(30)
    observe(1)
    pipeline.finish()

    delivery = pipeline.delivery(window)
    connections = {reply.connection for reply in fleet.served()}
    report(**delivery._asdict(), handshakes=len(connections))
    assert delivery.missed == 0
    assert pipeline.missing() == []
    assert len(connections) == 1000


def test_5000_hanging_devices_cost_5000_slow_ones_no_tick(rig, report):
    """The slow ones answer after 600 ms. The hanging ones time out and are retried.

    Verifies: FR-15, FR-20, NFR-1
    """
    slow = Reply(size=256, delay_seconds=0.6)
    pipeline = rig.pipeline(devices(5000, HANGING) + devices(5000, slow, first=5000))
    observe(2)
    window = observe(45)
    observe(2)
    failed = pipeline.hsp.health()["endpoints_failed_last_30s"]
    pipeline.finish()

    healthy = {url: e for url, e in pipeline.fleet.endpoints.items() if e.reply == slow}
    delivery = pipeline.delivery(window, healthy)
    report(**delivery._asdict(), timed_out=failed)
    assert delivery.missed == 0
    assert failed == 5000


def test_named_devices_miss_no_poll_while_the_name_server_is_silent(rig, report, request, tmp_path):
    """For 10 minutes. Half of them close every connection. Afterwards a removed name is noticed.

    Verifies: FR-14, FR-20, Norm-3
    """
    if ran_in_own_network(request, tmp_path):
        return
    endpoints = devices(50, UNIQUE) + devices(50, replace(UNIQUE, closes=True), first=50)
    fleet = Fleet(tmp_path / "nginx", endpoints, domain="plant.test")
    names = rig.enter_context(NameServer(fleet.addresses))
    _, hsp, _ = pipeline = start(rig, fleet)
    hsp.wait_for_health(endpoints_succeeded_last_30s=100)

    names.is_silent = True
    window = observe(600)
    observe(1)
    failed_attempts = hsp.health()["http_error_count"]
    del names.addresses["device-99.plant.test"]
    names.is_silent = False
    hsp.wait_for(lambda: hsp.health()["http_error_count"], "the removed name to fail", seconds=150)
    causes = Counter(entry["last_error"] for entry in hsp.endpoint_health().values())
    pipeline.finish()

    delivery = pipeline.delivery(window)
    report(**delivery._asdict(), unanswered_queries=names.ignored, causes_afterwards=causes)
    assert (delivery.missed, failed_attempts) == (0, 0)
    assert names.ignored >= 100
    assert causes == {None: 99, "the host name does not resolve (name or service not known)": 1}


def test_a_link_local_address_is_polled_through_its_zone(rig, request, tmp_path):
    """By the interface's name or number.

    Verifies: FR-14
    """
    if ran_in_own_network(request, tmp_path):
        return
    assert run("ip", "address", "add", "fe80::7/64", "dev", "lo", "nodad").returncode == 0
    port, body = claim_port(), content(Reply())
    (tmp_path / "diag").write_bytes(body)
    server = ["busybox", "httpd", "-f", "-p", f"[::]:{port}", "-h", tmp_path]
    rig.enter_context(Process(tmp_path / "server", server, port))
    zones = ["%25lo", "%1", "%25eth9", ""]
    by_name, by_number, unknown, none = urls = [f"http://[fe80::7{z}]:{port}/diag" for z in zones]
    core = rig.core()
    hsp = rig.hsp(urls, core.port)

    hsp.wait_for_samples("delivered", 4)

    digest, health = hashlib.sha256(body).digest(), hsp.endpoint_health()
    assert set(core.bodies()) == {(by_name, digest), (by_number, digest)}
    assert "no network interface" in health[unknown]["last_error"]
    assert "needs its interface" in health[none]["last_error"]
