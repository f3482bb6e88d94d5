"""nginx's `grpc_pass` between HSP and a Python Core."""

import pytest

from tests.rig import KIB, MIB
from tests.rig.definitions import SHAPES
from tests.rig.endpoints import Reply, devices
from tests.rig.proxy import Proxy

LOAD = devices(20, Reply(size=100 * KIB, unique=True))


def through_nginx(rig, core, **changes):
    proxy = rig.enter_context(Proxy(rig.directory / "proxy", core.port, **changes))
    settings = {"server_port": proxy.port, "max_batch_delay_seconds": 0.1}
    return rig.pipeline_to(core, LOAD, grpc=settings)


@pytest.mark.parametrize("name", ["enum-stream", "bool-unary"])
def test_the_manuals_nginx_configuration_carries_everything(rig, name):
    """nginx also sends GOAWAY, here after every third call.

    Verifies: FR-28, FR-29
    """
    pipeline = through_nginx(rig, rig.core(SHAPES[name]), extra="keepalive_requests 3;")
    pipeline.hsp.wait_for(lambda: sum(pipeline.core.request_sizes) > 4 * MIB, "4 MiB")
    pipeline.finish_exactly_once()

    assert "WARN" not in pipeline.hsp.log.read_text()


def test_nginx_at_its_default_limit_cuts_the_stream_and_the_log_names_that_limit(rig):
    """Verifies: FR-30, Norm-3"""
    _, hsp, _ = through_nginx(rig, rig.core(), without="client_max_body_size")

    hsp.wait_for(lambda: "client_max_body_size" in hsp.log.read_text(), "the limit in the log")
