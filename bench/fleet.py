"""Times `zonetag-fleet audit` against the list calls alone, on simulated fleets.

    packaging/build binaries
    scripts/fence python3 bench/fleet.py

The list calls alone are the audit's own requests for pages of machines, sent again one after
another by a client that reads each reply and parses nothing. The two take turns, and the figures
are medians. Exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path[0] = str(REPOSITORY / "tests")  # where `fleet` is the tests' package, and not this file
os.environ.setdefault("ZONETAG_BIN_DIR", str(REPOSITORY / "target/dist"))

from fleet.operator import Operator  # noqa: E402
from fleet.scenery import LIST, bad_fleet  # noqa: E402
from simulator import Aws, Azure, Cloud, Gcp  # noqa: E402
from support import fence  # noqa: E402

CLOUDS = {kind.provider: kind for kind in (Aws, Gcp, Azure)}
DELAYS = (0.0, 0.1)
MOST_RATIO = 1.2
MOST_MIB_PER_10_000 = 100

# Each runs in a small process of its own: a child starts out with its parent's peak memory, and a
# thread here would share a lock with the simulator.
RUN = """
import json, resource, subprocess, sys, time
started = time.monotonic()
run = subprocess.run(json.load(sys.stdin), stdout=subprocess.PIPE, text=True)
seconds, used = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
json.dump([seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, run.stdout], sys.stdout)
"""
REPLAY = """
import http.client, json, sys, time
requests = json.load(sys.stdin)
started = time.monotonic()
connection = http.client.HTTPConnection(requests[0][3]["host"])
for method, target, body, headers in requests:
    connection.request(method, target, body.encode() or None, headers)
    reply = connection.getresponse()
    assert reply.read() and reply.status == 200
print(time.monotonic() - started)
"""


@dataclass
class Figures:
    list_seconds: float
    audit_seconds: float
    ratio: float
    cpu_seconds: float
    mib: float


def apart(program: str, given: Any, environment: dict[str, str]) -> Any:
    command = [sys.executable, "-I", "-S", "-c", program]
    output = subprocess.check_output(command, input=json.dumps(given), text=True, env=environment)
    return json.loads(output)


def one_round(cloud: Cloud, operator: Operator) -> tuple[float, ...]:
    cloud.log.clear()
    seconds, cpu, mib, output = apart(RUN, operator.command("audit"), operator.environment)
    size = len(cloud.machines)
    if f"{size // 5} of {size} machines wrong" not in output:
        sys.exit(f"the audit is wrong:\n{output}")
    pages = cloud.log.named(LIST[cloud.provider])
    alone = apart(
        REPLAY, [(it.method, it.target, it.body.decode(), it.headers) for it in pages], {}
    )
    return alone, seconds, seconds / alone, cpu, mib


def measure(name: str, size: int, rounds: int) -> Iterator[tuple[float, Figures]]:
    with CLOUDS[name]() as cloud, tempfile.TemporaryDirectory() as home:
        bad_fleet(cloud, size)
        operator = Operator(Path(home), cloud)
        for delay in DELAYS:
            cloud.api.delay = delay
            columns = zip(*(one_round(cloud, operator) for _ in range(rounds)), strict=True)
            yield delay, Figures(*map(statistics.median, columns))


def misses(figures: Figures, size: int) -> list[str]:
    """Holding a larger fleet to the same ratio, and memory to its size, keeps the cost linear."""
    most_mib = MOST_MIB_PER_10_000 * max(size / 10_000, 1)
    checks = {"time": figures.ratio <= MOST_RATIO, "memory": figures.mib < most_mib}
    return [name for name, holds in checks.items() if not holds]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--clouds", nargs="+", choices=CLOUDS, default=list(CLOUDS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if any(size <= 0 or size % 20 for size in options.sizes) or options.rounds < 1:
        parser.error("give sizes that are multiples of 20, and at least one round")
    if fence.open_links():
        parser.error("this network namespace has a way out; put scripts/fence before the command")

    print("| Cloud | Machines | API delay | List calls | Audit | Ratio | CPU | Peak | Missed |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|---|")
    missed = False
    for name in options.clouds:
        for size in options.sizes:
            for delay, it in measure(name, size, options.rounds):
                missed |= bool(misses(it, size))
                print(
                    f"| {name} | {size:,} | {delay * 1000:.0f} ms | {it.list_seconds:.2f} s "
                    f"| {it.audit_seconds:.2f} s | {it.ratio:.2f} | {it.cpu_seconds:.2f} s "
                    f"| {it.mib:.0f} MiB | {', '.join(misses(it, size))} |",
                    flush=True,
                )
    print(f"\n{os.cpu_count()} cores; load average over 5 minutes {os.getloadavg()[1]:.1f}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
