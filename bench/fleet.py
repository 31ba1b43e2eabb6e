"""`zonetag-fleet audit` of large fleets, beside its list calls alone."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from fleet.operator import Operator
from fleet.scenery import LIST, bad_fleet
from simulator import Aws, Azure, Cloud, Gcp

from . import timing
from .page import CLOUDS, Section

SMALL, LARGE = 10_000, 100_000
DELAYS_MS = {SMALL: (0, 100), LARGE: (0,)}
ROUNDS = 5
MISMATCH = 3

# In a process of its own, since a thread here would share a lock with the simulator.
REPLAY = """
import http.client, json, sys, time
requests = json.load(sys.stdin)
started = time.monotonic()
connection = http.client.HTTPConnection(requests[0][3]["host"])
for method, target, body, headers in requests:
    connection.request(method, target, body.encode() or None, headers)
    reply = connection.getresponse()
    assert reply.read() and reply.status == 200
print((time.monotonic() - started) * 1000)
"""


@dataclass
class Audit:
    list_ms: float
    wall_ms: float
    ratio: float
    cpu_ms: float
    peak_mib: float


def measure(section: Section, scratch: Path) -> None:
    rows = []
    for cloud_type in (Aws, Gcp, Azure):
        name, audits = CLOUDS[cloud_type.provider], {}
        for size in DELAYS_MS:
            print(f"  {size} machines on {name}", file=sys.stderr)
            with cloud_type() as cloud:
                audits[size] = _audits(cloud, size, scratch / f"{name}-{size}")

        for size, found in audits.items():
            rows += [(name, size, delay, *vars(it).values()) for delay, it in found.items()]
            what, most_mib = f"{name}, {size:,} machines", 100 * size // SMALL
            ratio = max(audit.ratio for audit in found.values())
            peak = max(audit.peak_mib for audit in found.values())
            section.target(f"{what}: time", "1.2× the list calls", f"{ratio:.2f}×", ratio <= 1.2)
            section.target(
                f"{what}: memory", f"under {most_mib:,} MiB", f"{peak:.0f} MiB", peak < most_mib
            )
    header = ("Cloud", "Machines", "API delay ms", "List calls ms", "Audit ms", "Ratio")
    section.table("Each audit", (*header, "CPU ms", "Peak MiB"), rows)


def _audits(cloud: Cloud, size: int, home: Path) -> dict[int, Audit]:
    """By the API's delay."""
    bad_fleet(cloud, size)
    operator = Operator(home, cloud)
    command, env = operator.command("audit"), operator.environment
    operator.run("audit").expect(MISMATCH, f"{size // 5} of {size} machines wrong")
    pages = cloud.log.named(LIST[cloud.provider])
    requests = json.dumps([(it.method, it.target, it.body.decode(), it.headers) for it in pages])
    peak = timing.peak_mib(command, env, MISMATCH)

    def one_round() -> tuple[float, ...]:
        cloud.log.clear()
        cost = timing.time_once(command, env, MISMATCH)
        replay = [sys.executable, "-I", "-S", "-c", REPLAY]
        alone = float(subprocess.check_output(replay, input=requests, text=True))
        return alone, cost.wall_ms, cost.wall_ms / alone, cost.cpu_ms

    audits = {}
    for delay in DELAYS_MS[size]:
        cloud.api.delay = delay / 1000
        columns = zip(*(one_round() for _ in range(ROUNDS)), strict=True)
        audits[delay] = Audit(*map(statistics.median, columns), peak)
    return audits
