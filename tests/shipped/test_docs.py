"""The manual stays true: its configs are valid, its commands parse, and its links work."""

import re
import shlex

import pytest

from support import process

TOP = process.REPOSITORY
PAGES = [TOP / "README.md", TOP / "CHANGELOG.md", *sorted((TOP / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
COMMAND = re.compile(
    r"(?:^|\$\(|&& |; )(?:sudo )?(?:\w+=\S+ )*(zonetag(?:-fleet)?(?: [^|>#;&)]*)?)"
)


def blocks(page, language):
    return [text for kind, text in BLOCK.findall(page.read_text()) if kind == language]


def commands(page):
    lines = [line for text in blocks(page, "sh") for line in text.replace("\\\n", " ").splitlines()]
    prose = BLOCK.sub("", page.read_text()).replace("\n", " ")
    lines += [span for span in re.findall(r"`([^`]+)`", prose) if " " in span]
    found = (match.strip() for line in lines for match in COMMAND.findall(line.strip()))
    return {command for command in found if " " in command}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


CONFIGS = {
    f"{page.name}-{index}": text
    for page in PAGES
    for index, text in enumerate(blocks(page, "toml"))
}
COMMANDS = sorted({command for page in PAGES for command in commands(page)})


def parse_only(command, tmp_path):
    """Arguments are read in order, so --help is reached only if all before it is right."""
    program, *arguments = shlex.split(command)
    arguments = [str(tmp_path) if word == "DIR" else word for word in arguments]
    return process.run(
        [str(process.binary(program)), *arguments, "--help"], process.clean_environment()
    )


def test_the_pages_yield_configs_and_commands():
    assert len(CONFIGS) >= 4
    assert {"zonetag check --online", "zonetag show --output kubelet"} <= set(COMMANDS)


@pytest.mark.parametrize("name", CONFIGS)
def test_each_config_is_valid(install, name):
    result = install(config=CONFIGS[name]).run("check")
    assert result.code == 0, result


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_parses(command, tmp_path):
    result = parse_only(command, tmp_path)
    assert result.code == 0, result


@pytest.mark.parametrize(
    "command", ["zonetag chek", "zonetag --only all", "zonetag show --zones a"]
)
def test_a_wrong_command_would_be_noticed(command, tmp_path):
    assert parse_only(command, tmp_path).code == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), f"{path} is missing"
        assert not anchor or anchor in anchors(target), f"{path} has no heading {anchor}"


def test_the_readme_lists_every_page():
    readme = (TOP / "README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []


def test_the_table_of_facts_is_that_of_the_binary(install):
    shown = install().run("show", "--provider=static", "--zone=a", "--output=json").json()
    table = (TOP / "docs/tags.md").read_text().split("\n\n")[2]
    listed = [
        name for row in table.splitlines() for name in re.findall(r"`(\w+)`", row.split("|")[1])
    ]
    assert listed == [key for key in shown if key not in ("provider", "instance_id", "unknown")]
