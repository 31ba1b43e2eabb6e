"""Requests and replies, as handlers see them."""

from __future__ import annotations

import enum
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote


@dataclass(eq=False)
class Request:
    """One request. It is also its own entry in the log."""

    method: str
    target: str
    headers: dict[str, str] = field(repr=False)  # names in lower case
    body: bytes
    origin: str  # scheme, host and port, as the client named them
    connection: int  # the same for requests that shared a connection
    started: float  # time.monotonic()
    service: str = ""  # "metadata" or "api"
    name: str = ""  # the service's own name for the call; for metadata, the key
    writes: bool = False
    machine: Any = field(default=None, repr=False)  # whose metadata server was asked
    finished: float | None = None  # None until a reply has been sent
    status: int | None = None

    @cached_property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @cached_property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @cached_property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))

    @property
    def bearer(self) -> str:
        scheme, _, token = self.headers.get("authorization", "").partition(" ")
        return token if scheme.lower() == "bearer" else ""

    def json(self) -> Any:
        return json.loads(self.body)


class Delivery(enum.Enum):
    """How much of a reply reaches the client."""

    WHOLE = enum.auto()
    CHUNKED = enum.auto()
    TRUNCATED = enum.auto()
    ENDLESS = enum.auto()
    RESET = enum.auto()
    NEVER = enum.auto()


@dataclass
class Response:
    status: int = 200
    body: str | bytes = ""
    content_type: str = "text/plain"
    headers: dict[str, str] = field(default_factory=dict)
    delivery: Delivery = Delivery.WHOLE


@dataclass
class Later:
    """A reply that is worked out after a pause."""

    seconds: float
    answer: Callable[[], Answer]


Answer = Response | Later


class Refusal(Exception):
    """Ends a handler early with an error reply."""

    def __init__(self, response: Response) -> None:
        self.response = response


def json_response(
    document: Any, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(status, json.dumps(document), "application/json; charset=utf-8", headers or {})


def html_response(status: int, title: str) -> Response:
    page = f"<html>\n<head><title>{title}</title></head>\n<body><h1>{title}</h1></body>\n</html>\n"
    return Response(status, page, "text/html")
