"""A cloud's metadata service or API: its listeners, delay, faults and log."""

from __future__ import annotations

import ssl
from collections.abc import Callable
from functools import partial
from typing import Any

from .background import Background
from .faults import Script
from .listener import Listener
from .log import Log
from .messages import Answer, Later, Refusal, Request, Response

# Names a request (`name`, `writes`) and returns the work that answers it.
Resolver = Callable[[Request], Callable[[], Answer]]


class Service:
    def __init__(
        self,
        name: str,
        resolve: Resolver,
        background: Background,
        log: Log,
        script: Script,
    ) -> None:
        self.name = name
        self.resolve = resolve
        self.background = background
        self.log = log
        self.script = script
        self.delay = 0.0  # seconds before each reply
        self.listeners: list[Listener] = []
        self.is_up = True

    def listen(
        self, host: str, port: int = 0, tls: ssl.SSLContext | None = None, machine: Any = None
    ) -> str:
        """Opens one more port, in the calling thread's network namespace. Returns its URL."""
        listener = Listener(self.background, partial(self._serve, machine), host, port, tls)
        self.listeners.append(listener)
        if self.is_up:
            self.background.run(listener.start())
        return listener.url

    def down(self) -> None:
        """Refuses connections until `up`. For a service that hangs, inject `faults.Hang`."""
        self.is_up = False
        for listener in self.listeners:
            self.background.run(listener.refuse())

    def up(self) -> None:
        self.is_up = True
        for listener in self.listeners:
            self.background.run(listener.start())

    def close(self) -> None:
        for listener in self.listeners:
            self.background.run(listener.close())

    def _serve(self, machine: Any, request: Request) -> Answer:
        request.service, request.machine = self.name, machine
        proceed = partial(self._attempt, self.resolve(request))
        self.log.append(request)
        fault = self.script.take(request)
        answer = self._attempt(partial(fault, request, proceed)) if fault else proceed()
        return Later(self.delay, lambda: answer) if self.delay else answer

    def _attempt(self, work: Callable[[], Answer]) -> Answer:
        try:
            return work()
        except Refusal as refusal:
            return refusal.response
        except Exception as error:
            self.background.crashes.append(error)
            return Response(501, "the simulator crashed")
