"""What a guest can read: the metadata service, and a config drive made with Nova's own tools."""

from __future__ import annotations

import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..cloud import secret
from ..messages import Answer, Request, html_response, json_response
from .model import PROJECT_ID, Server

VERSIONS = ("2012-08-10", "2013-04-04", "2015-10-15", "2018-08-27", "2020-10-14", "latest")
ISO_OPTIONS = ("-ldots", "-allow-lowercase", "-allow-multidot", "-l", "-quiet", "-J", "-r")


def meta_data(server: Server) -> dict[str, Any]:
    return {
        "uuid": server.id,
        **({"meta": server.tags} if server.tags else {}),
        "hostname": f"{server.name}.novalocal",
        "name": server.name,
        "launch_index": 0,
        "availability_zone": server.zone or None,
        "random_seed": secret("seed") + "A" * 660,
        "project_id": PROJECT_ID,
        "devices": [],
    }


def resolve(request: Request) -> Callable[[], Answer]:
    request.name = request.path.rpartition("/")[2]
    paths = [f"/openstack/{version}/meta_data.json" for version in VERSIONS]
    if request.method != "GET" or request.path not in paths:
        return lambda: html_response(404, "404 Not Found")
    return lambda: json_response(meta_data(request.machine))


def write_drive_files(server: Server, directory: Path) -> None:
    for version in VERSIONS:
        folder = directory / "openstack" / version
        folder.mkdir(parents=True)
        (folder / "user_data").write_text(secret("user-data"))
        (folder / "meta_data.json").write_text(json.dumps(meta_data(server)))


def make_drive(server: Server, image: Path, kind: str = "iso9660") -> None:
    """Writes the drive as it would be made now. `kind` is "iso9660" or "vfat"."""
    image.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as files:
        write_drive_files(server, Path(files))
        commands: dict[str, list[list[Any]]] = {
            "iso9660": [["genisoimage", "-o", image, *ISO_OPTIONS, "-V", "config-2", files]],
            "vfat": [
                ["/sbin/mkfs.vfat", "-C", "-n", "config-2", image, str(64 * 1024)],
                ["mcopy", "-s", "-i", image, f"{files}/openstack", "::"],
            ],
        }
        for command in commands[kind]:
            subprocess.run(command, check=True, capture_output=True)
