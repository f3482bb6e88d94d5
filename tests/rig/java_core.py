"""A Core on Debian's grpc-java, at that library's default limits."""

import struct
import tempfile
from functools import cache
from pathlib import Path

from tests.rig.definitions import BUILT_IN, Definition
from tests.rig.messages import Sample, decode
from tests.rig.ports import claim_port
from tests.rig.process import Process, run

LIBRARIES = [
    *(f"grpc-{part}" for part in ("api", "context", "core", "netty", "stub")),
    *(f"netty-{part}" for part in ("buffer", "codec", "codec-http", "codec-http2", "common")),
    *(f"netty-{part}" for part in ("handler", "resolver", "transport")),
    "guava",
    "jctools-core",
    "perfmark-api",
]
CLASS_PATH = ":".join(f"/usr/share/java/{library}.jar" for library in LIBRARIES)
RECORD_HEAD = struct.Struct(">qi")


@cache
def _compiled() -> tempfile.TemporaryDirectory[str]:
    classes = tempfile.TemporaryDirectory(prefix="hsp-java-")
    result = run(
        "javac", "-cp", CLASS_PATH, "-d", classes.name, Path(__file__).parent / "Core.java"
    )
    if result.returncode != 0:
        raise ChildProcessError(result.stdout)
    return classes


class JavaCore(Process):
    """Core.java lists the `properties`. SIGTERM starts a graceful shutdown with no time limit."""

    def __init__(
        self, directory: Path, definition: Definition = BUILT_IN, **properties: str | int
    ) -> None:
        self.definition = definition
        port = claim_port()
        properties |= {
            "port": port,
            "method": definition.method,
            "shape": definition.shape,
            "acceptance": definition.response(definition.acceptance).hex(),
        }
        options = [f"-D{name}={value}" for name, value in properties.items()]
        quick_start = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        class_path = f"{_compiled().name}:{CLASS_PATH}"
        super().__init__(
            directory, ["java", *quick_start, *options, "-cp", class_path, "Core"], port
        )

    @property
    def connections(self) -> int:
        """Those that spoke HTTP/2."""
        return self.stdout.read_text().count("connection\n")

    @property
    def samples(self) -> list[Sample]:
        """Read it after the last request, since the file may end inside a record before that."""
        samples = []
        with (self.directory / "requests").open("rb") as records:
            while head := records.read(RECORD_HEAD.size):
                milliseconds, length = RECORD_HEAD.unpack(head)
                data = self.definition.data_of(records.read(length))
                samples += [s._replace(arrived=milliseconds / 1000) for s in decode(data)]
        return samples

    def bodies(self) -> list[tuple[str, bytes]]:
        return [sample.body for sample in self.samples]
