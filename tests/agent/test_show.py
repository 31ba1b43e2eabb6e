"""`show`, and the facts files that other units read."""

import re
import stat

import pytest

from simulator import faults
from support import process

from .scenery import join_group

AWKWARD_NAME = "a b'c\"d $HOME `id` \\n #;é"
LABEL = re.compile(
    r"([a-z0-9.-]+/)?[A-Za-z0-9][\w.-]{0,62}=([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?"
)


def kubelet_labels(agent):
    [line] = agent.run("show", "--output", "kubelet").expect(0).stdout.splitlines()
    assert all(LABEL.fullmatch(label) for label in line.split(",")), line
    return dict(label.split("=") for label in line.split(","))


def test_json_has_every_fact_with_null_for_the_absent(aws, install):
    machine = aws.launch(group=aws.add_group("db", "partition").name, partition=2)
    assert install(machine).run("show", "--output", "json").expect(0).json() == {
        "provider": "aws",
        "instance_id": machine.id,
        "region": "eu-west-1",
        "zone": "eu-west-1a",
        "zone_id": "euw1-az2",
        "zone_type": None,
        "parent_zone": None,
        "placement_group": "db",
        "placement_strategy": "partition",
        "partition": "2",
        "fault_domain": None,
        "update_domain": None,
        "availability_set": None,
        "unknown": [],
    }


def test_show_writes_nothing(cloud, install):
    machine = join_group(cloud.launch())
    agent = install(machine)
    files = agent.snapshot()
    agent.run("show").expect(0, cloud.provider, machine.zone, machine.region, "web")
    assert (agent.snapshot(), cloud.log.writes()) == (files, [])


def test_show_works_on_a_machine_with_no_rights(cloud, install):
    machine = join_group(cloud.launch())
    machine.identity.denied.add("*")
    facts = install(machine).run("show", "--output", "json").expect(0).json()
    assert facts["zone"] == machine.zone
    assert "placement_strategy" in facts["unknown"]


def test_the_facts_files_hold_what_show_prints_and_anyone_may_read_them(cloud, install):
    machine = join_group(cloud.launch())
    agent = install(machine)
    tight_umask = ["sh", "-c", 'umask 077 && exec "$@"', "sh"]
    process.run([*tight_umask, *agent.command()]).expect(0)

    assert agent.facts() == agent.run("show", "--output", "json").json()
    assert agent.facts()["instance_id"] == machine.id
    environment = agent.read("run/zonetag/facts.env")
    assert environment == agent.run("show", "--output", "env").stdout
    assert f"TOPOLOGY_ZONE={machine.zone}" in environment.splitlines()
    for path, mode in (("", 0o755), ("facts.json", 0o644), ("facts.env", 0o644)):
        assert stat.S_IMODE((agent.root / "run/zonetag" / path).stat().st_mode) == mode


def test_the_environment_file_is_safe_for_a_shell(aws, install):
    agent = install(aws.launch(group=aws.add_group(AWKWARD_NAME, "spread").name))
    agent.run().expect(0)
    script = '. "$0" && printf %s "$TOPOLOGY_PLACEMENT_GROUP"'
    result = process.run(["sh", "-c", script, agent.root / "run/zonetag/facts.env"])
    assert (result.stdout, result.stderr) == (AWKWARD_NAME, "")


def test_a_host_only_run_does_not_forget_what_a_full_run_learned(cloud, install):
    agent = install(join_group(cloud.launch()))
    agent.run().expect(0)
    facts = agent.facts()
    agent.run("--only", "host").expect(0)
    assert agent.facts() == facts


def test_kubelet_labels_are_those_of_the_cloud_provider(cloud, install):
    machine = join_group(cloud.launch())
    labels = kubelet_labels(install(machine))
    restricted = {
        key: value for key, value in labels.items() if re.search(r"(kubernetes|k8s)\.io/", key)
    }
    assert restricted == {
        "topology.kubernetes.io/region": machine.region,
        "topology.kubernetes.io/zone": machine.zone,
    }
    assert labels.get("topology.k8s.aws/zone-id") == {"aws": "euw1-az2"}.get(cloud.provider)


def test_kubernetes_takes_an_unzoned_azure_vms_fault_domain_for_its_zone(azure, install):
    labels = kubelet_labels(install(azure.launch(zone="", fault_domain="1", location="CentralUS")))
    assert labels["topology.kubernetes.io/zone"] == "1"
    assert labels["topology.kubernetes.io/region"] == "centralus"


@pytest.mark.parametrize("zone", ["Room 1, east=a", "r" * 80])
def test_a_label_that_would_stop_the_kubelet_is_left_out_with_a_warning(install, zone):
    agent = install(config=f"machine = {{ zone = '{zone}', region = 'campus' }}")
    assert kubelet_labels(agent) == {"topology.kubernetes.io/region": "campus"}
    assert "topology.kubernetes.io/zone" in agent.run("show", "--output", "kubelet").stderr


def test_show_does_not_wait_minutes_for_a_token(azure, install):
    machine = azure.launch()
    azure.inject(faults.Reply(500), "token", times=None)
    assert install(machine).run("show").expect(75, machine.zone, "(unknown)").seconds < 60
