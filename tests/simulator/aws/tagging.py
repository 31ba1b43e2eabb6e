"""CreateTags, DeleteTags and DescribeTags."""

from __future__ import annotations

import re
from typing import Any

from ..cloud import Disk
from . import iam
from .model import Instance, arn
from .query import FILTERS, PAGING, Call, action, refusal

MAX_TAGS = 50
MAX_KEY_LENGTH = 128
MAX_VALUE_LENGTH = 256
MAX_RESOURCES = 1000
METADATA_KEY = re.compile(r"(?!(\.|\.\.|_index)$)[A-Za-z0-9+\-=.,_:@]+")
WRITE_PARAMETERS = (r"ResourceId\.\d+", r"Tag\.\d+\.(Key|Value)")

Resource = Instance | Disk
Tags = dict[str, str | None]


@action("CreateTags", *WRITE_PARAMETERS, writes=True)
def create_tags(call: Call) -> dict[str, Any]:
    resources, tags = _admit(call)
    if not tags:
        raise refusal(400, "MissingParameter", "The request must contain the parameter tagSet")
    for resource in resources:
        for key, value in tags.items():
            _check_tag(resource, key, value or "")
        if sum(not key.startswith("aws:") for key in {*resource.tags, *tags}) > MAX_TAGS:
            message = "The maximum number of Tags for a resource has been reached."
            raise refusal(400, "TagLimitExceeded", message)
    for resource in resources:
        resource.tags.update({key: value or "" for key, value in tags.items()})
    return {"return": True}


@action("DeleteTags", *WRITE_PARAMETERS, writes=True)
def delete_tags(call: Call) -> dict[str, Any]:
    resources, tags = _admit(call)
    for key in tags:
        _check_key(key)
    for resource in resources:
        # With no tag named, EC2 deletes every user tag.
        everything = {key: None for key in resource.tags if not key.startswith("aws:")}
        for key, value in (tags or everything).items():
            if value is None or resource.tags.get(key) == value:
                resource.tags.pop(key, None)
    return {"return": True}


@action("DescribeTags", FILTERS, PAGING)
def describe_tags(call: Call) -> dict[str, Any]:
    call.authorize()
    call.stop_if_dry_run()
    names = call.filters().get("resource-id") or [*call.cloud.machines, *call.cloud.disks]
    rows = [
        {"resourceId": name, "resourceType": _kind(name), "key": key, "value": value}
        for name in names
        if (resource := _find(call, name))
        for key, value in resource.tags.items()
    ]
    fields = {
        "resource-id": lambda row: [row["resourceId"]],
        "resource-type": lambda row: [row["resourceType"]],
        "key": lambda row: [row["key"]],
        "value": lambda row: [row["value"]],
    }
    page, token = call.page(call.filtered(rows, fields))
    return {"tagSet": page, "nextToken": token}


def _admit(call: Call) -> tuple[list[Resource], Tags]:
    """The resources and tags of a write, once they exist and the caller may change them."""
    names = call.listed("ResourceId.{}")
    if not 1 <= len(names) <= MAX_RESOURCES:
        raise refusal(400, "MissingParameter", "The request must name 1 to 1000 resources")
    keys = call.listed("Tag.{}.Key")
    tags = {key: call.parameters.get(f"Tag.{n}.Value") for n, key in enumerate(keys, 1)}
    if len(tags) < len(keys):
        raise refusal(400, "InvalidParameterValue", "Duplicate tag key specified")
    resources = []
    for name in names:
        resource = _find(call, name)
        if not resource:
            code = "InvalidInstanceID" if _kind(name) == "instance" else "InvalidVolume"
            raise refusal(400, f"{code}.NotFound", f"The {_kind(name)} ID '{name}' does not exist")
        call.authorize(arn(call.region, _kind(name), name), _context(call, name, resource, tags))
        resources.append(resource)
    call.stop_if_dry_run()
    return resources, tags


def _context(call: Call, name: str, resource: Resource, tags: Tags) -> iam.Context:
    context: iam.Context = {"aws:tagkeys": list(tags)}
    context |= {f"aws:requesttag/{key.lower()}": value or "" for key, value in tags.items()}
    for key, value in resource.tags.items():
        context[f"aws:resourcetag/{key.lower()}"] = value
        context[f"ec2:resourcetag/{key.lower()}"] = value
    if call.cloud.knows_aws_arn:
        context["aws:arn"] = arn(call.region, _kind(name), name)
    # The service authorization reference does not list this key for DeleteTags.
    if call.action == "CreateTags" and isinstance(resource, Instance):
        context["ec2:instanceid"] = name
    return context


def _check_key(key: str) -> None:
    if key.lower().startswith("aws:"):
        message = "Tag keys starting with 'aws:' are reserved for internal use"
        raise refusal(400, "InvalidParameterValue", message)
    if not 1 <= len(key) <= MAX_KEY_LENGTH:
        message = f"Tag key exceeds the maximum length of {MAX_KEY_LENGTH} characters"
        raise refusal(400, "InvalidParameterValue", message)


def _check_tag(resource: Resource, key: str, value: str) -> None:
    _check_key(key)
    if len(value) > MAX_VALUE_LENGTH:
        message = f"Tag value exceeds the maximum length of {MAX_VALUE_LENGTH} characters"
        raise refusal(400, "InvalidParameterValue", message)
    in_metadata = isinstance(resource, Instance) and resource.tags_in_metadata
    if in_metadata and not METADATA_KEY.fullmatch(key):
        raise refusal(
            400,
            "InvalidParameterValue",
            f"'{key}' is not a valid tag key. Tag keys must match pattern "
            r"([0-9a-zA-Z\-_+=,.@:]{1,255}), and must not be a reserved name ('.', '..', '_index')",
        )


def _find(call: Call, name: str) -> Resource | None:
    resource = call.cloud.machines.get(name) or call.cloud.disks.get(name)
    return resource if resource and resource.region == call.region else None


def _kind(name: str) -> str:
    return "volume" if name.startswith("vol-") else "instance"
