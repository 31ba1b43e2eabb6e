"""Tells whether this process is inside scripts/fence."""

from __future__ import annotations

from . import process


def open_links() -> list[str]:
    """The network links, other than loopback, that are up in this namespace."""
    links = process.run(["ip", "-json", "link", "show", "up"]).expect(0).json()
    return [link["ifname"] for link in links if link.get("ifname", "lo") != "lo"]
