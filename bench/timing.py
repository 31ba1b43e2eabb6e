"""What one command costs, with all the processes that it starts."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from support import process

CLONE_NEWNS = 0x20000


@dataclass
class Cost:
    wall_ms: float
    cpu_ms: float  # user and system

    @classmethod
    def median(cls, costs: Sequence[Cost]) -> Cost:
        return cls(
            statistics.median(cost.wall_ms for cost in costs),
            statistics.median(cost.cpu_ms for cost in costs),
        )


def time_once(command: Sequence[str], env: Mapping[str, str]) -> Cost:
    """A run that fails has no cost worth knowing, so it ends the benchmark."""
    with open(os.memfd_create("output")) as output:
        streams = [(os.POSIX_SPAWN_DUP2, output.fileno(), stream) for stream in (1, 2)]
        started = time.perf_counter()
        _, status, usage = os.wait4(
            os.posix_spawn(command[0], command, env, file_actions=streams), 0
        )
        seconds = time.perf_counter() - started
        if status:
            output.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{output.read()}")
    return Cost(seconds * 1000, (usage.ru_utime + usage.ru_stime) * 1000)


def peak_mib(command: Sequence[str], env: Mapping[str, str]) -> float:
    """Of the largest process. A child starts with its parent's peak, so the parent is GNU time."""
    with tempfile.NamedTemporaryFile("r") as report:
        time_once(["/usr/bin/time", "--format=%M", f"--output={report.name}", *command], env)
        return int(report.read()) / 1024


@functools.cache
def _leave_the_machines_mounts() -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
    process.run(["mount", "--make-rprivate", "/"]).expect(0)


@contextlib.contextmanager
def mounted(target: Path, *source: str | Path) -> Iterator[None]:
    """Lasts for the block. Only this thread and the processes that it starts see it."""
    _leave_the_machines_mounts()
    process.run(["mount", *source, target]).expect(0)
    try:
        yield
    finally:
        process.run(["umount", target]).expect(0)


def run_in_memory(root: Path) -> contextlib.AbstractContextManager[None]:
    """Makes the root's /run a tmpfs, as on a real machine. The rest stays on disk."""
    (root / "run").mkdir()
    return mounted(root / "run", "-t", "tmpfs", "tmpfs")
