#!/usr/bin/env python3
"""Tags this EC2 instance with its placement: urllib reads, boto3 writes."""

import os
import sys
import time
import urllib.error
import urllib.request

import boto3

for name in ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_ENDPOINT_URL"):
    if not os.environ.get(name):
        sys.exit(f"{name} is required")

IMDS = os.environ["AWS_EC2_METADATA_SERVICE_ENDPOINT"].rstrip("/")


def fetch(path, headers, method="GET"):
    request = urllib.request.Request(f"{IMDS}/latest/{path}", headers=headers, method=method)
    for pause in (1, 2, 4, None):
        try:
            with urllib.request.urlopen(request, timeout=10) as reply:
                return reply.read().decode()
        except OSError as error:
            if pause is None or getattr(error, "code", 500) not in (429, 500, 502, 503, 504):
                raise
            time.sleep(pause)


token = fetch("api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"}, "PUT")


def meta(path):
    return fetch(f"meta-data/{path}", {"X-aws-ec2-metadata-token": token})


tags = {
    "zone": meta("placement/availability-zone"),
    "zone-id": meta("placement/availability-zone-id"),
    "region": meta("placement/region"),
}
try:
    tags["placement-group"] = meta("placement/group-name")
except urllib.error.HTTPError as error:
    if error.code != 404:  # 404 means "not in a group"
        raise

# Time-outs and retries are boto3's defaults.
ec2 = boto3.client("ec2", region_name=tags["region"], endpoint_url=os.environ["AWS_ENDPOINT_URL"])
ec2.create_tags(
    Resources=[meta("instance-id")],
    Tags=[{"Key": key, "Value": value} for key, value in tags.items()],
)
