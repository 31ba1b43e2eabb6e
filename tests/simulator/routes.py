"""A table from method and path to handler, for the REST services."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from .messages import Answer, Request

Handler = Callable[..., Answer]


@dataclass
class Route:
    method: str
    pattern: re.Pattern[str]
    name: str
    writes: bool
    handler: Handler


class Routes(list[Route]):
    def __init__(self, prefix: str = "", flags: int = 0) -> None:
        super().__init__()
        self.prefix = prefix
        self.flags = flags

    def add(
        self, method: str, template: str, name: str, writes: bool = False
    ) -> Callable[[Handler], Handler]:
        """Decorates a handler. `{x}` takes one path segment and `{x*}` several, as argument `x`."""
        pattern = re.escape(self.prefix + template)
        pattern = re.sub(r"\\\{(\w+)\\\*\\\}", r"(?P<\1>.+)", pattern)
        pattern = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", pattern)

        def register(handler: Handler) -> Handler:
            self.append(Route(method, re.compile(pattern, self.flags), name, writes, handler))
            return handler

        return register

    def find(self, request: Request) -> tuple[Handler | None, dict[str, str]]:
        """Names the request, and returns its handler with the path's arguments."""
        for route in self:
            if route.method == request.method and (found := route.pattern.fullmatch(request.path)):
                request.name, request.writes = route.name, route.writes
                return route.handler, found.groupdict()
        request.name = f"{request.method} {request.path}"
        return None, {}
