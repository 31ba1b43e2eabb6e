"""Scripted faults, for `Cloud.inject`.

A fault is any callable that takes the request and `proceed`, which serves it normally,
and returns the answer to send.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .messages import Answer, Delivery, Later, Request, Response, html_response

Proceed = Callable[[], Answer]
Fault = Callable[[Request, Proceed], Answer]
Match = str | Callable[[Request], bool] | None


@dataclass
class Reset:
    """Resets the connection. With `applied`, the request took effect and only the reply is lost."""

    applied: bool = False

    def __call__(self, request: Request, proceed: Proceed) -> Answer:
        if self.applied:
            proceed()
        return Response(delivery=Delivery.RESET)


@dataclass
class Hang:
    """Never answers. With `applied`, the request took effect."""

    applied: bool = False

    def __call__(self, request: Request, proceed: Proceed) -> Answer:
        if self.applied:
            proceed()
        return Response(delivery=Delivery.NEVER)


@dataclass
class Reply:
    """Answers with this instead. Each cloud's `error` builds one in that cloud's own format."""

    status: int
    body: str | bytes = ""
    headers: dict[str, str] = field(default_factory=dict)
    content_type: str = "text/plain"

    @classmethod
    def of(cls, response: Response) -> Reply:
        return cls(response.status, response.body, response.headers, response.content_type)

    def __call__(self, request: Request, proceed: Proceed) -> Answer:
        return Response(self.status, self.body, self.content_type, self.headers)


@dataclass
class Html:
    """A web page, as from a captive portal or a confused proxy."""

    status: int = 200

    def __call__(self, request: Request, proceed: Proceed) -> Answer:
        return html_response(self.status, "Gateway notice")


@dataclass
class Redirect:
    """Sends the client to the same path on another origin."""

    origin: str
    status: int = 307

    def __call__(self, request: Request, proceed: Proceed) -> Answer:
        return Response(self.status, headers={"Location": self.origin + request.target})


@dataclass
class Endless:
    """Status 200, then a body that never ends."""

    def __call__(self, request: Request, proceed: Proceed) -> Answer:
        return Response(delivery=Delivery.ENDLESS)


@dataclass
class Edit:
    """Serves the request, then sends what `change` makes of the reply."""

    change: Callable[[Response], Response]

    def __call__(self, request: Request, proceed: Proceed) -> Answer:
        answer = proceed()
        if isinstance(answer, Later):
            return Later(answer.seconds, lambda: self(request, answer.answer))
        return self.change(answer)


class Truncated(Edit):
    """Serves the request, but closes the connection halfway through the body."""

    def __init__(self) -> None:
        super().__init__(lambda response: replace(response, delivery=Delivery.TRUNCATED))


@dataclass
class Slow:
    """Serves the request after a pause."""

    seconds: float

    def __call__(self, request: Request, proceed: Proceed) -> Answer:
        return Later(self.seconds, proceed)


@dataclass
class Before:
    """Calls `action` just before serving the request: another writer, or a kill."""

    action: Callable[[], object]

    def __call__(self, request: Request, proceed: Proceed) -> Answer:
        self.action()
        return proceed()


@dataclass
class After:
    """Calls `action` once the request is served, before the client hears of it."""

    action: Callable[[], object]

    def __call__(self, request: Request, proceed: Proceed) -> Answer:
        answer = proceed()
        self.action()
        return answer


@dataclass
class Rule:
    """When a fault strikes; see `Cloud.inject`."""

    fault: Fault
    match: Match
    service: str | None
    skip: int
    times: int | None
    seconds: float | None
    hits: list[Request] = field(default_factory=list)

    def strikes(self, request: Request) -> bool:
        if self.service not in (None, request.service) or not self._matches(request):
            return False
        if self.skip:
            self.skip -= 1
            return False
        if self.seconds is not None:
            return not self.hits or time.monotonic() < self.hits[0].started + self.seconds
        return self.times is None or len(self.hits) < self.times

    def _matches(self, request: Request) -> bool:
        if isinstance(self.match, str):
            return self.match == request.name
        return self.match is None or self.match(request)


class Script(list[Rule]):
    """The rules in force. The first that strikes wins; `clear` ends them all."""

    def take(self, request: Request) -> Fault | None:
        for rule in self:
            if rule.strikes(request):
                rule.hits.append(request)
                return rule.fault
        return None
