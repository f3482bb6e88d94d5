"""The kinds of HTTP server that run on real devices."""

import hashlib
import sys
from collections import Counter

import pytest

from tests.rig import KIB, MIB
from tests.rig.endpoints import Reply, content
from tests.rig.ports import LOCALHOST, claim_port
from tests.rig.process import Process

SIZES = [0, 1, 4 * KIB, MIB]


def busybox(root, port):
    return ["busybox", "httpd", "-f", "-p", f"{LOCALHOST}:{port}", "-h", root]


def lighttpd(root, port):
    config = root / "lighttpd.conf"
    config.write_text(
        f'server.document-root = "{root}"\nserver.bind = "{LOCALHOST}"\nserver.port = {port}\n'
    )
    return ["lighttpd", "-D", "-f", config]


def python_http_server(root, port):
    return [sys.executable, "-m", "http.server", "--bind", LOCALHOST, "-d", root, str(port)]


@pytest.mark.parametrize("server", [busybox, lighttpd, python_http_server])
def test_files_arrive_intact_and_a_missing_one_is_reported(rig, tmp_path, server):
    """Each file is polled at least twice, so a kept connection is used again.

    Verifies: FR-14, FR-20, FR-23
    """
    port = claim_port()
    digests = {}
    for size in SIZES:
        body = content(Reply(size))
        (tmp_path / f"{size}.bin").write_bytes(body)
        digests[f"http://{LOCALHOST}:{port}/{size}.bin"] = hashlib.sha256(body).digest()
    absent = f"http://{LOCALHOST}:{port}/absent.bin"
    rig.enter_context(Process(tmp_path / "server", server(tmp_path, port), port))
    core = rig.core()
    hsp = rig.hsp([*digests, absent], core.port)

    def each_arrived_twice():
        arrivals = Counter(sample.url for sample in core.samples)
        return all(arrivals[url] >= 2 for url in digests)

    hsp.wait_for(each_arrived_twice, "two samples of each file")
    failed_attempts = hsp.health()["http_error_count"]
    absent_health = hsp.endpoint_health()[absent]

    assert set(core.bodies()) == set(digests.items())
    assert "404" in absent_health["last_error"]
    assert failed_attempts <= absent_health["consecutive_failures"]
