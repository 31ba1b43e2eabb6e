"""Partial responses: the `fields` parameter, as in `id,tags/items,disks(source,boot)`."""

from __future__ import annotations

import re
from typing import Any

Selection = dict[str, "Selection"]  # an empty one keeps everything below it


def parse(text: str) -> Selection:
    root: Selection = {}
    groups, node = [root], root
    for token in re.findall(r"[(),]|[^(),/\s]+", text):
        if token == "(":
            groups.append(node)
        elif token == ")":
            groups.pop()
        elif token == ",":
            node = groups[-1]
        else:
            node = node.setdefault(token, {})
    return root


def select(document: Any, selection: Selection) -> Any:
    if selection and isinstance(document, list):
        return [select(item, selection) for item in document]
    if selection and isinstance(document, dict):
        return {
            name: select(value, selection.get(name) or selection.get("*", {}))
            for name, value in document.items()
            if name in selection or "*" in selection
        }
    return document
