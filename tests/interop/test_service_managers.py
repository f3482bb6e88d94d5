"""The service files in docs/, under the programs that they are written for."""

import getpass
import os
import re
import signal

from tests.rig import REPOSITORY
from tests.rig.endpoints import UNIQUE, devices
from tests.rig.hsp import Hsp, binary
from tests.rig.ports import is_listening
from tests.rig.process import Process, run

SUPERVISORD = """
[supervisord]
nodaemon=true
logfile=%(here)s/supervisord.log
pidfile=%(here)s/supervisord.pid
childlogdir=%(here)s
[unix_http_server]
file=%(here)s/socket
[supervisorctl]
serverurl=unix://%(here)s/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
"""


def installed(name, directory):
    """A shipped file, for an installation that lies wholly in one directory."""
    text = (REPOSITORY / "docs" / name).read_text()
    text = re.sub(r"/var/(lib|log)/hsp\b|/opt/hsp(?=/hsp.json)", str(directory), text)
    text = re.sub(r"(?m)^user *= *hsp$", f"user={getpass.getuser()}", text)
    return text.replace("/opt/hsp/hsp", str(binary()))


def test_supervisord_starts_reloads_restarts_and_stops_hsp(rig, tmp_path):
    """The shipped program section, under Debian's supervisord.

    Verifies: Arch-5, FR-10, US-2
    """
    fleet, core = rig.fleet(devices(2, UNIQUE)), rig.core()
    first, second = fleet.urls
    hsp = Hsp(tmp_path / "hsp", [first], core.port)
    config = tmp_path / "supervisord.conf"
    config.write_text(SUPERVISORD + installed("hsp.supervisord.conf", hsp.directory))
    supervisord = rig.enter_context(
        Process(tmp_path / "supervisord", ["supervisord", "-c", config])
    )

    def control(*words):
        return run("supervisorctl", "-c", config, *words).stdout

    def wait_for_sample(url):
        seen = len(core.samples)
        supervisord.wait_for(lambda: any(s.url == url for s in core.samples[seen:]), url)

    def running_pid():
        supervisord.wait_for(lambda: "RUNNING" in control("status", "hsp"), "hsp to run")
        return int(control("pid", "hsp"))

    wait_for_sample(first)
    pid = running_pid()

    hsp.configure(http_polling={"endpoints": [first, second]})
    assert "signalled" in control("signal", "HUP", "hsp")
    wait_for_sample(second)
    assert (running_pid(), core.streams) == (pid, 1)

    os.kill(pid, signal.SIGKILL)
    supervisord.wait_for(lambda: core.streams == 2, "the restarted HSP's stream")
    wait_for_sample(first)
    assert running_pid() != pid

    assert "stopped" in control("stop", "hsp")
    assert "stopped: hsp (exit status 0)" in (tmp_path / "supervisord.log").read_text()
    assert not is_listening(hsp.port)


def test_systemd_accepts_the_unit_without_a_warning(tmp_path):
    """systemd-analyze exits with 0 after an unknown key, so its output is checked too.

    Verifies: Arch-5
    """
    unit = tmp_path / "hsp.service"
    unit.write_text(installed(unit.name, tmp_path))

    result = run("systemd-analyze", "verify", "--man=no", unit)

    assert result.returncode == 0, result.stdout
    assert unit.name not in result.stdout
