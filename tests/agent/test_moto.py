"""The agent against moto, an EC2 that this project did not write, with signatures checked.

moto's metadata service is static and contradicts its API, so metadata comes from the simulator.
"""

import json
import socket
import subprocess
import sys
import time
import urllib.request

import boto3
import pytest

from simulator.aws import Zone
from support import process

pytestmark = pytest.mark.xdist_group("moto")

REGION = "eu-west-1"
ZONES = ("eu-west-1a", "eu-west-1b")


def policy(*actions, **fields):
    statement = {"Effect": "Allow", "Action": actions, **(fields or {"Resource": "*"})}
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


class Moto:
    def __init__(self, url):
        self.url = url
        iam = self.client("iam", "setup", "setup")
        iam.create_user(UserName="operator")
        iam.put_user_policy(UserName="operator", PolicyName="all", PolicyDocument=policy("*"))
        key = iam.create_access_key(UserName="operator")["AccessKey"]
        self.ec2 = self.client("ec2", key["AccessKeyId"], key["SecretAccessKey"])
        self.roles = {
            "tagger": self.assume_role(iam, "tagger", "ec2:*Tags", "ec2:Describe*"),
            "reader": self.assume_role(iam, "reader", "ec2:Describe*"),
        }
        # From here on moto checks every request's signature and action.
        headers = {"Content-Type": "text/plain"}
        urllib.request.urlopen(urllib.request.Request(f"{url}/moto-api/reset-auth", b"0", headers))

    def client(self, service, access_key, secret_key):
        session = boto3.Session(access_key, secret_key, region_name=REGION)
        return session.client(service, endpoint_url=self.url)

    def assume_role(self, iam, name, *actions):
        trust = policy("sts:AssumeRole", Principal={"Service": "ec2.amazonaws.com"})
        role = iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)["Role"]
        iam.put_role_policy(RoleName=name, PolicyName=name, PolicyDocument=policy(*actions))
        sts = self.client("sts", "setup", "setup")
        return sts.assume_role(RoleArn=role["Arn"], RoleSessionName=name)["Credentials"]

    def tags(self, resource):
        filters = [{"Name": "resource-id", "Values": [resource]}]
        return {tag["Key"]: tag["Value"] for tag in self.ec2.describe_tags(Filters=filters)["Tags"]}

    def select(self, key, value):
        reply = self.ec2.describe_instances(Filters=[{"Name": f"tag:{key}", "Values": [value]}])
        return {i["InstanceId"] for found in reply["Reservations"] for i in found["Instances"]}


@pytest.fixture(scope="module")
def moto():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    environment = process.clean_environment({"MOTO_EC2_LOAD_DEFAULT_AMIS": "false"})
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_listening(port):
                assert server.poll() is None, "moto did not start"
                time.sleep(0.2)
            yield Moto(f"http://127.0.0.1:{port}")
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def launch(moto, aws, install):
    """Launches an instance in moto, and returns its agent. They are untagged afterwards."""
    for zone in moto.ec2.describe_availability_zones()["AvailabilityZones"]:
        aws.zones[zone["ZoneName"]] = Zone(zone["ZoneName"], zone["ZoneId"], REGION)
    aws.api_url = moto.url
    launched = []

    def launch_one(zone=ZONES[0], config=None, tags=None, role="tagger"):
        options = {"ImageId": "ami-12345678", "MinCount": 1, "MaxCount": 1}
        [instance] = moto.ec2.run_instances(Placement={"AvailabilityZone": zone}, **options)[
            "Instances"
        ]
        machine = aws.launch(id=instance["InstanceId"], zone=zone)
        launched.append(machine.id)
        if tags:
            pairs = [{"Key": key, "Value": value} for key, value in tags.items()]
            moto.ec2.create_tags(Resources=[machine.id], Tags=pairs)
        machine.identity.access_key = moto.roles[role]["AccessKeyId"]
        machine.identity.secret_key = moto.roles[role]["SecretAccessKey"]
        machine.identity.session_token = moto.roles[role]["SessionToken"]
        return install(machine, config)

    yield launch_one
    moto.ec2.delete_tags(Resources=launched, Tags=[{"Key": "topology-zone"}])


def test_a_tag_filter_returns_exactly_each_zones_instances(moto, launch):
    copied = {"topology-zone": ZONES[0]}
    fleet = {zone: [launch(zone), launch(zone, tags=copied), launch(zone)] for zone in ZONES}
    for agents in fleet.values():
        for agent in agents:
            agent.run().expect(0)
    for zone, agents in fleet.items():
        assert moto.select("topology-zone", zone) == {agent.machine.id for agent in agents}


def test_dry_run_apply_and_revert(moto, launch):
    foreign = {"Name": "web"}
    agent = launch(config="defaults.tags.team = 'web'", tags={**foreign, "topology-partition": "2"})
    machine = agent.machine
    agent.run("--dry-run", "--exit-code").expect(3, "topology-partition")
    assert moto.tags(machine.id) == {**foreign, "topology-partition": "2"}

    agent.run().expect(0)
    assert moto.tags(machine.id) == {
        **foreign,
        "team": "web",
        "topology-region": REGION,
        "topology-zone": ZONES[0],
        "topology-zone-id": machine.zone_id,
    }
    agent.run("--dry-run", "--exit-code").expect(0)

    agent.run("revert").expect(0)
    assert moto.tags(machine.id) == foreign


def test_volumes_are_tagged(moto, launch):
    agent = launch(config="tagging.disks = true")
    agent.run().expect(0)
    attached = [{"Name": "attachment.instance-id", "Values": [agent.machine.id]}]
    [volume] = moto.ec2.describe_volumes(Filters=attached)["Volumes"]
    assert moto.tags(volume["VolumeId"])["topology-zone"] == ZONES[0]


def test_online_check_as_far_as_moto_goes(moto, launch):
    """moto answers 500 to DescribePlacementGroups, so that one trial cannot pass."""
    agent = launch(config="[zones.eu-west-1a]\n[zones.eu-west-1c]\n[zones.eu-west-1x]")
    report = agent.run("check", "--online", "--output", "json").json()
    zone, groups = report["failures"]
    assert zone["exit_code"] == 78 and "no zone eu-west-1x" in zone["message"]
    assert groups["message"].startswith("ec2:DescribePlacementGroups: HTTP 500")
    assert {"allowed: ec2:CreateTags", "allowed: ec2:DeleteTags"} <= set(report["notes"])
    assert moto.tags(agent.machine.id) == {}


def test_moto_does_check_signatures(moto, launch):
    agent = launch()
    agent.machine.identity.secret_key = "another-key"
    agent.run().expect(77, "AuthFailure")
    assert moto.tags(agent.machine.id) == {}


def test_moto_does_check_actions(launch):
    launch(role="reader").run().expect(77, "ec2:CreateTags")
