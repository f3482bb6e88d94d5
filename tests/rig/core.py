"""A Core in Python's grpcio, at that library's default limits, which fails on demand."""

import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from types import SimpleNamespace
from typing import Self

import grpc
from google.protobuf.message import Message

from tests.rig.messages import Sample, decode, stubs
from tests.rig.ports import LOCALHOST, claim_port


class Fault(Enum):
    """What the Core does with one request. It accepts nothing more on that stream."""

    ABORT = auto()
    ACCEPT_THEN_ABORT = auto()
    END_STREAM = auto()
    NEVER_ACKNOWLEDGE = auto()
    REFUSE = auto()


class Core:
    """Keeps what it has accepted across its restarts."""

    def __init__(self) -> None:
        self.port = claim_port()
        self.samples: list[Sample] = []
        self.request_sizes: list[int] = []
        self.receiver_ids: set[int] = set()
        self.malformed: list[ValueError] = []
        self.streams = 0
        self.next_fault: Fault | None = None
        self.samples_per_second = float("inf")
        # While this is clear, the Core reads no further request.
        self.reading = threading.Event()
        self._server: grpc.Server | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        if self.malformed:
            raise self.malformed[0]

    def start(self, options: Mapping[str, int] | None = None, *, has_method: bool = True) -> None:
        self._handlers = ThreadPoolExecutor(max_workers=16)
        self._server = grpc.server(self._handlers, options=list((options or {}).items()))
        if has_method:
            servicer = SimpleNamespace(Transfer=self._transfer)
            stubs().add_TransferServiceServicer_to_server(servicer, self._server)
        self._server.add_insecure_port(f"{LOCALHOST}:{self.port}")
        self.reading.set()
        self._server.start()

    def stop(self, grace_seconds: float | None = None) -> None:
        """With a grace period, sends GOAWAY and serves the open stream for that long."""
        self._server.stop(grace_seconds).wait()
        self.reading.set()
        self._handlers.shutdown()

    def bodies(self) -> list[tuple[str, bytes]]:
        return [sample.body for sample in self.samples]

    def _transfer(
        self, requests: Iterator[Message], context: grpc.ServicerContext
    ) -> Iterator[Message]:
        response = stubs().collector__pb2.TransferResponse
        self.streams += 1
        for request in requests:
            fault, self.next_fault = self.next_fault, None
            if fault in (None, Fault.ACCEPT_THEN_ABORT):
                self._accept(request)
            match fault:
                case None:
                    yield response(response_code=0)
                case Fault.ABORT | Fault.ACCEPT_THEN_ABORT:
                    context.abort(grpc.StatusCode.INTERNAL, "a scripted fault")
                case Fault.END_STREAM:
                    return
                case Fault.NEVER_ACKNOWLEDGE:
                    for _ in requests:
                        pass
                case Fault.REFUSE:
                    yield response(response_code=1)
                    yield from (response(response_code=1) for _ in requests)
            self.reading.wait()

    def _accept(self, request: Message) -> None:
        try:
            samples = decode(request.data)
        except ValueError as error:
            self.malformed.append(error)
            raise
        time.sleep(len(samples) / self.samples_per_second)
        self.receiver_ids.add(request.receiver_id)
        self.request_sizes.append(request.ByteSize())
        self.samples += samples
