"""The agent against moto, an EC2 that this project did not write, with signatures checked.

moto's metadata service is static and contradicts its API, so metadata comes from the simulator.
"""

import pytest

from simulator.aws import Zone
from support.moto_server import REGION, started

pytestmark = pytest.mark.xdist_group("moto")

ZONES = ("eu-west-1a", "eu-west-1b")


@pytest.fixture(scope="module")
def moto():
    with started() as server:
        yield server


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
