"""A forward proxy on loopback, for plain requests and CONNECT, that logs what it is asked for."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Self
from urllib.parse import urlsplit

from .background import Background

LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")


class Proxy:
    """Relays to loopback only. With `status`, it answers every request with that instead."""

    def __init__(self, status: int | None = None) -> None:
        self.status = status
        self.log: list[tuple[str, str]] = []  # method, and host:port
        self.heads: list[str] = []
        self.aliases: dict[str, str] = {}  # host:port to the loopback host:port that stands in
        self._background = Background()
        self._background.run(self._start())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._background.loop.call_soon_threadsafe(self._server.close)
        self._background.close()

    async def _start(self) -> None:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
            method, target, rest = head.split(" ", 2)
            authority = target if method == "CONNECT" else urlsplit(target).netloc
            self.log.append((method, authority))
            self.heads.append(head)
            origin = urlsplit("//" + self.aliases.get(authority, authority))
            if self.status or origin.hostname not in LOOPBACK_HOSTS:
                refusal = f"HTTP/1.1 {self.status or 502} Refused\r\nConnection: close\r\n"
                writer.write(f"{refusal}Content-Length: 0\r\n\r\n".encode())
                return
            from_origin, to_origin = await asyncio.open_connection(origin.hostname, origin.port)
            if method == "CONNECT":
                writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                # One request per connection, so that each passes through the log.
                path = target.partition(authority)[2]
                closing = rest.removesuffix("\r\n") + "Connection: close\r\n\r\n"
                to_origin.write(f"{method} {path} {closing}".encode("latin-1"))
            await asyncio.gather(_relay(reader, to_origin), _relay(from_origin, writer))


async def _relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(OSError):
        while data := await source.read(0x10000):
            sink.write(data)
            await sink.drain()
