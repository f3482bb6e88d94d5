"""One nginx that plays many devices, and logs each reply that it serves."""

import getpass
import grp
import hashlib
import http.client
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from ipaddress import IPv4Address
from pathlib import Path
from typing import NamedTuple

from tests.rig.certificates import Authority
from tests.rig.endpoints import Endpoint, Reply, content
from tests.rig.ports import LOCALHOST, claim_port, listen_on_loopback
from tests.rig.process import Process, allow_all_open_files

FIRST_DEVICE = IPv4Address("127.1.0.1")
# Answers 204 to anything, and is not logged.
DISCARD_PATH = "/discard"

CONFIGURATION = """
load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
daemon off;
user {user} {group};
pid nginx.pid;
events {{ worker_connections {connections}; }}
http {{
    log_format served '$msec $request_time $scheme://$http_host$request_uri $connection'
                      ' $request_id';
    access_log served.log served buffer=256k flush=100ms;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    client_max_body_size 0;
    keepalive_requests 1000000000;
    keepalive_timeout 1h;
    open_file_cache max=100;
    sendfile on;
    tcp_nopush on;
    server {{
        root .;
        location = {discard} {{ access_log off; add_header Worker $pid; return 204; }}
        {lines}
    }}
}}
"""


class Served(NamedTuple):
    """One reply, as nginx logged it."""

    url: str
    started: float
    ended: float
    connection: int
    mark: str


class Fleet(Process):
    """Each device has a loopback address of its own or, `by_name`, a port of `localhost`.

    With a `domain`, the URLs have names in it, which a name server has to take from `addresses`.
    With an `authority`, the devices speak HTTPS.
    """

    def __init__(
        self,
        directory: Path,
        endpoints: Sequence[Endpoint],
        *,
        by_name: bool = False,
        domain: str | None = None,
        authority: Authority | None = None,
    ) -> None:
        super().__init__(directory, ["nginx", "-p", directory, "-c", "nginx.conf", "-e", "stderr"])
        allow_all_open_files()
        device_count = 1 + max(endpoint.device for endpoint in endpoints)
        self._by_name = by_name
        self._domain = domain
        self.authority = authority
        self._ports = [claim_port() for _ in range(device_count if by_name else 1)]
        # The first is always plain HTTP, and nothing listens on the second.
        self._own_port, self._dead_port = claim_port(), claim_port()
        self.addresses = {self._host(n): str(FIRST_DEVICE + n) for n in range(device_count)}
        self._replies = list(dict.fromkeys(endpoint.reply for endpoint in endpoints))
        self._served: list[Served] = []
        self._log_offset = 0
        self.endpoints = {self._url(endpoint): endpoint for endpoint in endpoints}
        self.urls = list(self.endpoints)
        self.living = {url: e for url, e in self.endpoints.items() if not e.reply.is_dead}
        self.discard_url = f"http://{LOCALHOST}:{self._own_port}{DISCARD_PATH}"
        self._write_files(connections=2 * device_count + 2048)

    @property
    def pid(self) -> int:
        """Of the worker, since the master does none of the work."""
        return self._worker

    def start(self) -> None:
        # nginx cannot tie a socket to the loopback interface, but it takes over those named here.
        with ExitStack() as stack:
            ports = [self._own_port, *self._ports]
            sockets = [stack.enter_context(listen_on_loopback(port)).fileno() for port in ports]
            self._spawn(sockets, NGINX="".join(f"{socket};" for socket in sockets))
        self._worker = self.wait_for(self._ask_for_worker, "nginx to answer")

    def served(self) -> list[Served]:
        """Every reply so far. The log is up to 100 ms behind until nginx has stopped."""
        with (self.directory / "served.log").open("rb") as log:
            log.seek(self._log_offset)
            whole_lines, newline, _ = log.read().rpartition(b"\n")
        self._log_offset += len(whole_lines) + len(newline)
        for line in whole_lines.decode().splitlines():
            ended, duration, url, connection, mark = line.split()
            started = float(ended) - float(duration)
            self._served.append(Served(url, started, float(ended), int(connection), mark))
        return self._served

    def body(self, served: Served) -> tuple[str, bytes]:
        """The URL and the SHA-256 of what was served, as `Sample.body` has them."""
        return served.url, hashlib.sha256(self.content(served)).digest()

    def content(self, served: Served) -> bytes:
        reply = self.endpoints[served.url].reply
        return (served.mark.encode() if reply.unique else b"") + content(reply)

    def _host(self, device: int) -> str:
        if self._domain:
            return f"device-{device}.{self._domain}"
        return "localhost" if self._by_name else str(FIRST_DEVICE + device)

    def _url(self, endpoint: Endpoint) -> str:
        scheme = "https" if self.authority else "http"
        port = self._ports[endpoint.device if self._by_name else 0]
        device = (
            f"{self._host(endpoint.device)}:{self._dead_port if endpoint.reply.is_dead else port}"
        )
        return f"{scheme}://{device}/{self._replies.index(endpoint.reply)}/{endpoint.page}"

    def _write_files(self, connections: int) -> None:
        tls = "ssl" if self.authority else ""
        lines = [f"listen {port} {tls} backlog=4096;" for port in self._ports]
        lines.append(f"listen {self._own_port};")
        if self.authority:
            for address in self.addresses.values():
                self.authority.issue(address)
            lines.append(f"ssl_certificate {self.authority.directory}/$server_addr.pem;")
            lines.append(f"ssl_certificate_key {self.authority.device_key};")
            lines.append("ssl_protocols TLSv1.2 TLSv1.3;")
        for number, reply in enumerate(self._replies):
            (self.directory / f"body-{number}").write_bytes(content(reply))
            lines.append(f"location /{number}/ {{ {_directives(reply, f'/body-{number}')} }}")
        (self.directory / "nginx.conf").write_text(
            CONFIGURATION.format(
                # Started by root, the worker would be `nobody`, who cannot read the directory.
                user=getpass.getuser(),
                group=grp.getgrgid(os.getgid()).gr_name,
                connections=connections,
                discard=DISCARD_PATH,
                lines="\n".join(lines),
            )
        )

    def _ask_for_worker(self) -> int | None:
        with closing(http.client.HTTPConnection(LOCALHOST, self._own_port, timeout=10)) as nginx:
            try:
                nginx.request("GET", DISCARD_PATH)
                return int(nginx.getresponse().headers["Worker"])
            except ConnectionError:
                return None


def _directives(reply: Reply, file: str) -> str:
    closing_at_once = "keepalive_timeout 0;" if reply.closes else ""
    delay = f"echo_sleep {reply.delay_seconds};" if reply.delay_seconds else ""
    if reply.unique:
        body = f"echo -n $request_id; echo_location {file};"
    elif delay:
        body = f"echo_exec {file};"
    else:
        body = f"rewrite ^ {file} break;"
    return f"{closing_at_once} {delay} {body}"
