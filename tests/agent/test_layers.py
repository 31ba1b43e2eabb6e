"""Which sections of the config apply to a machine, and how they merge."""

import pytest

from simulator import faults

from . import expected
from .scenery import dns_servers, join_group, move, with_resolver

FOUR_LAYERS = """
    [zones.EUW1-az2]
    dns = "10.0.0.4"
    tags = { d = "id" }

    [zones.EU-West-1A]
    dns = "10.0.0.3"
    tags = { c = "name", d = "name" }

    [regions.EU-WEST-1]
    dns = "10.0.0.2"
    tags = { b = "region", c = "region", d = "region" }

    [defaults]
    dns = "10.0.0.1"
    tags = { a = "defaults", b = "defaults", c = "defaults", d = "defaults" }
"""


@pytest.mark.parametrize(
    ("zone", "server", "sources"),
    [
        ("eu-west-1a", "10.0.0.4", "defaults region name id"),
        ("eu-west-1b", "10.0.0.2", "defaults region region region"),
        ("us-east-1a", "10.0.0.1", "defaults defaults defaults defaults"),
    ],
)
def test_layers_rank_as_defaults_region_name_id(aws, install, zone, server, sources):
    machine = aws.launch(zone=zone)
    agent = with_resolver(install(machine, FOUR_LAYERS))
    agent.run().expect(0)
    assert [machine.tags[key] for key in "abcd"] == sources.split()
    assert dns_servers(agent) == [server]


def test_an_empty_list_clears(aws, install):
    config = "defaults.dns = '10.0.0.1'\nzones.eu-west-1a.dns = []"
    agent = with_resolver(install(aws.launch(), config))
    agent.run().expect(0)
    assert dns_servers(agent) == []


def test_routes_merge_by_destination(install):
    config = """
        [defaults]
        routes = [
            { to = "10.50.0.0/16", via = "10.0.0.1" },
            { to = "fd00:60::/64", via = "fd00::1" },
        ]
        [zones.room-1]
        routes = { to = "10.50.0.0/16", via = "10.0.0.9" }
    """
    result = install(config=config).run("check", "--zone", "room-1")
    result.expect(0, "10.50.0.0/16", "10.0.0.9", "fd00:60::/64", "fd00::1")
    assert "10.0.0.1" not in result.stdout


def test_network_tags_add_up(gcp, install):
    machine = gcp.launch()
    config = """
        defaults.network-tags = "all"
        regions.us-central1.network-tags = ["central", "all"]
        zones.us-central1-a.network-tags = ["egress-{zone}"]
        zones.us-central1-b.network-tags = ["egress-b"]
    """
    install(machine, config).run().expect(0)
    extra = ["all", "central", "egress-us-central1-a"]
    assert machine.network_tags == extra + expected.network_tags(machine)


def test_one_file_serves_every_cloud(cloud, install):
    config = """
        zones.euw1-az2.tags.site = "aws"
        zones.us-central1-a = { tags.site = "gcp", network-tags = "egress-a" }
        zones.centralus-1.tags.site = "azure"
        machine = { provider = "static", zone = "room-1" }
        zones.room-1.tags.site = "static"
    """
    machine = cloud.launch()
    install(machine, config).run().expect(0)
    assert expected.extras(machine) == {"site": cloud.provider}


def test_a_template_is_left_out_where_a_fact_is_absent(cloud, install):
    config = "defaults.tags = { place = '{region}_{zone}', cell = '{zone}-{placement_group}' }"
    alone, grouped = cloud.launch(), join_group(cloud.launch())
    for machine in (alone, grouped):
        install(machine, config).run().expect(0)
    assert expected.extras(alone) == {"place": f"{alone.region}_{alone.zone}"}
    assert grouped.tags["cell"] == f"{grouped.zone}-web"


def test_with_no_layer_for_it_a_machine_is_tagged_and_loses_its_old_settings(cloud, install):
    machine = cloud.launch()
    first = machine.zone
    config = f"zones.{first} = {{ dns = '10.0.0.1', tags.rack = 'r1' }}\nzones.far-away = {{}}"
    agent = with_resolver(install(machine, config))
    agent.run().expect(0)
    move(machine)

    agent.run().expect(78, machine.zone, f"zones.{first}")

    assert machine.tags == expected.topology(machine)
    assert dns_servers(agent) == []


@pytest.mark.parametrize(("strict", "code"), [("false", 0), ("true", 78)])
def test_strict_zones_wants_a_section_of_the_zones_own(cloud, install, strict, code):
    machine = cloud.launch()
    config = f"strict-zones = {strict}\n[defaults]\n[zones.{cloud.sample_zones[1]}]"
    install(machine, config).run().expect(code)
    assert machine.tags == expected.topology(machine)


def test_an_unknown_selecting_fact_leaves_settings_and_extra_tags_as_they_are(aws, install):
    machine = aws.launch()
    agent = with_resolver(install(machine, FOUR_LAYERS))
    agent.run().expect(0)
    tags = dict(machine.tags)
    aws.inject(faults.Reply(500), "placement/availability-zone-id", times=None)
    machine.identity.denied.add("ec2:DescribeAvailabilityZones")

    agent.run().expect(75, "zone_id")

    assert machine.tags == tags
    assert dns_servers(agent) == ["10.0.0.4"]
    assert agent.facts()["unknown"] == ["zone_id"]


def test_a_zone_id_that_only_the_api_has_still_selects_its_section(aws, install):
    machine = aws.launch(metadata_overrides={"placement/availability-zone-id": None})
    agent = with_resolver(install(machine, FOUR_LAYERS))
    agent.run().expect(0)
    assert (machine.tags["d"], dns_servers(agent)) == ("id", ["10.0.0.4"])
