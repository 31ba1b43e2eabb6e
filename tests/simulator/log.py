"""Every request that a cloud received, in order of arrival."""

from __future__ import annotations

import math

from .messages import Request


class Log(list[Request]):
    def of(self, service: str) -> list[Request]:
        return [request for request in self if request.service == service]

    def names(self, service: str = "api") -> list[str]:
        return [request.name for request in self.of(service)]

    def named(self, name: str) -> list[Request]:
        return [request for request in self if request.name == name]

    def writes(self) -> list[Request]:
        """The requests that asked for a change, whether or not it was made."""
        return [request for request in self if request.writes]

    def round_trips(self, service: str = "api") -> int:
        """The longest chain of requests that each began after the one before was answered.

        Set a delay on the service first: without one, parallel requests do not overlap.
        """
        trips, free_at = 0, -math.inf
        spans = [(request.finished or math.inf, request.started) for request in self.of(service)]
        for finished, started in sorted(spans):
            if started >= free_at:
                trips, free_at = trips + 1, finished
        return trips
