"""Every command, with a small config and with ones a thousand times its size."""

from __future__ import annotations

import itertools
from collections import defaultdict
from ipaddress import IPv4Address
from pathlib import Path

from simulator import Aws
from support.agent import Agent

from . import timing
from .page import Section
from .timing import Cost

Size = tuple[int, int]  # zones, and routes in this machine's zone

SIZES: tuple[Size, ...] = ((3, 2), (500, 100), (5000, 1000))
# A larger input also misses the processor's caches more often.
GROWTH_ALLOWED = 12
ZONE = Aws.sample_zones[0]

# In this order each finds the state that it should: the first `apply` follows a `revert`.
COMMANDS = {
    "`check`": ["check"],
    "`check --zone`": ["check", "--zone", ZONE],
    "`check --online`": ["check", "--online"],
    "`policy`": ["policy"],
    "`show`": ["show"],
    "`--dry-run`": ["--dry-run"],
    "`apply`": ["apply"],
    "`apply`, nothing changed": ["apply"],
    "`revert`": ["revert"],
}


def measure(section: Section, scratch: Path, runs: int) -> None:
    costs: dict[str, dict[Size, list[Cost]]] = defaultdict(lambda: defaultdict(list))
    peaks: dict[str, float] = {}
    with Aws() as cloud:
        agents = {size: Agent(scratch / str(size), cloud.launch(), config(size)) for size in SIZES}
        largest = agents[SIZES[-1]]
        for name, arguments in COMMANDS.items():
            peaks[name] = timing.peak_mib(largest.command(*arguments), largest.environment())
        for _, (size, agent) in itertools.product(range(max(3, runs // 10)), agents.items()):
            for name, arguments in COMMANDS.items():
                cost = timing.time_once(agent.command(*arguments), agent.environment())
                costs[name][size].append(cost)

    rows, growths = [], {}
    for name, by_size in costs.items():
        medians = [Cost.median(by_size[size]) for size in SIZES]
        growths[name] = medians[-1].cpu_ms / medians[-2].cpu_ms
        times = [f"{cost.wall_ms:,.1f} ({cost.cpu_ms:,.1f})" for cost in medians]
        rows.append((name, *times, peaks[name]))
    sizes = [f"{zones:,} zones, {routes:,} routes" for zones, routes in SIZES]
    section.table("Wall ms (CPU ms)", ("Command", *sizes, "Peak MiB, largest"), rows)
    worst = max(growths, key=growths.__getitem__)
    section.target(
        "CPU for 10× the input, worst command",
        f"linear: {GROWTH_ALLOWED}× at most",
        f"{growths[worst]:.1f}× ({worst})",
        growths[worst] <= GROWTH_ALLOWED,
    )


def config(size: Size) -> str:
    zones, routes = size
    text = '[defaults]\nsearch = ["corp.example"]\ntags = { failure-domain = "{zone}" }\n'
    for number, name in enumerate([ZONE, *(f"room-{n}" for n in range(1, zones))]):
        base = IPv4Address("10.0.0.0") + 256 * number
        destinations = range(routes if name == ZONE else 1)
        entries = (f'{{ to = "{IPv4Address("172.16.0.0") + 256 * n}/24" }}' for n in destinations)
        text += f"""
[zones.{name}]
dns = ["{base + 2}", "{base + 3}"]
ntp = ["time.{name}.corp.example"]
routes = [{", ".join(entries)}]
tags = {{ rack = "r{number}" }}
"""
    return text
