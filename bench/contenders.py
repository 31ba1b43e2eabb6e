"""zonetag and the baseline scripts, each on a simulated machine of its own."""

from __future__ import annotations

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simulator import Cloud
from support import process
from support.agent import Agent

BASELINES = Path(__file__).parent / "baselines"
SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
ZONETAG = "zonetag"
SCRIPTS = {
    "aws": ("aws-curl.sh", "aws-boto3.py", "aws-cli.sh"),
    "gcp": ("gcp-curl.sh",),
    "azure": ("azure-curl.sh",),
}
SLOW = ("aws-boto3.py", "aws-cli.sh")


@dataclass
class Contender:
    name: str
    machine: Any
    root: Path
    command: list[str]
    env: dict[str, str]

    def make_new(self) -> None:
        """Makes the next run a first boot."""
        self.machine.tags, self.machine.network_tags = {}, []
        for state in ("run/zonetag", "var/lib/zonetag", "home"):
            shutil.rmtree(self.root / state, ignore_errors=True)
        for directory in ("var/lib", "home"):
            (self.root / directory).mkdir(parents=True, exist_ok=True)

    def expect_tagged(self) -> None:
        key = "topology-zone" if self.name == ZONETAG else "zone"
        if self.machine.tags.get(key) != self.machine.zone:
            raise SystemExit(f"{self.name} left its machine with the tags {self.machine.tags}")


def enter_all(cloud: Cloud, scratch: Path, aws_cli: Path) -> list[Contender]:
    """zonetag comes first."""
    agent = Agent(scratch / ZONETAG, cloud.launch())
    env = process.clean_environment()
    contenders = [Contender(ZONETAG, agent.machine, agent.root, agent.command(), env)]
    for name in SCRIPTS[cloud.provider]:
        machine, root = cloud.launch(), scratch / name
        command = [sys.executable] * name.endswith(".py") + [str(BASELINES / name)]
        own = {"HOME": str(root / "home"), "PATH": f"{process.SYSTEM_PATH}:{aws_cli}"}
        contenders.append(Contender(name, machine, root, command, env | own | _endpoints(machine)))
    return contenders


def _endpoints(machine: Any) -> dict[str, str]:
    metadata, api = machine.metadata_url, machine.cloud.api_url
    return {
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata,
        "AWS_ENDPOINT_URL": api,
        "AWS_CA_BUNDLE": str(SYSTEM_BUNDLE),  # in place of botocore's own copy
        "GCE_METADATA_HOST": metadata.removeprefix("http://"),
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"{api}/compute/v1/",
        "AZURE_IMDS_ENDPOINT": metadata,
        "AZURE_ARM_ENDPOINT": api,
    }
