"""The main job on every cloud: first boot, second boot, a move, and a dry run."""

import pytest

from . import expected
from .scenery import GROUP_STRATEGY, dns_servers, join_group, leave_group, move, with_resolver


def two_zones(cloud):
    first, second = cloud.sample_zones[:2]
    return f"""
        [zones.{first}]
        dns = "10.10.1.2"
        tags = {{ rack = "r1", only-first = "yes" }}

        [zones.{second}]
        dns = "10.10.2.2"
        tags = {{ rack = "r2" }}
    """


def test_first_boot_with_no_config_tags_the_machine_and_leaves_the_host_alone(cloud, install):
    machine, neighbour = cloud.launch(), cloud.launch()
    agent = with_resolver(install(machine))
    agent.run().expect(0, "topology-zone", machine.zone)
    assert machine.tags == expected.topology(machine)
    assert neighbour.tags == {}
    assert dns_servers(agent) == []


def test_first_boot_applies_the_zone_settings(cloud, install):
    machine = cloud.launch(tags={"owner": "ops"})
    agent = with_resolver(install(machine, two_zones(cloud)))
    agent.run("apply").expect(0)
    assert machine.tags == {
        **expected.topology(machine),
        "owner": "ops",
        "rack": "r1",
        "only-first": "yes",
    }
    assert dns_servers(agent) == ["10.10.1.2"]


def test_second_boot_changes_nothing(cloud, install):
    machine = cloud.launch()
    agent = with_resolver(install(machine, two_zones(cloud)))
    agent.run().expect(0)
    tags, files = dict(machine.tags), agent.snapshot()
    cloud.log.clear()

    agent.run().expect(0)

    assert machine.tags == tags
    assert agent.snapshot() == files
    if cloud.provider != "aws":
        assert cloud.log.writes() == []


def test_a_machine_that_moved_gets_the_new_zone_and_loses_the_old(cloud, install):
    machine = cloud.launch(tags={"owner": "ops"})
    agent = with_resolver(install(machine, two_zones(cloud)))
    agent.run().expect(0)
    move(machine)

    agent.run().expect(0)

    assert machine.tags == {**expected.topology(machine), "owner": "ops", "rack": "r2"}
    assert dns_servers(agent) == ["10.10.2.2"]
    assert agent.facts()["zone"] == cloud.sample_zones[1]


def test_a_group_is_tagged_until_the_machine_leaves_it(cloud, install):
    machine = join_group(cloud.launch())
    agent = install(machine)
    agent.run().expect(0)
    assert expected.extras(machine) == {
        "topology-placement-group": "web",
        "topology-placement-strategy": GROUP_STRATEGY[cloud.provider],
    }

    leave_group(machine)
    agent.run().expect(0)
    assert machine.tags == expected.topology(machine)


def test_a_tag_that_someone_changed_is_put_right(cloud, install):
    machine = cloud.launch()
    agent = install(machine)
    agent.run().expect(0)
    machine.tags["topology-zone"] = "elsewhere"
    del machine.tags["topology-region"]
    agent.run().expect(0)
    assert machine.tags == expected.topology(machine)


def test_a_dry_run_shows_the_plan_with_its_sources_and_writes_nothing(cloud, install):
    machine = cloud.launch(tags={"topology-partition": "stale"})
    agent = with_resolver(install(machine, two_zones(cloud)))
    files = agent.snapshot()

    result = agent.run("--dry-run")

    result.expect(0, "topology-zone", "topology-partition", "10.10.1.2", f"zones.{machine.zone}")
    assert agent.snapshot() == files
    assert cloud.log.writes() == []
    assert machine.tags == {"topology-partition": "stale"}


def test_exit_code_tells_drift_from_none(cloud, install):
    machine = cloud.launch()
    agent = with_resolver(install(machine, two_zones(cloud)))
    agent.run("--dry-run", "--exit-code").expect(3)
    agent.run().expect(0)
    agent.run("--dry-run", "--exit-code").expect(0)
    machine.tags["rack"] = "wrong"
    agent.run("--dry-run", "--exit-code").expect(3, "rack")


def test_only_host_never_asks_for_credentials(cloud, install):
    agent = with_resolver(install(cloud.launch(), two_zones(cloud)))
    agent.run("--only", "host").expect(0)
    assert dns_servers(agent) == ["10.10.1.2"]
    assert cloud.log.of("api") == []
    assert ("credentials" if cloud.provider == "aws" else "token") not in cloud.log.names(
        "metadata"
    )


def test_only_tags_leaves_the_host_alone(cloud, install):
    machine = cloud.launch()
    agent = with_resolver(install(machine, two_zones(cloud)))
    agent.run("--only", "tags").expect(0)
    assert machine.tags["rack"] == "r1"
    assert dns_servers(agent) == []


def test_tagging_can_be_turned_off(cloud, install):
    agent = with_resolver(install(cloud.launch(), two_zones(cloud) + "[tagging]\nenabled = false"))
    agent.run().expect(0)
    assert cloud.log.of("api") == []
    assert dns_servers(agent) == ["10.10.1.2"]


def test_the_prefix_can_be_changed(cloud, install):
    machine = cloud.launch(tags={"topology-partition": "theirs"})
    install(machine, "tagging.prefix = 'at-'").run().expect(0)
    assert machine.tags == {**expected.topology(machine, "at-"), "topology-partition": "theirs"}


def test_a_denied_tag_does_not_stop_the_host_half(cloud, install):
    machine = cloud.launch()
    permission = expected.WRITE_PERMISSION[cloud.provider]
    machine.identity.denied.add(permission)
    agent = with_resolver(install(machine, two_zones(cloud)))
    agent.run("--timeout", "10s").expect(77, permission)
    assert dns_servers(agent) == ["10.10.1.2"]


def test_a_failed_host_half_does_not_stop_the_tags(cloud, install):
    machine = cloud.launch()
    agent = with_resolver(install(machine, two_zones(cloud)))
    agent.write("run/systemd/resolved.conf.d", "a file where the folder should be")
    agent.run().expect(1, "resolved.conf.d")
    assert machine.tags["topology-zone"] == machine.zone


@pytest.mark.parametrize("boot", ["first", "second"])
def test_api_round_trips_in_sequence(cloud, install, boot):
    agent = install(cloud.launch())
    if boot == "second":
        agent.run().expect(0)
        cloud.log.clear()
    cloud.api.delay = 0.5
    agent.run().expect(0)
    most = {"aws": 1, "azure": 2, "gcp": 4}[cloud.provider] if boot == "first" else 1
    assert 1 <= cloud.log.round_trips() <= most, cloud.log.names()
