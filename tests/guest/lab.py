"""The namespaces that hold one guest, its servers and its mounts."""

from __future__ import annotations

import contextlib
import ctypes
import os
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from support import process

# Nothing in a lab may set this machine's clock.
WITHOUT_CLOCK = ["setpriv", "--bounding-set", "-sys_time", "--inh-caps", "-sys_time"]
CGROUPS = Path("/sys/fs/cgroup")


def children(pid: int) -> list[int]:
    try:
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return []


class Lab:
    """Its first process waits on a pipe from ours. When that closes, however we end, the kernel
    kills every process in the lab and drops its mounts and links."""

    def __init__(self) -> None:
        self.name = f"zonetag-{uuid.uuid4().hex[:12]}"
        self._mount_point = tempfile.TemporaryDirectory(prefix="zonetag-guest-")
        self._started: list[subprocess.Popen[bytes]] = []
        self.directory = Path(self._mount_point.name)
        hold = 'mount -t tmpfs -o mode=755 tmpfs /run && mount -t tmpfs lab "$1" && echo && cat'
        self._holder = subprocess.Popen(
            [
                *("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc"),
                *("sh", "-c", hold, "lab", self.directory),
            ],
            env=process.clean_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._holder.stdout and self._holder.stdout.readline(), "cannot make namespaces"
        (self.pid,) = children(self._holder.pid)
        hybrid = [CGROUPS / "unified", CGROUPS / "systemd"]
        self._cgroups = [top / self.name for top in (hybrid if hybrid[0].is_dir() else [CGROUPS])]

    def close(self) -> None:
        self._holder.stdin.close()
        for started in [*self._started, self._holder]:
            started.wait()
        self._holder.stdout.close()
        self.remove_cgroups()
        self._mount_point.cleanup()

    def outside(self, path: Path) -> Path:
        """How this process reaches a path in the lab."""
        return Path(f"/proc/{self.pid}/root{path}")

    def enter(self) -> list[str]:
        return [*WITHOUT_CLOCK, "nsenter", f"--target={self.pid}", "--mount", "--net", "--pid"]

    def run(self, script: str) -> process.Result:
        """Runs this machine's own tools, in the servers' network."""
        return process.run([*self.enter(), "bash", "-ec", script])

    def start(self, name: str, *command: str | Path) -> subprocess.Popen[bytes]:
        """Returns the process whose only child is `command`."""
        with self.log(name).open("ab") as log:
            started = subprocess.Popen(
                [*self.enter(), *command],
                env=process.clean_environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._started.append(started)
        return started

    def log(self, name: str) -> Path:
        return self.outside(self.directory / f"{name}.log")

    def in_own_cgroup(self) -> list[str]:
        """A prefix for a command that manages the cgroup it finds itself in."""
        for cgroup in self._cgroups:
            cgroup.mkdir(exist_ok=True)
        joins = "".join(f"echo 0 >{cgroup}/cgroup.procs; " for cgroup in self._cgroups)
        return ["sh", "-ec", joins + 'exec "$@"', "join"]

    def remove_cgroups(self) -> None:
        for cgroup in self._cgroups:
            for directory, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(directory)

    @contextlib.contextmanager
    def network_of_servers(self) -> Iterator[None]:
        """Sockets that this thread makes meanwhile belong to the servers' network."""
        with open("/proc/thread-self/ns/net") as own, open(f"/proc/{self.pid}/ns/net") as lab:
            _set_namespace(lab.fileno())
            try:
                yield
            finally:
                _set_namespace(own.fileno())


def _set_namespace(descriptor: int) -> None:
    # os.setns needs Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, 0) != 0:
        raise OSError(ctypes.get_errno(), "setns")
