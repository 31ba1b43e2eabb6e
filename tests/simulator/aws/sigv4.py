"""Checks Signature Version 4."""

from __future__ import annotations

import hashlib
import hmac
import re
from dataclasses import dataclass
from urllib.parse import quote

from ..messages import Request

AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\d{8})/([^/]+)/([^/]+)/aws4_request, ?"
    r"SignedHeaders=([^,]+), ?Signature=([0-9a-f]{64})"
)


@dataclass
class Signature:
    access_key: str
    date: str
    region: str
    service: str
    signed_headers: str
    digest: str

    @classmethod
    def of(cls, request: Request) -> Signature | None:
        found = AUTHORIZATION.fullmatch(request.headers.get("authorization", ""))
        return cls(*found.groups()) if found else None

    def fits(self, request: Request, secret_key: str) -> bool:
        names = self.signed_headers.split(";")
        signed_at = request.headers.get("x-amz-date", "")
        if "host" not in names or not signed_at.startswith(self.date):
            return False
        query = sorted((quote(k, safe=""), quote(v, safe="")) for k, v in request.query.items())
        canonical = [
            request.method,
            request.target.partition("?")[0],
            "&".join(f"{name}={value}" for name, value in query),
            "".join(f"{n}:{' '.join(request.headers.get(n, '').split())}\n" for n in names),
            self.signed_headers,
            hashlib.sha256(request.body).hexdigest(),
        ]
        scope = [self.date, self.region, self.service, "aws4_request"]
        summary = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
        key = f"AWS4{secret_key}".encode()
        for part in [*scope, f"AWS4-HMAC-SHA256\n{signed_at}\n{'/'.join(scope)}\n{summary}"]:
            key = hmac.digest(key, part.encode(), "sha256")
        return key.hex() == self.digest
