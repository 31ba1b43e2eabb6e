"""HTTP/1.1 on one connection: keep-alive, and one write per reply."""

from __future__ import annotations

import asyncio
import itertools
import socket
import struct
import time
from collections.abc import Callable
from http.client import responses

from .messages import Answer, Delivery, Later, Request, Response

FILLER_CHUNK = b"10000\r\n" + b"a" * 0x10000 + b"\r\n"

_connection_numbers = itertools.count()


class Connection(asyncio.Protocol):
    """Hands each request to `serve` and sends its answer. asyncio sets TCP_NODELAY."""

    transport: asyncio.Transport

    def __init__(
        self, serve: Callable[[Request], Answer], scheme: str, peers: set[asyncio.Transport]
    ) -> None:
        self.serve = serve
        self.scheme = scheme
        self.peers = peers
        self.number = next(_connection_numbers)
        self.buffer = b""
        self.busy = False
        self.paused = False
        self.endless = False

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.peers.add(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self.peers.discard(self.transport)
        self.endless = False

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        if not self.busy and (request := self._take_request()):
            self.busy = True
            self._deliver(request, self.serve(request))

    def pause_writing(self) -> None:
        self.paused = True

    def resume_writing(self) -> None:
        self.paused = False
        # A write that fails inside this callback makes asyncio close the transport twice.
        asyncio.get_running_loop().call_soon(self._pour)

    def _take_request(self) -> Request | None:
        head, complete, rest = self.buffer.partition(b"\r\n\r\n")
        if not complete:
            return None
        try:
            start, *lines = head.decode("latin-1").split("\r\n")
            method, target, _ = start.split(" ")
            pairs = (line.split(":", 1) for line in lines)
            headers = {name.lower(): value.strip() for name, value in pairs}
            length = int(headers.get("content-length", 0))
        except ValueError:
            self.transport.abort()
            return None
        if len(rest) < length:
            return None
        self.buffer = rest[length:]
        origin = f"{self.scheme}://{headers.get('host', '')}"
        return Request(
            method, target, headers, rest[:length], origin, self.number, time.monotonic()
        )

    def _deliver(self, request: Request, answer: Answer) -> None:
        if isinstance(answer, Later):
            asyncio.get_running_loop().call_later(
                answer.seconds, lambda: self._deliver(request, answer.answer())
            )
        elif answer.delivery is not Delivery.NEVER and not self.transport.is_closing():
            request.finished = time.monotonic()
            if answer.delivery is Delivery.RESET:
                self._reset()
            else:
                request.status = answer.status
                self._send(answer, close=request.headers.get("connection") == "close")

    def _send(self, response: Response, close: bool) -> None:
        body = response.body.encode() if isinstance(response.body, str) else response.body
        framing = f"Content-Length: {len(body)}"
        if response.delivery is Delivery.TRUNCATED:
            framing, body, close = f"Content-Length: {len(body) or 1}", body[: len(body) // 2], True
        elif response.delivery is Delivery.CHUNKED:
            framing = "Transfer-Encoding: chunked"
            body = (b"%x\r\n%s\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
        elif response.delivery is Delivery.ENDLESS:
            framing, body, self.endless = "Transfer-Encoding: chunked", b"", True
        headers = {"Content-Type": response.content_type, **response.headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        start = f"HTTP/1.1 {response.status} {responses.get(response.status, 'Unknown')}"
        self.transport.write(f"{start}\r\n{head}{framing}\r\n\r\n".encode() + body)
        if self.endless:
            self._pour()
        elif close:
            self.transport.close()
        else:
            self.busy = False
            if self.buffer:
                asyncio.get_running_loop().call_soon(self.data_received, b"")

    def _pour(self) -> None:
        if self.endless and not self.paused and not self.transport.is_closing():
            self.transport.write(FILLER_CHUNK)
            asyncio.get_running_loop().call_soon(self._pour)

    def _reset(self) -> None:
        no_linger = struct.pack("ii", 1, 0)
        peer = self.transport.get_extra_info("socket")
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
        self.transport.abort()
