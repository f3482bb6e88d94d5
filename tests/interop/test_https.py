"""HTTPS against OpenSSL, as nginx and lighttpd use it."""

import getpass
import hashlib
from collections import Counter

import pytest

from tests.rig import KIB
from tests.rig.certificates import ELLIPTIC_CURVE, RSA, Authority, fingerprint, openssl
from tests.rig.endpoints import Reply, content
from tests.rig.ports import claim_port
from tests.rig.process import Process

BODY = content(Reply(100 * KIB))
# One server answers at each of these, with the same certificate.
ADDRESS, OTHER_ADDRESS = "127.0.0.1", "127.0.0.2"
OFTEN = {"interval_seconds": 0.1, "rate_limiting": {"enabled": False}}


def nginx(root, ports, certificate, key, version):
    listen = "".join(f"listen {a}:{port} ssl;" for port in ports for a in (ADDRESS, OTHER_ADDRESS))
    (root / "nginx.conf").write_text(f"""
        daemon off; master_process off; user {getpass.getuser()}; pid nginx.pid; events {{}}
        http {{
            client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
            uwsgi_temp_path temp; scgi_temp_path temp;
            log_format tls '$server_port $ssl_protocol $ssl_session_reused $connection';
            access_log access.log tls;
            ssl_certificate {certificate}; ssl_certificate_key {key}; ssl_protocols {version};
            ssl_ciphers DEFAULT:@SECLEVEL=0;
            server {{ {listen} root .; }}
        }}""")
    return ["nginx", "-p", root, "-c", "nginx.conf", "-e", "stderr"]


def lighttpd(root, ports, certificate, key, version):
    sockets = [f"{address}:{port}" for port in ports for address in (ADDRESS, OTHER_ADDRESS)]
    (root / "lighttpd.conf").write_text(f"""
        server.modules = ("mod_openssl")
        server.document-root = "{root}"
        server.bind = "{ADDRESS}"
        server.port = {claim_port()}
        ssl.pemfile = "{certificate}"
        ssl.privkey = "{key}"
        ssl.openssl.ssl-conf-cmd = ("MinProtocol" => "{version}", "MaxProtocol" => "{version}")
        {"".join(f'$SERVER["socket"] == "{s}" {{ ssl.engine = "enable" }} ' for s in sockets)}
        """)
    return ["lighttpd", "-D", "-f", root / "lighttpd.conf"]


def serve(rig, server, count, certificate, key, version):
    """Returns the URLs of `count` devices."""
    root = rig.directory / "server"
    root.mkdir()
    (root / "diag").write_bytes(BODY)
    ports = [claim_port() for _ in range(count)]
    rig.enter_context(Process(root, server(root, ports, certificate, key, version), ports[-1]))
    return [f"https://{ADDRESS}:{port}/diag" for port in ports]


def poll(rig, good, bad):
    """Takes the settings of each URL. Returns the cause for each bad one, once the rest flow."""
    core = rig.core()
    endpoints = [{"url": url, **settings} for url, settings in (good | bad).items()]
    hsp = rig.hsp(endpoints, core.port, http_polling=OFTEN, grpc={"max_batch_delay_seconds": 0.1})

    def each_arrived_three_times():
        arrivals = Counter(sample.url for sample in core.samples)
        return all(arrivals[url] >= 3 for url in good)

    hsp.wait_for(each_arrived_three_times, "three samples of each device")
    hsp.wait_for(lambda: all(hsp.endpoint_health()[url]["last_error"] for url in bad), "failures")
    health = hsp.endpoint_health()
    assert set(core.bodies()) == {(url, hashlib.sha256(BODY).digest()) for url in good}
    assert all(health[url]["state"] == "ok" for url in good)
    return [health[url]["last_error"] for url in bad]


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
@pytest.mark.parametrize(("server", "key_type"), [(nginx, ELLIPTIC_CURVE), (lighttpd, RSA)])
def test_a_ca_file_a_pin_and_no_verification_deliver_and_nothing_else_does(
    rig, tmp_path, server, key_type, version
):
    """The server speaks only that version of TLS.

    Verifies: FR-14, ADR-1
    """
    ca = Authority(tmp_path / "ca", key_type)
    certificate = ca.issue(ADDRESS)
    urls = serve(rig, server, 5, certificate, ca.device_key, version)
    renamed = [url.replace(ADDRESS, OTHER_ADDRESS) for url in urls]
    ca_file = {"tls": {"ca_file": str(ca.certificate)}}
    good = {
        urls[0]: ca_file,
        urls[1]: ca_file | {"keep_alive": False},
        renamed[0]: {"tls": {"sha256": fingerprint(certificate)}},
        renamed[1]: {"tls": {"verify": False}},
    }
    bad = {
        urls[2]: {"tls": {"sha256": fingerprint(ca.certificate)}},
        renamed[2]: ca_file,
        urls[3]: {},
    }

    wrong_pin, wrong_name, no_trust = poll(rig, good, bad)

    assert "does not match tls.sha256" in wrong_pin
    assert "another name" in wrong_name
    assert "tls.ca_file" in no_trust


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
def test_a_kept_connection_has_one_handshake_and_new_ones_resume_the_session(
    rig, tmp_path, version
):
    """The certificate is of X.509 version 1, as old firmware makes them, and is pinned.

    Verifies: FR-19, ADR-1
    """
    key, request, certificate = (tmp_path / name for name in ["key", "request", "v1.pem"])
    openssl("req", "-new", "-nodes", "-subj", "/CN=camera", "-keyout", key, "-out", request)
    openssl("x509", "-req", "-in", request, "-key", key, "-out", certificate)
    kept, closing = serve(rig, nginx, 2, certificate, key, version)
    pin = {"tls": {"sha256": fingerprint(certificate)}}

    poll(rig, {kept: pin, closing: pin | {"keep_alive": False}}, {})

    log = [line.split() for line in (tmp_path / "server/access.log").read_text().splitlines()]
    kept_log, closing_log = ([r for r in log if f":{r[0]}/" in url] for url in (kept, closing))
    assert {protocol for _, protocol, _, _ in log} == {version}
    assert len({connection for *_, connection in kept_log}) == 1
    assert [resumed for _, _, resumed, _ in closing_log[:3]] == [".", "r", "r"]


@pytest.mark.parametrize("version", ["TLSv1", "TLSv1.1"])
def test_a_device_with_only_an_old_tls_is_told_apart(rig, tmp_path, version):
    """HSP cannot poll it.

    Verifies: FR-17
    """
    ca = Authority(tmp_path / "ca", RSA)
    [url] = serve(rig, nginx, 1, ca.issue(ADDRESS), ca.device_key, version)

    [cause] = poll(rig, {}, {url: {"tls": {"verify": False}}})

    assert "only TLS 1.0 or 1.1" in cause
