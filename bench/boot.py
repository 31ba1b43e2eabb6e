"""One machine's boot: zonetag beside the scripts, taking turns on one simulator."""

from __future__ import annotations

import itertools
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from simulator import Aws, Azure, Cloud, Gcp
from support import process

from . import timing
from .contenders import SCRIPTS, SLOW, SYSTEM_BUNDLE, ZONETAG, Contender, enter_all
from .namespaces import Namespaces, apart
from .page import CLOUDS, Section
from .timing import Cost

METADATA_DELAY_MS = 1
API_DELAY_MS = 100
FEWEST_RUNS = 5
MOST_ROUND_TRIPS = {"aws": 1, "gcp": 4, "azure": 2}
FIRST, AGAIN = "first boot", "nothing changed"
HTTP, TLS = "HTTP", "TLS"


@dataclass
class Series:
    """The runs of one contender in one case."""

    costs: list[Cost] = field(default_factory=list)
    trips: list[int] = field(default_factory=list)
    requests: int = 0
    writes: int = 0
    peak_mib: float = 0

    @property
    def cost(self) -> Cost:
        return Cost.median(self.costs)


@dataclass
class Result:
    prompt: Series = field(default_factory=Series)  # with no delay
    delayed: Series = field(default_factory=Series)

    @property
    def round_trips(self) -> int:
        return statistics.median_high(self.delayed.trips)


# By provider, transport, FIRST or AGAIN, and contender.
Results = dict[tuple[str, str, str, str], Result]


def measure(section: Section, scratch: Path, runs: int, aws_cli: Path) -> None:
    results: Results = {}
    for cloud_type, transport in itertools.product((Aws, Gcp, Azure), (HTTP, TLS)):
        place = scratch / f"{cloud_type.provider}-{transport}"
        found = apart(_stage, cloud_type, transport, place, aws_cli, runs)
        results |= {(cloud_type.provider, transport, *key): found[key] for key in found}
    for provider in CLOUDS:
        _judge(section, results, provider)
    megabytes = process.binary().stat().st_size / 1e6
    section.target("Static binary", "7 MB at most", f"{megabytes:.2f} MB", megabytes <= 7)
    for boot in (FIRST, AGAIN):
        _tabulate(section, results, boot)


def _stage(
    namespaces: Namespaces,
    cloud_type: type[Cloud],
    transport: str,
    place: Path,
    aws_cli: Path,
    runs: int,
) -> dict[tuple[str, str], Result]:
    with cloud_type(tls=transport == TLS) as cloud:
        contenders = enter_all(cloud, place, aws_cli)
        namespaces.keep_in_memory(contenders[0].root / "run")
        if cloud.ca_file:
            # Beside the system's own roots, so that all pay for loading those.
            bundle = place / "bundle.pem"
            bundle.write_text(SYSTEM_BUNDLE.read_text() + cloud.ca_file.read_text())
            namespaces.bind(bundle, SYSTEM_BUNDLE)
        return _race(cloud, contenders, runs)


def _race(cloud: Cloud, contenders: list[Contender], runs: int) -> dict[tuple[str, str], Result]:
    results = {(boot, each.name): Result() for each in contenders for boot in (FIRST, AGAIN)}

    def take_turn(contender: Contender, delayed: bool) -> None:
        contender.make_new()
        for boot in (FIRST, AGAIN):
            result = results[boot, contender.name]
            series = result.delayed if delayed else result.prompt
            cloud.log.clear()
            series.costs.append(timing.time_once(contender.command, contender.env))
            series.trips.append(cloud.log.round_trips())
            series.requests, series.writes = len(cloud.log), len(cloud.log.writes())
            contender.expect_tagged()

    # This also warms the page cache.
    for contender in contenders:
        contender.make_new()
        for boot in (FIRST, AGAIN):
            peak = timing.peak_mib(contender.command, contender.env)
            results[boot, contender.name].prompt.peak_mib = peak

    rounds = runs // 4 if cloud.ca_file else runs
    slow_every = max(1, rounds // FEWEST_RUNS)
    for number, contender in itertools.product(range(max(rounds, FEWEST_RUNS)), contenders):
        if contender.name not in SLOW or number % slow_every == 0:
            take_turn(contender, delayed=False)
    cloud.metadata.delay, cloud.api.delay = METADATA_DELAY_MS / 1000, API_DELAY_MS / 1000
    for _, contender in itertools.product(range(FEWEST_RUNS), contenders):
        take_turn(contender, delayed=True)
    return results


def _judge(section: Section, results: Results, provider: str) -> None:
    def advantage(transport: str, cost: str) -> float:
        def of(name: str) -> float:
            return getattr(results[provider, transport, FIRST, name].prompt.cost, cost)

        return min(map(of, SCRIPTS[provider])) / of(ZONETAG)

    def target(measure: str, goal: str, found: str, met: bool) -> None:
        section.target(f"{CLOUDS[provider]}: {measure}", goal, found, met)

    wall, cpu = advantage(HTTP, "wall_ms"), advantage(HTTP, "cpu_ms")
    target("wall time, against the fastest script", "4× less", f"{wall:.1f}×", wall >= 4)
    target("CPU, against the fastest script", "8× less", f"{cpu:.1f}×", cpu >= 8)

    first, most = results[provider, HTTP, FIRST, ZONETAG], MOST_ROUND_TRIPS[provider]
    trips = first.round_trips
    target("API round trips, first boot", f"{most} at most", str(trips), trips <= most)
    on_top = first.delayed.cost.wall_ms - trips * API_DELAY_MS
    target("time on top of them", "under 20 ms", f"{on_top:.1f} ms", on_top < 20)

    again = results[provider, HTTP, AGAIN, ZONETAG]
    trips = again.round_trips
    target("API round trips, nothing changed", "1", str(trips), trips == 1)
    if provider != "aws":
        writes = again.delayed.writes
        target("writes, nothing changed", "0", str(writes), writes == 0)

    wall, cpu = advantage(TLS, "wall_ms"), advantage(TLS, "cpu_ms")
    found = f"{wall:.1f}× and {cpu:.1f}× less"
    target("wall time and CPU with TLS", "less than each script", found, min(wall, cpu) > 1)
    peak = results[provider, TLS, FIRST, ZONETAG].prompt.peak_mib
    target("memory with TLS", "under 10 MiB", f"{peak:.1f} MiB", peak < 10)


def _tabulate(section: Section, results: Results, wanted_boot: str) -> None:
    header = ("Cloud", "API", "Program", "Wall ms", "CPU ms", "Peak MiB", "Requests")
    rows = [
        (
            *(CLOUDS[provider], transport, name),
            *(result.prompt.cost.wall_ms, result.prompt.cost.cpu_ms, result.prompt.peak_mib),
            *(result.delayed.requests, result.round_trips, result.delayed.cost.wall_ms),
        )
        for (provider, transport, boot, name), result in results.items()
        if boot == wanted_boot
    ]
    section.table(wanted_boot.capitalize(), (*header, "API round trips", "Wall ms, delayed"), rows)
