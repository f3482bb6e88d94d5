"""The Debian package that .ci/release has made, in a throwaway copy of this machine."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.rig import REPOSITORY
from tests.rig.hsp import binary
from tests.rig.process import run
from tests.rig.scratch import ScratchRoot, own_cgroup

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="a scratch root needs root")
SPOOL = "/var/lib/hsp/hsp-spool"
UPGRADE = """
dpkg-deb --raw-extract /tmp/hsp.deb /tmp/next
sed -i 's/^Version: .*/&+next/' /tmp/next/DEBIAN/control
dpkg-deb -Znone --build /tmp/next /tmp/next.deb
dpkg --install /tmp/next.deb
"""


@pytest.fixture(scope="module")
def package():
    version = run(binary(), "--version").stdout.split()[1]
    target = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target"))
    found = list((target / "dist").glob(f"hsp_{version}_*.deb"))
    assert found, "no package: run .ci/release"
    return found[0]


def installed(rig, package, **options):
    root = rig.enter_context(ScratchRoot(rig.directory / "root", **options))
    shutil.copy(package, root.path("/tmp/hsp.deb"))
    root.shell("dpkg --install /tmp/hsp.deb")
    return root


def health(root, options=""):
    return json.loads(root.attempt(f"hsp status --json {options}").stdout)


def wait_for_samples(root, counter):
    root.wait_for(lambda: health(root).get("samples", {}).get(counter), f"samples {counter}")


def test_lintian_finds_no_error(package):
    result = run("lintian", "--allow-root", "--fail-on", "error", package, seconds=180)

    assert result.returncode == 0, result.stdout


@needs_root
def test_a_spool_with_samples_survives_an_upgrade_and_a_purge(rig, package):
    """Verifies: FR-10, US-2"""
    root = installed(rig, package)
    assert root.path("/usr/bin/hsp").read_bytes() == binary().read_bytes()
    assert "Valid: /etc/hsp/hsp.json" in root.shell("runuser -u hsp hsp check")
    assert "--brief" in root.shell(
        "dpkg-deb -x /tmp/hsp.deb /tmp/x; man -l /tmp/x/usr/share/man/*/*"
    )
    completion = "source /usr/share/bash-completion/completions/hsp; COMP_WORDS=(hsp rel)"
    assert root.shell(f"{completion}; COMP_CWORD=1; _hsp hsp rel hsp; echo $COMPREPLY") == "reload"

    start = "setpriv --reuid hsp --regid hsp --clear-groups hsp >/dev/null 2>&1 &"
    sink = root.shell("hsp sink >/dev/null 2>&1 & echo $!")
    root.shell(start)
    wait_for_samples(root, "delivered")
    root.shell(f"kill -KILL {sink}")
    root.wait_for(lambda: health(root)["grpc_connection_status"] != "connected", "the outage")
    wait_for_samples(root, "pending")
    root.shell(f"kill {health(root)['pid']}")
    log = root.path("/var/log/hsp/hsp.log")
    root.wait_for(lambda: "HSP stopped" in log.read_text(), "the stop")
    spool = root.shell(f"sha256sum {SPOOL}/*.spool")

    root.shell("echo '// mine' >>/etc/hsp/hsp.json" + UPGRADE)
    assert "// mine" in root.path("/etc/hsp/hsp.json").read_text()
    assert "keeping /var/lib/hsp" in root.shell("dpkg --purge hsp")
    assert root.shell(f"sha256sum {SPOOL}/*.spool") == spool
    for gone in ["/usr/bin/hsp", "/etc/hsp", "/var/log/hsp"]:
        assert not root.path(gone).exists()

    # Installed again, it delivers them. Then nothing is left to keep.
    root.shell(f"dpkg --install /tmp/hsp.deb; hsp sink >/dev/null 2>&1 & {start}")
    wait_for_samples(root, "restored")
    wait_for_samples(root, "delivered")
    root.shell(f"kill {health(root)['pid']}")
    root.wait_for(lambda: "HSP stopped" in log.read_text(), "the stop")
    root.shell("dpkg --purge hsp")
    assert not root.path("/var/lib/hsp").exists()


@needs_root
def test_systemd_starts_reloads_watches_and_upgrades_both_units(rig, package):
    """Verifies: Arch-5, FR-10"""
    if not os.access(own_cgroup(), os.W_OK):
        pytest.skip("systemd needs a cgroup that it can write to")
    root = installed(rig, package, with_systemd=True)

    def show(key, unit="hsp"):
        return root.shell(f"systemctl show --value --property {key} {unit}")

    assert show("ActiveState") == "inactive"
    root.shell("systemctl enable --now hsp")
    assert health(root)["service_status"] == "starting"
    assert show("WatchdogUSec") == "2min"
    root.shell("systemd-run hsp sink")
    root.wait_for(lambda: show("StatusText").startswith("running"), "the status")

    root.shell("echo Pump,127.0.0.2,,,,no >>/etc/hsp/inventory.csv; systemctl reload hsp")
    assert health(root)["endpoints_paused"] == 1
    root.shell("sed -i s/50051/50052/ /etc/hsp/hsp.json; hsp check")
    root.shell("systemctl reload hsp", exit_code=1)
    root.shell("sed -i s/50052/50051/ /etc/hsp/hsp.json")

    # A spool under /tmp is refused. A private /tmp would take it, and delete it at the stop.
    second = "sed -E 's,:8080,:8081,; s,/var/(lib|log)/hsp,&/b,' /etc/hsp/hsp.json >/etc/hsp/b.json"
    root.shell(f"{second}; sed -i s,/var/lib/hsp/b,/tmp, /etc/hsp/b.json")
    root.shell("systemctl start hsp@b", exit_code=1)
    assert "read-only" in root.path("/var/log/hsp/b/hsp.log").read_text()
    root.shell(f"{second}; systemctl restart hsp@b")

    before = [show("MainPID"), show("MainPID", "hsp@b")]
    root.shell(UPGRADE)
    after = [health(root)["pid"], health(root, "--config /etc/hsp/b.json")["pid"]]
    assert not set(map(int, before)) & set(after)

    override = root.path("/etc/systemd/system/hsp.service.d/test.conf")
    override.parent.mkdir()
    override.write_text("[Service]\nWatchdogSec=2\nRestartSec=0\n")
    root.shell("systemctl daemon-reload; systemctl restart hsp")
    root.wait_for(lambda: health(root)["uptime_seconds"] >= 3, "a run past the watchdog's time")
    assert show("NRestarts") == "0"
    root.shell(f"kill -STOP {show('MainPID')}")
    root.wait_for(lambda: show("NRestarts") == "1" and show("SubState") == "running", "a restart")

    root.shell("dpkg --purge hsp")
    assert not root.succeeds("pgrep --uid hsp")
    assert not root.shell("find /etc/systemd/system -type l -name 'hsp*'")
