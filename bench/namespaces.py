"""Mounts and links that only the benchmark sees. Namespaces belong to a thread and end with it."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from support import process

CLONE_NEWNS = 0x0002_0000
CLONE_NEWNET = 0x4000_0000

Result = TypeVar("Result")


class Namespaces:
    """Of the thread that made it, and of the processes that the thread starts."""

    def __init__(self) -> None:
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS | CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "cannot make namespaces")
        process.run(["mount", "--make-rprivate", "/"]).expect(0)
        self.ip("link set lo up")

    def ip(self, command: str) -> None:
        process.run(["ip", *command.split()]).expect(0)

    def bind(self, source: Path, target: Path) -> None:
        process.run(["mount", "--bind", source, target]).expect(0)

    def keep_in_memory(self, directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        process.run(["mount", "-t", "tmpfs", "tmpfs", directory]).expect(0)


def apart(work: Callable[..., Result], *arguments: object) -> Result:
    """Calls `work` with new namespaces, then `arguments`."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: work(Namespaces(), *arguments)).result()
