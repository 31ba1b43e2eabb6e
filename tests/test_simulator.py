"""The simulator refuses what the real services refuse. Otherwise the other tests prove little."""

import json
import urllib.error
import urllib.request

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from simulator import Aws, Azure
from simulator.azure.tagging import SUFFIX
from simulator.gcp import DEFAULT_SCOPES, Account
from simulator.gcp.compute import EMPTY_FINGERPRINT
from simulator.log import Log
from simulator.messages import Request


def status_of(method, url, headers=None, body=None):
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json", **(headers or {})}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method)) as r:
            return r.status
    except urllib.error.HTTPError as error:
        return error.code


def ec2_for(machine, **overrides):
    identity = machine.identity
    options = {
        "aws_access_key_id": identity.access_key,
        "aws_secret_access_key": identity.secret_key,
        "aws_session_token": identity.session_token,
        "region_name": machine.region,
        "endpoint_url": machine.cloud.api_url,
        "config": Config(retries={"total_max_attempts": 1}),
    }
    return boto3.client("ec2", **options | overrides)


def error_of(call, machine, *keys):
    try:
        call(Resources=[machine.id], Tags=[{"Key": key, "Value": "x"} for key in keys])
    except ClientError as error:
        return error.response["Error"]["Code"]
    return None


@pytest.mark.parametrize(
    ("overrides", "keys", "error"),
    [
        ({}, ["team"], None),
        ({"aws_secret_access_key": "wrong"}, ["team"], "AuthFailure"),
        ({"aws_session_token": "wrong"}, ["team"], "AuthFailure"),
        ({"region_name": "us-east-1"}, ["team"], "InvalidInstanceID.NotFound"),
        ({}, ["aws:team"], "InvalidParameterValue"),
        ({}, [f"key-{n}" for n in range(51)], "TagLimitExceeded"),
    ],
)
def test_ec2_checks_signatures_and_tags(aws, overrides, keys, error):
    machine = aws.launch()
    assert error_of(ec2_for(machine, **overrides).create_tags, machine, *keys) == error
    assert bool(machine.tags) == (error is None)


def test_ec2_enforces_a_policys_conditions(aws):
    machine, neighbour = aws.launch(), aws.launch()
    conditions = {
        "ForAllValues:StringLike": {"aws:TagKeys": "topology-*"},
        "StringLike": {"aws:userid": "*:${ec2:InstanceID}"},
    }
    statement = {"Effect": "Allow", "Action": "ec2:*", "Resource": "*", "Condition": conditions}
    machine.identity.policy = {"Version": "2012-10-17", "Statement": statement}
    ec2, denied = ec2_for(machine), "UnauthorizedOperation"
    assert error_of(ec2.create_tags, machine, "topology-zone") is None
    assert error_of(ec2.create_tags, machine, "topology-zone", "Name") == denied
    assert error_of(ec2.create_tags, neighbour, "topology-zone") == denied
    assert error_of(ec2.delete_tags, machine, "topology-zone") == denied


def test_ec2_throttles(start):
    aws = start(Aws(rate_limits=True))
    aws.buckets["write"] = (2, 0.001)
    machine = aws.launch()
    errors = [error_of(ec2_for(machine).create_tags, machine, "a") for _ in range(3)]
    assert errors == [None, None, "RequestLimitExceeded"]


def test_botocore_reads_the_describe_replies(aws):
    machine = aws.launch(zone="us-west-2-lax-1a")
    aws.attach_disk(machine, shared=True)
    aws.add_group("db", "partition")
    ec2 = ec2_for(machine)
    [zone] = ec2.describe_availability_zones(ZoneNames=[machine.zone])["AvailabilityZones"]
    assert (zone["ZoneType"], zone["ParentZoneName"]) == ("local-zone", "us-west-2a")
    [group] = ec2.describe_placement_groups(GroupNames=["db"])["PlacementGroups"]
    assert group["Strategy"] == "partition"
    assert ec2.describe_volumes()["Volumes"][0]["MultiAttachEnabled"] is True


def test_metadata_wants_its_token_or_header(aws, gcp, azure):
    assert status_of("GET", f"{aws.launch().metadata_url}/latest/meta-data/instance-id") == 401
    assert status_of("GET", f"{gcp.launch().metadata_url}/computeMetadata/v1/instance/id") == 403
    url = f"{azure.launch().metadata_url}/metadata/instance?api-version=2023-11-15"
    assert (status_of("GET", url), status_of("GET", url, {"Metadata": "true"})) == (400, 200)


@pytest.mark.parametrize(
    ("account", "change", "status"),
    [
        ({}, {}, 200),
        ({}, {"labelFingerprint": "AAAAAAAAAAA="}, 412),
        ({}, {"labels": {"Team": "web"}}, 400),
        ({"scopes": DEFAULT_SCOPES}, {}, 403),
        ({"allowed": ["compute.instances.get"]}, {}, 403),
    ],
)
def test_gcp_checks_access_fingerprints_and_labels(gcp, account, change, status):
    machine = gcp.launch()
    url = f"{gcp.api_url}/compute/v1/projects/{gcp.project}/zones/{machine.zone}/instances"
    headers = {"Authorization": f"Bearer {gcp.issue_token(Account(**account))}"}
    body = {"labels": {"team": "web"}, "labelFingerprint": EMPTY_FINGERPRINT, **change}
    assert status_of("POST", f"{url}/{machine.name}/setLabels", headers, body) == status
    assert bool(machine.tags) == (status == 200)


def test_azure_checks_audience_names_and_rate(start):
    azure = start(Azure(rate_limits=True))
    azure.buckets["write"] = (2, 0.001)
    machine = azure.launch()

    def merge(name, audience=None):
        url = f"{azure.api_url}{machine.resource_id}{SUFFIX}?api-version=2021-04-01"
        headers = {"Authorization": f"Bearer {azure.issue_token(machine.identity, audience)}"}
        body = {"operation": "Merge", "properties": {"tags": {name: "x"}}}
        return status_of("PATCH", url, headers, body)

    assert merge("a", audience="https://management.chinacloudapi.cn") == 401
    assert [merge("a/b"), merge("a"), merge("b")] == [400, 200, 429]


def test_round_trips_count_only_requests_that_follow_each_other():
    spans = [(0, 2), (1, 3), (3, 5), (3, 4), (6, None)]
    log = Log(
        Request("GET", "/", {}, b"", "", 0, started, service="api", finished=finished)
        for started, finished in spans
    )
    assert log.round_trips() == 3
