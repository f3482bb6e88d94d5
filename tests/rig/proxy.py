"""nginx's `grpc_pass` in front of a Core, configured as the manual says."""

import getpass
import grp
import os
from pathlib import Path

from tests.rig import REPOSITORY
from tests.rig.ports import LOCALHOST, claim_port
from tests.rig.process import Process

CONFIGURATION = """
daemon off;
user {user} {group};
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    {extra}
    {server}
}}
"""


class Proxy(Process):
    """Leaves out the manual's lines that have the word `without`, and adds the line `extra`."""

    def __init__(self, directory: Path, core_port: int, without: str = "", extra: str = "") -> None:
        command = ["nginx", "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
        super().__init__(directory, command, claim_port())
        manual = (REPOSITORY / "docs/core.md").read_text()
        lines = manual.split("```nginx\n")[1].split("```")[0].splitlines()
        server = "\n".join(line for line in lines if without not in line.split())
        server = server.replace("50051", f"{LOCALHOST}:{self.port}").replace(
            "50052", f"{core_port}"
        )
        user, group = getpass.getuser(), grp.getgrgid(os.getgid()).gr_name
        text = CONFIGURATION.format(user=user, group=group, extra=extra, server=server)
        (directory / "nginx.conf").write_text(text)
