"""Faults that every cloud can have."""

import ipaddress
import os
import select
import socket
import subprocess

import pytest

from simulator import PLANTED_SECRET, faults
from support import process

from . import expected
from .scenery import dns_servers, join_group, with_own_mounts, with_resolver

PASSING = {
    "reset": faults.Reset(),
    "lost reply": faults.Reset(applied=True),
    "truncated": faults.Truncated(),
    "408": faults.Reply(408),
    "429": faults.Reply(429),
    "500": faults.Html(500),
    "502": faults.Html(502),
    "503": faults.Reply(503, "busy"),
    "504": faults.Html(504),
    "web page": faults.Html(),
    "endless": faults.Endless(),
}


@pytest.mark.parametrize("service", ["metadata", "api"])
@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_and_the_wait_is_logged(cloud, install, service, fault):
    machine = cloud.launch(tags={"owner": "ops"})
    match = expected.WRITE[cloud.provider] if service == "api" else None
    rule = cloud.inject(PASSING[fault], match, service=service)
    result = install(machine).run().expect(0)
    assert rule.hits
    assert machine.tags == {**expected.topology(machine), "owner": "ops"}
    assert "trying again" in result.stderr


def test_a_hung_metadata_request_is_tried_again(cloud, install):
    machine = cloud.launch()
    cloud.inject(faults.Hang())
    install(machine).run().expect(0)
    assert machine.tags == expected.topology(machine)


def test_retry_after_is_honoured(cloud, install):
    write = expected.WRITE[cloud.provider]
    cloud.inject(faults.Reply(429, headers={"Retry-After": "4"}), write)
    install(cloud.launch()).run().expect(0)
    first, second = cloud.log.named(write)[:2]
    assert second.started - first.finished >= 4


@pytest.mark.parametrize("outage", ["hangs", "refuses"])
def test_with_no_api_the_host_is_configured_and_the_run_ends_at_the_deadline(
    cloud, install, outage
):
    if outage == "hangs":
        cloud.inject(faults.Hang(), service="api", times=None)
    else:
        cloud.api.down()
    agent = with_resolver(install(cloud.launch(), "defaults.dns = '10.0.0.1'"))
    result = agent.run("--timeout", "3s").expect(75, "NAT", "proxy", "private endpoint")
    assert 2 < result.seconds < 10
    assert dns_servers(agent) == ["10.0.0.1"]


def test_with_no_metadata_nothing_is_changed(cloud, install):
    machine = cloud.launch()
    agent = with_resolver(install(machine, "defaults.dns = '10.0.0.1'"))
    agent.run().expect(0)
    facts = agent.facts()
    cloud.metadata.down()
    cloud.log.clear()

    result = agent.run("--timeout", "2s").expect(75, "metadata")

    assert result.seconds < 10
    assert (cloud.log, dns_servers(agent), agent.facts()) == ([], ["10.0.0.1"], facts)


@pytest.mark.parametrize(
    "fault",
    [faults.Html(404), faults.Html(200), faults.Reply(503, "Gateway notice")],
    ids=["404 page", "200 page", "503"],
)
def test_error_text_from_any_metadata_key_reaches_no_tag_or_file(cloud, install, fault):
    install(join_group(cloud.launch())).run().expect(0)
    for key in sorted(set(cloud.log.names("metadata"))):
        cloud.script.clear()
        cloud.inject(fault, key)
        agent = install(join_group(cloud.launch()))
        agent.run("--timeout", "20s")
        files = [content for content, _ in agent.snapshot().values() if content]
        assert "gateway" not in f"{agent.machine.tags}{files}".lower(), key
        assert agent.machine.tags.get("topology-zone") in (None, agent.machine.zone), key


@pytest.mark.parametrize("service", ["metadata", "api"])
def test_a_redirect_is_not_followed(cloud_type, start, install, service):
    cloud, other = start(cloud_type()), start(cloud_type())
    cloud.inject(faults.Redirect(other.api_url), service=service, times=None)
    install(cloud.launch()).run("--timeout", "10s").expect(75, "redirect")
    assert other.log == []


@pytest.mark.parametrize("service", ["metadata", "api"])
def test_an_endless_reply_is_cut_off(cloud, install, service):
    cloud.inject(faults.Endless(), service=service, times=None)
    install(cloud.launch()).run("--timeout", "60s").expect(75, "4 MiB")


