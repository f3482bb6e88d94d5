"""Definitions of a Core that differ as much as possible, each compiled by Google's protoc."""

import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import grpc_tools
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message
from grpc_tools import protoc

from tests.rig import REPOSITORY

Json = dict[str, Any]

PROTOS = Path(__file__).parent / "protos"
WELL_KNOWN_TYPES = Path(grpc_tools.__file__).parent / "_proto"
REASON = "Halle 3 ist überfüllt"


@dataclass
class Definition:
    file: Path
    method: str
    data_field: str
    # In protobuf's JSON form: the rest of each request, and the two responses.
    constants: Json
    acceptance: Json
    # None if the Core can refuse only with an error status.
    refusal: Json | None
    # What HSP needs besides the file.
    settings: Json = field(default_factory=dict)

    @property
    def grpc(self) -> Json:
        """HSP's `grpc` section."""
        return self.settings | ({} if self is BUILT_IN else {"proto_file": str(self.file)})

    @cached_property
    def descriptor(self) -> MethodDescriptor:
        with tempfile.NamedTemporaryFile() as output:
            includes = [f"-I{path}" for path in (PROTOS, self.file.parent, WELL_KNOWN_TYPES)]
            options = ["--include_imports", f"--descriptor_set_out={output.name}"]
            if protoc.main(["protoc", *includes, *options, str(self.file)]):
                raise RuntimeError(f"protoc refused {self.file}")
            files = FileDescriptorSet.FromString(Path(output.name).read_bytes()).file
        pool = DescriptorPool()
        for file in files:
            pool.Add(file)
        return pool.FindMethodByName(self.method.replace("/", "."))

    @property
    def shape(self) -> str:
        """As grpc-java names it."""
        if self.descriptor.server_streaming:
            return "BIDI_STREAMING"
        return "CLIENT_STREAMING" if self.descriptor.client_streaming else "UNARY"

    def data_of(self, encoded: bytes) -> bytes:
        """Raises ValueError unless the request has the data and the constants, and no more."""
        request = message_factory.GetMessageClass(self.descriptor.input_type).FromString(encoded)
        data = getattr(request, self.data_field)
        request.ClearField(self.data_field)
        if request != json_format.ParseDict(self.constants, type(request)()):
            raise ValueError(f"a request has these other fields: {request}")
        return data.encode() if isinstance(data, str) else data

    def response(self, fields: Json) -> bytes:
        response: Message = message_factory.GetMessageClass(self.descriptor.output_type)()
        return json_format.ParseDict(fields, response).SerializeToString()


BUILT_IN = Definition(
    REPOSITORY / "proto/collector.proto",
    "collector.v1.TransferService/Transfer",
    "data",
    constants={"receiver_id": 99},
    acceptance={"response_code": 0},
    refusal={"response_code": 1},
)
_RECORD = {
    "origin": {"site": "Süd", "lines": [3, -4]},
    "retention": "86400.5s",
    "labels": {"tier": "hot"},
}
DEFINITIONS = {
    "enum-stream": Definition(
        PROTOS / "enum_stream.proto",
        "works.uplink.Uplink/Send",
        "samples",
        constants={"hall": "hall-3"},
        acceptance={"result": "STORED"},
        refusal={"result": "INVALID", "reason": REASON},
        settings={"fields": {"hall": "hall-3"}, "accepted_codes": ["STORED"]},
    ),
    "bool-unary": Definition(
        PROTOS / "bool_unary.proto",
        "Archive/Put",
        "blob",
        constants={"receiver_id": "99", "priority": -1},
        acceptance={"ok": True},
        refusal={"ok": False, "reason": REASON},
        settings={"fields": {"priority": -1}, "accepted_codes": [True]},
    ),
    "string-upload": Definition(
        PROTOS / "string_upload.proto",
        "historian.v2.Historian/Upload",
        "json",
        constants={"receiver_id": 2**63},
        acceptance={"parts": 1, "status": -200},
        refusal={"status": 0, "reason": REASON},
        settings={
            "method": "/historian.v2.Historian/Upload",
            "data_field": "json",
            "receiver_id": 2**63,
            "code_field": "status",
            "accepted_codes": [200, -200],
        },
    ),
    "empty-unary": Definition(
        PROTOS / "plant/ingest/empty_unary.proto",
        "plant.ingest.Ingest/Store",
        "body",
        constants=_RECORD,
        acceptance={},
        refusal=None,
        settings={"fields": _RECORD},
    ),
    "text-code": Definition(
        PROTOS / "text_code.proto",
        "bus.Bus/Publish",
        "payload",
        constants={"encoding": "JSON", "signature": "AP8="},
        acceptance={"state": {"name": "ack"}},
        refusal={"reason": REASON},
        settings={
            "data_field": "payload",
            "fields": {"encoding": "JSON", "signature": "AP8="},
            "code_field": "state.name",
            "accepted_codes": ["ack"],
        },
    ),
    "empty-upload": Definition(
        PROTOS / "empty_upload.proto",
        "drop.Box/Fill",
        "content",
        constants={"receiverId": 0},
        acceptance={},
        refusal=None,
        settings={"receiver_id": 0},
    ),
}
# One of each.
SHAPES = {name: DEFINITIONS[name] for name in ("enum-stream", "bool-unary", "string-upload")}
