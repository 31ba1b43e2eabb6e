"""Lets a guest reach a server on the test's own loopback."""

from __future__ import annotations

import contextlib
import selectors
import socket
import threading


class Relay:
    def __init__(self, listener: socket.socket, port: int) -> None:
        self._listener = listener
        self._port = port
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._carry, args=[client], daemon=True).start()

    def _carry(self, client: socket.socket) -> None:
        target = ("127.0.0.1", self._port)
        with client, contextlib.suppress(OSError), socket.create_connection(target) as server:
            self._pass_both_ways(client, server)

    def _pass_both_ways(self, client: socket.socket, server: socket.socket) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(client, selectors.EVENT_READ, server)
            selector.register(server, selectors.EVENT_READ, client)
            while self._listener.fileno() >= 0:
                for ready, _ in selector.select(timeout=1):
                    if not (data := ready.fileobj.recv(65536)):
                        return
                    ready.data.sendall(data)
