"""The tables of docs/performance.md."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

from support.process import REPOSITORY

PATH = REPOSITORY / "docs/performance.md"
CLOUDS = {"aws": "AWS", "gcp": "GCP", "azure": "Azure"}

Row = Sequence[object]


class Section:
    """What one part of the benchmark found: its targets first, then its tables."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.all_met = True
        self._targets: list[Row] = []
        self._tables: list[str] = []
        self._load = os.getloadavg()[0]

    def target(self, measure: str, goal: str, found: str, met: bool) -> None:
        self.all_met &= met
        self._targets.append((measure, goal, found, "met" if met else "**missed**"))

    def table(self, title: str, header: Row, rows: Sequence[Row]) -> None:
        self._tables.append(f"### {title}\n\n{_table(header, rows)}")

    def markdown(self) -> str:
        targets = _table(("Measure", "Target", "Measured", "Result"), self._targets)
        return "\n\n".join([self._hardware(), targets, *self._tables]) + "\n"

    def write(self) -> None:
        """Replaces what stands between this section's two marks in the page."""
        start, end = f"<!-- bench/run {self.name} -->\n", f"<!-- end of {self.name} -->"
        before, rest = PATH.read_text().split(start)
        PATH.write_text(f"{before}{start}{self.markdown()}{end}{rest.split(end)[1]}")

    def _hardware(self) -> str:
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        processor = model[1] if model else platform.machine()
        linux = platform.release().partition("-")[0]
        return (
            f"Measured on {os.cpu_count()} cores of {processor}, Linux {linux}, "
            f"with a load average of {self._load:.1f} at the start."
        )


def _table(header: Row, rows: Sequence[Row]) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    rule = ["---" if isinstance(value, str) else "--:" for value in rows[0]]
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in [header, rule, *rows])
