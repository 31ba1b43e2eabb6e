"""Many machines boot at once, each a real process, against the cloud's own rate limit."""

from __future__ import annotations

import itertools
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from simulator import Aws, Azure, Cloud, Gcp
from simulator.azure import ManagedIdentity
from support.agent import Agent

from .page import CLOUDS, Section

# On EC2, by the number of machines: the seconds until all are done, and CreateTags calls each.
EC2_TARGETS = {1000: (1.2 * 90, 9), 300: (40, 6)}
MAIN_WRITE = {"aws": "CreateTags", "gcp": "instances.setLabels", "azure": "Tags_UpdateAtScope"}


@dataclass
class Storm:
    tagged: int  # and exited with 0
    floor_seconds: float
    median_seconds: float
    last_seconds: float
    writes_each: float


def measure(section: Section, scratch: Path) -> None:
    rows = []
    for cloud_type, count in itertools.product((Aws, Gcp, Azure), EC2_TARGETS):
        name = CLOUDS[cloud_type.provider]
        print(f"  {count} machines on {name}", file=sys.stderr)
        with cloud_type(rate_limits=True) as cloud:
            storm = _boot_all(cloud, count, scratch / f"{name}-{count}")
        rows.append((name, count, *vars(storm).values()))

        what = f"{name}, {count:,} machines"
        section.target(f"{what}: tagged", "all", f"{storm.tagged:,}", storm.tagged == count)
        if cloud_type is Aws:
            (seconds, calls), last, made = EC2_TARGETS[count], storm.last_seconds, storm.writes_each
            section.target(f"{what}: time", f"{seconds:.0f} s", f"{last:.0f} s", last <= seconds)
            section.target(f"{what}: CreateTags each", str(calls), f"{made:.1f}", made <= calls)
    header = ("Cloud", "Machines", "Tagged", "Floor s", "Median s", "Last s", "Tries at the write")
    section.table("Each cloud", header, rows)


def _boot_all(cloud: Cloud, count: int, scratch: Path) -> Storm:
    # Azure's limit is per identity, so it bites hardest where a fleet shares one.
    fields = {"identity": ManagedIdentity(user_assigned=True)} if isinstance(cloud, Azure) else {}
    agents = [Agent(scratch / str(number), cloud.launch(**fields)) for number in range(count)]

    # Starting a process takes longer than its first request, so all wait at one gate.
    gate = ["sh", "-c", 'read -r _; exec "$@"', "gate"]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        processes = [
            subprocess.Popen(
                gate + agent.command(),
                env=agent.environment(),
                stdin=keeper.stdout,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for agent in agents
        ]
        started = time.monotonic()
    codes = [process.wait() for process in processes]
    last = time.monotonic() - started

    writes = cloud.log.named(MAIN_WRITE[cloud.provider])
    taken = [write.finished - started for write in writes if write.status == 200]
    tagged = sum(
        code == 0 and agent.machine.tags.get("topology-zone") == agent.machine.zone
        for agent, code in zip(agents, codes, strict=True)
    )
    return Storm(tagged, _floor(cloud, count), statistics.median(taken), last, len(writes) / count)


def _floor(cloud: Cloud, count: int) -> float:
    """The seconds that the limit alone imposes."""
    if isinstance(cloud, Gcp):
        quota, seconds = cloud.quota
        return (2 * count - 1) // quota * seconds  # labels and network tags share one quota
    size, per_second = cloud.buckets["write"]
    return max(0, count - size) / per_second
