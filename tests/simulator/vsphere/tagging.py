"""The tagging service. Calls are named by their action, or as in "category.list"."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..messages import Response, json_response
from .model import Category, new_urn
from .sessions import REST, Call, error, localized

if TYPE_CHECKING:
    from . import Vsphere

BASE = "/cis/tagging"
MOST_OBJECTS = 2000


def _define(cloud: Vsphere, category: str, tag: str) -> str:
    """The id of a tag that a test has put on something by name."""
    if category not in cloud.categories:
        cloud.categories[category] = Category(name=category)
    tags = cloud.categories[category].tags
    return tags.get(tag) or tags.setdefault(tag, new_urn("Tag"))


def _category(call: Call, wanted: str) -> Category:
    for category in call.cloud.categories.values():
        if category.id == wanted:
            return category
    raise error(404, "NOT_FOUND", f"Category {wanted} not found.")


def _tag(call: Call, wanted: str) -> tuple[Category, str]:
    for category in call.cloud.categories.values():
        for name, tag in category.tags.items():
            if tag == wanted:
                return category, name
    raise error(404, "NOT_FOUND", f"Tag {wanted} not found.")


def _authorize(call: Call, privilege: str) -> None:
    if not call.session.user.may(f"InventoryService.Tagging.{privilege}"):
        raise error(403, "UNAUTHORIZED", "Unable to authorize user.")


def _objects(call: Call) -> list[Any]:
    """None for each that is unknown, or hidden from the user."""
    ids = call.parameters("object_ids")["object_ids"]
    if len(ids) > MOST_OBJECTS:
        raise error(400, "INVALID_ARGUMENT", "The request is too large.")
    things = [call.cloud.inventory[it["id"]] if call.sees(it["id"]) else None for it in ids]
    return [
        thing if thing and thing.kind == it["type"] else None
        for thing, it in zip(things, ids, strict=True)
    ]


@REST.add("GET", f"{BASE}/category", "category.list")
def list_categories(call: Call) -> Response:
    for thing in call.cloud.inventory.values():
        for pair in thing.attached():
            _define(call.cloud, *pair)
    return json_response([category.id for category in call.cloud.categories.values()])


@REST.add("GET", BASE + "/category/{wanted}", "category.get")
def get_category(call: Call, wanted: str) -> Response:
    fields = {key: value for key, value in vars(_category(call, wanted)).items() if key != "tags"}
    return json_response({**fields, "description": "", "used_by": []})


@REST.add("POST", f"{BASE}/category", "category.create", writes=True)
def create_category(call: Call) -> Response:
    spec = call.parameters("name", "description", "cardinality", "associable_types")
    _authorize(call, "CreateCategory")
    if spec["name"] in call.cloud.categories:
        raise error(400, "ALREADY_EXISTS", f"Category {spec['name']} already exists.")
    del spec["description"]
    category = call.cloud.categories[spec["name"]] = Category(**spec)
    return json_response(category.id, 201)


@REST.add("POST", f"{BASE}/tag?action=list-tags-for-category", "list-tags-for-category")
def list_tags(call: Call) -> Response:
    category = _category(call, call.parameters("category_id")["category_id"])
    return json_response(list(category.tags.values()))


@REST.add("GET", BASE + "/tag/{wanted}", "tag.get")
def get_tag(call: Call, wanted: str) -> Response:
    category, name = _tag(call, wanted)
    return json_response(
        {"id": wanted, "category_id": category.id, "name": name, "description": "", "used_by": []}
    )


@REST.add("POST", f"{BASE}/tag", "tag.create", writes=True)
def create_tag(call: Call) -> Response:
    spec = call.parameters("name", "description", "category_id")
    _authorize(call, "CreateTag")
    category = _category(call, spec["category_id"])
    if not 0 < len(spec["name"]) <= 256:
        raise error(400, "INVALID_ARGUMENT", "The tag's name is not valid.")
    if spec["name"] in category.tags:
        raise error(400, "ALREADY_EXISTS", f"Tag {spec['name']} already exists.")
    return json_response(_define(call.cloud, category.name, spec["name"]), 201)


def _association(action: str, writes: bool) -> Callable[..., Any]:
    path = f"{BASE}/tag-association{'/{wanted}' if writes else ''}?action={action}"
    return REST.add("POST", path, action, writes)


@_association("list-attached-tags-on-objects", writes=False)
def list_attached(call: Call) -> Response:
    """An object with no tags is left out."""
    return json_response(
        [
            {
                "object_id": {"type": thing.kind, "id": thing.moid},
                "tag_ids": [_define(call.cloud, *pair) for pair in sorted(thing.attached())],
            }
            for thing in _objects(call)
            if thing and thing.attached()
        ]
    )


def _batch(call: Call, wanted: str, change: Callable[[Any, Category, str], str | None]) -> Response:
    """A failure for one object comes inside a 200, and does not stop the others."""
    _authorize(call, "AttachTag")
    category, name = _tag(call, wanted)
    may_attach = call.session.user.may("InventoryService.Tagging.ObjectAttachable")
    results = [
        change(thing, category, name) if thing and may_attach else "Unable to authorize user."
        for thing in _objects(call)
    ]
    errors = [localized(message) for message in results if message]
    return json_response({"success": not errors, "error_messages": errors})


@_association("attach-tag-to-multiple-objects", writes=True)
def attach(call: Call, wanted: str) -> Response:
    def to_one(thing: Any, category: Category, name: str) -> str | None:
        if category.associable_types and thing.kind not in category.associable_types:
            return "Tagging associable types violation"
        if category.cardinality == "SINGLE" and thing.tags.get(category.name, name) != name:
            return "Tagging cardinality violation"
        return thing.attach(category.name, name)

    return _batch(call, wanted, to_one)


@_association("detach-tag-from-multiple-objects", writes=True)
def detach(call: Call, wanted: str) -> Response:
    return _batch(call, wanted, lambda thing, category, name: thing.detach(category.name, name))
