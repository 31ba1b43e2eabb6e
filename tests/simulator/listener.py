"""One listening port that can be taken down and brought back."""

from __future__ import annotations

import asyncio
import socket
import ssl
from collections.abc import Callable

from .background import Background
from .messages import Answer, Request
from .wire import Connection

BACKLOG = 4096


class Listener:
    def __init__(
        self,
        background: Background,
        serve: Callable[[Request], Answer],
        host: str,
        port: int = 0,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.background = background
        self.serve = serve
        self.host = host
        self.port = port
        self.tls = tls
        self.scheme = "https" if tls else "http"
        self.peers: set[asyncio.Transport] = set()
        self.server: asyncio.Server | None = None
        self._bind()
        self.url = f"{self.scheme}://{f'[{host}]' if ':' in host else host}:{self.port}"

    async def start(self) -> None:
        if not self.server:
            self.server = await self.background.loop.create_server(
                lambda: Connection(self.serve, self.scheme, self.peers),
                sock=self.socket,
                ssl=self.tls,
                backlog=BACKLOG,
            )

    async def refuse(self) -> None:
        """Drops every connection and refuses new ones, but keeps the port."""
        await self.close()
        self._bind()

    async def close(self) -> None:
        if self.server:
            self.server.close()
            self.server = None
        self.socket.close()
        for peer in list(self.peers):
            peer.abort()

    def _bind(self) -> None:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        # asyncio turns Nagle's algorithm off only on sockets that name their protocol.
        self.socket = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind((self.host, self.port))
        self.port = self.socket.getsockname()[1]
