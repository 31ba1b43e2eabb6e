"""Rate limits. `take` spends one request and returns 0, or else the seconds until one is free."""

from __future__ import annotations

import time


class Bucket:
    """A token bucket: `size` requests at once, then `per_second`."""

    def __init__(self, size: float, per_second: float) -> None:
        self.size = size
        self.per_second = per_second
        self.tokens = size
        self.filled_at = time.monotonic()

    def take(self) -> float:
        now = time.monotonic()
        self.tokens = min(self.size, self.tokens + (now - self.filled_at) * self.per_second)
        self.filled_at = now
        if self.tokens < 1:
            return (1 - self.tokens) / self.per_second
        self.tokens -= 1
        return 0


class Window:
    """A quota that refills all at once, every `seconds` from its first use."""

    def __init__(self, size: float, seconds: float) -> None:
        self.size = size
        self.seconds = seconds
        self.used = 0
        self.ends_at = time.monotonic() + seconds

    def take(self) -> float:
        now = time.monotonic()
        while now >= self.ends_at:
            self.used, self.ends_at = 0, self.ends_at + self.seconds
        if self.used >= self.size:
            return self.ends_at - now
        self.used += 1
        return 0
