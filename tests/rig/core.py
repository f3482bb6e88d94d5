"""A Core in Python's grpcio, at that library's default limits, which fails on demand."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from typing import Self

import grpc

from tests.rig.definitions import BUILT_IN, REASON, Definition
from tests.rig.messages import Sample, decode
from tests.rig.ports import LOCALHOST, claim_port


class Fault(Enum):
    """What the Core does with one request."""

    ABORT = auto()
    ACCEPT_THEN_ABORT = auto()
    END_STREAM = auto()
    NEVER_ACKNOWLEDGE = auto()
    REFUSE = auto()


class Core:
    """Keeps what it has accepted across its restarts. A wrong request fails the test."""

    def __init__(self, definition: Definition = BUILT_IN) -> None:
        self.definition = definition
        self.port = claim_port()
        self.samples: list[Sample] = []
        self.request_sizes: list[int] = []
        self.malformed: list[ValueError] = []
        self.streams = 0
        self.peers: set[str] = set()
        self.next_fault: Fault | None = None
        # A request with a sample that passes this test gets `refusal`.
        self.refuses: Callable[[Sample], bool] = lambda _: False
        self.refusal = Fault.REFUSE
        self.samples_per_second = float("inf")
        self.seconds_per_request = 0.0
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
            service, method = self.definition.method.split("/")
            handler = grpc.method_handlers_generic_handler(service, {method: self._handler()})
            self._server.add_generic_rpc_handlers([handler])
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

    def _handler(self) -> grpc.RpcMethodHandler:
        def first_response(requests: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
            responses = list(self._transfer(requests, context))
            return (
                responses[0] if responses else self.definition.response(self.definition.acceptance)
            )

        return {
            "BIDI_STREAMING": grpc.stream_stream_rpc_method_handler(self._transfer),
            "CLIENT_STREAMING": grpc.stream_unary_rpc_method_handler(first_response),
            "UNARY": grpc.unary_unary_rpc_method_handler(
                lambda request, context: first_response(iter([request]), context)
            ),
        }[self.definition.shape]

    def _transfer(
        self, requests: Iterator[bytes], context: grpc.ServicerContext
    ) -> Iterator[bytes]:
        definition = self.definition
        self.streams += 1
        self.peers.add(context.peer())
        for request in requests:
            fault, self.next_fault = self.next_fault, None
            samples = self._decode(request)
            if any(map(self.refuses, samples)):
                fault = self.refusal
            if fault in (None, Fault.ACCEPT_THEN_ABORT):
                time.sleep(self.seconds_per_request + len(samples) / self.samples_per_second)
                self.request_sizes.append(len(request))
                self.samples += samples
            match fault:
                case None:
                    yield definition.response(definition.acceptance)
                case Fault.ABORT | Fault.ACCEPT_THEN_ABORT:
                    context.abort(grpc.StatusCode.INTERNAL, "a scripted fault")
                case Fault.END_STREAM:
                    return
                case Fault.NEVER_ACKNOWLEDGE:
                    for _ in requests:
                        pass
                case Fault.REFUSE if definition.refusal is None:
                    context.abort(grpc.StatusCode.INVALID_ARGUMENT, REASON)
                case Fault.REFUSE:
                    yield definition.response(definition.refusal)
            self.reading.wait()

    def _decode(self, request: bytes) -> list[Sample]:
        try:
            return decode(self.definition.data_of(request))
        except ValueError as error:
            self.malformed.append(error)
            raise
