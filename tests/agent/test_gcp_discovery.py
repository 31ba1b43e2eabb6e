"""Holds the agent's requests, and the simulator's replies, against Google's discovery document."""

import base64
import json
import re

import pytest
from googleapiclient.discovery_cache import get_static_doc

from simulator import faults
from simulator.gcp import fields
from simulator.gcp.rest import READ_SCOPES, WRITE_SCOPES

pytestmark = pytest.mark.xdist_group("discovery")

JSON_TYPES = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}


class Discovery:
    def __init__(self):
        self.document = json.loads(get_static_doc("compute", "v1"))

    def method_of(self, request):
        """The one method whose verb and path fit, once the parameters are checked."""
        [(method, arguments)] = [
            (method, found.groupdict())
            for resource in self.document["resources"].values()
            for method in resource["methods"].values()
            if method["httpMethod"] == request.method
            and (found := re.fullmatch(self.path_pattern(method), request.path))
        ]
        declared = self.document["parameters"] | method["parameters"]
        given = arguments | request.query
        for name, value in given.items():
            assert name in declared, f"{method['id']} takes no {name}"
            assert re.fullmatch(declared[name].get("pattern", ".*"), value), f"{name}={value}"
        assert {name for name in declared if declared[name].get("required")} <= given.keys()
        return method

    def path_pattern(self, method):
        path = re.sub(r"\{\+?(\w+)\}", r"(?P<\1>[^/]+)", method["path"])
        return self.document["basePath"] + path

    def resolve(self, schema):
        return self.document["schemas"][schema["$ref"]] if "$ref" in schema else schema

    def check(self, value, schema):
        schema = self.resolve(schema)
        assert isinstance(value, JSON_TYPES[schema["type"]]), (value, schema["type"])
        if isinstance(value, dict):
            for name, child in value.items():
                member = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
                assert member, f"{schema.get('id')} has no {name}"
                self.check(child, member)
        elif isinstance(value, list):
            for item in value:
                self.check(item, {"pattern": schema.get("pattern", ".*"), **schema["items"]})
        elif isinstance(value, str):
            assert re.fullmatch(schema.get("pattern", ".*"), value), value
            assert value in schema.get("enum", [value])
            if schema.get("format") == "byte":
                base64.b64decode(value, validate=True)

    def check_selection(self, selection, schema):
        schema = self.resolve(schema)
        schema = self.resolve(schema.get("items", schema))
        for name, below in selection.items():
            members = schema.get("properties") or {"*": schema.get("additionalProperties")}
            assert members.get(name), f"{schema.get('id')} has no {name}"
            self.check_selection(below, members[name])


@pytest.fixture(scope="module")
def discovery():
    return Discovery()


def test_every_request_and_reply_fits_the_document(gcp, install, discovery):
    policies = [gcp.add_policy(kind, kind).name for kind in ("schedule", "spread")]
    machine = gcp.launch(policies=policies, availability_domain=2, tags={"owner": "ops"})
    gcp.attach_disk(machine)
    gcp.attach_disk(machine, regional=True)
    replies = []
    gcp.inject(faults.Edit(lambda r: replies.append(r) or r), service="api", times=None)
    agent = install(machine, "tagging.disks = true\nzones.us-central1-a.network-tags = 'egress'")
    for command in ("check --online", "--dry-run", "apply", "revert"):
        agent.run(*command.split()).expect(0)

    seen = set()
    for request, reply in zip(gcp.log.of("api"), replies, strict=True):
        method = discovery.method_of(request)
        seen.add(method["id"].removeprefix("compute."))
        assert method["id"] == f"compute.{request.name}"
        assert set(method["scopes"]) == (WRITE_SCOPES if request.writes else READ_SCOPES)
        assert bool(request.body) == ("request" in method)
        if request.body:
            discovery.check(request.json(), method["request"])
        discovery.check_selection(fields.parse(request.query.get("fields", "")), method["response"])
        if reply.status == 200:
            discovery.check(json.loads(reply.body), method["response"])
    assert seen >= {
        *("instances.get", "instances.setLabels", "instances.setTags"),
        *("disks.get", "disks.setLabels", "regionDisks.get", "regionDisks.setLabels"),
        *("zoneOperations.wait", "regionOperations.wait", "resourcePolicies.get", "zones.list"),
    }


@pytest.mark.parametrize(
    "body", [{"labelFingerprint": "AA=="}, {"items": ["Upper"]}, {"items": "web"}], ids=str
)
def test_the_check_refuses_a_wrong_body(discovery, body):
    with pytest.raises(AssertionError):
        discovery.check(body, {"$ref": "Tags"})
