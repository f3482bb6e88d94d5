"""The other pollers, each at its default settings."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlsplit

from tests.rig.fleet import Fleet
from tests.rig.ports import LOCALHOST, claim_port
from tests.rig.process import Process

COLLECTD = """
Hostname "bench"
BaseDir "{directory}"
PIDFile "{directory}/collectd.pid"
LoadPlugin curl
<Plugin curl>
{pages}
</Plugin>
"""
COLLECTD_PAGE = """
<Page "{number}">
  URL "{url}"
  Interval {interval}
  <Match>
    Regex "^metric ([0-9]+)"
    DSType "GaugeLast"
    Type "gauge"
  </Match>
</Page>
"""


def vmagent(directory: Path, fleet: Fleet) -> Process:
    port = claim_port()
    options = [
        "-promscrape.config=scrape.json",
        f"-remoteWrite.url={fleet.discard_url}",
        "-remoteWrite.tmpDataPath=queue",
        f"-httpListenAddr={LOCALHOST}:{port}",
    ]
    process = Process(directory, ["vmagent", *options], port)
    targets = defaultdict(list)
    for url, endpoint in fleet.endpoints.items():
        parts = urlsplit(url)
        targets[parts.path, endpoint.interval_seconds].append(parts.netloc)
    tls = {}
    if fleet.authority:
        tls = {"scheme": "https", "tls_config": {"ca_file": str(fleet.authority.certificate)}}
    jobs = [
        {
            "job_name": f"job-{number}",
            "metrics_path": path,
            "scrape_interval": f"{interval}s",
            "static_configs": [{"targets": addresses}],
            **tls,
        }
        for number, ((path, interval), addresses) in enumerate(targets.items())
    ]
    (directory / "scrape.json").write_text(json.dumps({"scrape_configs": jobs}))
    return process


def collectd(directory: Path, fleet: Fleet) -> Process:
    process = Process(directory, ["collectd", "-f", "-C", directory / "collectd.conf"])
    pages = "".join(
        COLLECTD_PAGE.format(number=number, url=url, interval=endpoint.interval_seconds)
        for number, (url, endpoint) in enumerate(fleet.endpoints.items())
    )
    (directory / "collectd.conf").write_text(COLLECTD.format(directory=directory, pages=pages))
    return process


def wrk(directory: Path, fleet: Fleet) -> Process:
    """Keeps no schedule: it asks one device as fast as it can, on as many connections."""
    return Process(directory, ["wrk", "-t1", f"-c{len(fleet.urls)}", "-d1h", fleet.urls[0]])


def floor(directory: Path, fleet: Fleet) -> Process:
    """floor.c. It takes one URL per device, by address, and leaves out the dead devices."""
    process = Process(directory, [directory / "floor", "devices"])
    source = Path(__file__).with_name("floor.c")
    subprocess.run(["cc", "-O2", "-pthread", "-o", directory / "floor", source], check=True)
    with (directory / "devices").open("w") as lines:
        for url, endpoint in fleet.living.items():
            parts, reply = urlsplit(url), endpoint.reply
            interval_ms = round(1000 * endpoint.interval_seconds)
            fields = parts.hostname, parts.port, parts.path, reply.size, interval_ms, +reply.closes
            print(*fields, file=lines)
    return process


PEERS = {"floor": floor, "vmagent": vmagent, "collectd": collectd, "wrk": wrk}
