"""Splits a list into pages, as the clouds do: with opaque tokens, and now and then no items."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


def page_of(
    items: Sequence[Item], token: str | None, size: int, empty_pages: bool
) -> tuple[Sequence[Item], str | None]:
    """With `empty_pages`, an empty page comes before each full one."""
    # The characters are those of base64 that a URL must escape.
    position, _, mark = (token or "0").partition("+/")
    start = int(position)
    if empty_pages and mark != "==":
        return [], f"{start}+/=="
    end = start + size
    return items[start:end], f"{end}+/=" if end < len(items) else None
