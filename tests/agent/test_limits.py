"""A machine that already has nearly as many tags as its cloud allows."""

from . import expected

MOST_TAGS = {"aws": 50, "gcp": 64, "azure": 50}


def nearly_full(cloud, room_for_extras):
    machine = cloud.launch()
    count = MOST_TAGS[cloud.provider] - len(expected.topology(machine)) - room_for_extras
    foreign = {f"foreign-{n}": "x" for n in range(count)}
    machine.tags.update(foreign)
    return machine, foreign


def test_placement_comes_before_extra_tags(cloud, install):
    machine, foreign = nearly_full(cloud, 0)
    install(machine, "defaults.tags.team = 'web'").run().expect(78, "team")
    assert machine.tags == {**foreign, **expected.topology(machine)}


def test_stale_tags_make_room(cloud, install):
    machine, foreign = nearly_full(cloud, 0)
    machine.tags |= {"topology-partition": "stale", "topology-parent-zone": "stale"}
    install(machine).run().expect(0)
    assert machine.tags == {**foreign, **expected.topology(machine)}


def test_with_no_room_the_run_fails_and_no_foreign_tag_is_lost(cloud, install):
    machine, foreign = nearly_full(cloud, -1)
    install(machine).run().expect(1, str(MOST_TAGS[cloud.provider]))
    assert machine.tags.items() >= foreign.items()