def test_a_web_page_with_status_200_is_not_success(cloud, install):
    cloud.inject(faults.Html(), expected.WRITE[cloud.provider], times=None)
    install(cloud.launch()).run("--timeout", "10s").expect(75)


def test_temporary_wins_where_several_things_failed(cloud, install):
    cloud.api.down()
    agent = install(cloud.launch(), "[zones.far-away]")
    agent.run("--timeout", "1s").expect(75, "far-away")


class SilentResolver:
    """A DNS server that never answers, and the only one for a command that `wrap` made."""

    def __init__(self, resolv_conf, server):
        # Port 53 is a given, so each worker of a parallel run needs an address of its own.
        address = str(ipaddress.ip_address("127.128.0.0") + os.getpid())
        server.bind((address, 53))
        resolv_conf.write_text(f"nameserver {address}\noptions timeout:30\n")
        self.resolv_conf, self.server = resolv_conf, server

    def wrap(self, command):
        return with_own_mounts('mount --bind "$0" /etc/resolv.conf', self.resolv_conf, command)

    def was_asked(self):
        return bool(select.select([self.server], [], [], 0)[0])


@pytest.fixture
def resolver(tmp_path, start):
    return SilentResolver(tmp_path / "resolv.conf", start(socket.socket(type=socket.SOCK_DGRAM)))


def test_slow_starting_metadata_needs_no_dns(cloud, install, resolver):
    machine = cloud.launch()
    agent = install(machine)
    cloud.metadata.down()
    cloud.inject(faults.Reply(503))
    command = resolver.wrap(agent.command())
    with subprocess.Popen(command, env=agent.environment(), stderr=subprocess.PIPE) as run:
        refusals = [run.stderr.readline(), run.stderr.readline()]
        cloud.metadata.up()
        run.communicate()
    assert all(b"refused" in line for line in refusals), refusals
    assert (run.returncode, machine.tags) == (0, expected.topology(machine))
    assert not resolver.was_asked()


def test_a_name_look_up_that_hangs_does_not_outlast_the_deadline(cloud, install, resolver):
    flags = ("--api-url", "https://api.example", "--timeout", "2s")
    result = process.run(resolver.wrap(install(cloud.launch()).command(*flags, api=False)))
    assert result.expect(75).seconds < 15
    assert resolver.was_asked()


def echo_request(request, proceed):
    """A server that puts the request's headers, with their tokens, in its error message."""
    message = " ".join(request.headers.values())
    reply = {
        "POST /": f"<Response><Errors><Error><Code>Bad</Code><Message>{message}</Message>"
        "</Error></Errors></Response>"
    }.get(f"{request.method} {request.path}", f'{{"error":{{"message":"{message}"}}}}')
    return faults.Reply(400, reply)(request, proceed)


def cut_short(response):
    response.body = response.body[:-2]
    return response


@pytest.mark.parametrize("verbosity", [(), ("--verbose",)], ids=str)
def test_no_secret_reaches_any_output_or_file(cloud, install, verbosity):
    """`run` itself fails if a planted secret is printed."""
    machine = join_group(cloud.launch())
    cloud.attach_disk(machine)
    agent = install(machine, "tagging.disks = true")
    noisy = {"RUST_LOG": "trace", "RUST_BACKTRACE": "1"}
    for command in ("--dry-run", "apply", "show", "check --online", "--output json", "revert"):
        agent.run(*verbosity, *command.split(), env=noisy).expect(0)

    credentials = "credentials" if cloud.provider == "aws" else "token"
    for fault, match, service in (
        (echo_request, None, "api"),
        (echo_request, None, "metadata"),
        (faults.Edit(cut_short), lambda request: request.name == credentials, "metadata"),
        (faults.Edit(cut_short), None, "metadata"),
        (faults.Edit(cut_short), None, "api"),
    ):
        cloud.script.clear()
        rule = cloud.inject(fault, match, service=service, times=None)
        agent.run(*verbosity, "--timeout", "2s", env=noisy)
        assert rule.hits
    files = [content for content, _ in agent.snapshot().values() if content]
    assert PLANTED_SECRET not in f"{files}{machine.tags}"
