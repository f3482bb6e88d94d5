"""An operator's first hour with a list of 1000 devices."""

from tests.rig.endpoints import Reply, devices
from tests.rig.hsp import Hsp
from tests.rig.ports import LOCALHOST, claim_port


def test_a_list_is_checked_probed_started_and_extended(rig, report, tmp_path):
    """The list has three mistakes and 20 dead devices. 100 more join by a reload.

    Verifies: FR-11, FR-13, FR-20, US-3
    """
    fleet, core = rig.fleet(devices(1080, Reply())), rig.core()
    dead = [f"http://{LOCALHOST}:{claim_port()}/" for _ in range(20)]
    urls = fleet.urls[:980] + dead
    mistakes = [f"ftp://{LOCALHOST}/", f"http://{LOCALHOST}:99999/", "http://127.0.0.010/"]
    listing = tmp_path / "devices.txt"
    hsp = Hsp(tmp_path / "hsp", [], core.port, http_polling={"endpoints_file": str(listing)})

    listing.write_text("\n".join(urls + mistakes))
    check = hsp.run("check", exit_code=1)
    listing.write_text("\n".join(urls))
    hsp.run("check")
    probe = hsp.run("probe", exit_code=1)
    probe_streams = core.streams
    rig.enter_context(hsp).wait_for_health(
        endpoints_succeeded_last_30s=980, endpoints_failed_last_30s=20
    )
    status = hsp.run("status")
    listing.write_text("\n".join(fleet.urls + dead))
    hsp.reload()
    hsp.wait_for_health(endpoints_succeeded_last_30s=1080)

    report(check=f"\n{check}", probe=f"\n{probe}", status=f"\n{status}")
    assert all(mistake in check for mistake in mistakes)
    for output in [probe, status]:
        assert "refused" in output
        assert all(url in output for url in dead)
    assert core.streams == probe_streams + 1
