"""What the debs, rpms and tarballs hold, read with each format's own tools."""

import gzip
import json
import re
import tomllib

import jsonschema
import pytest

from agent import expected
from agent.scenery import with_resolver
from shipped import release
from support import process
from support.process import REPOSITORY

PROGRAMS = ["zonetag", "zonetag-fleet"]
EXAMPLE = (REPOSITORY / "packaging/config.toml").read_text()
# Prose has a space after its `#`; a setting has none.
UNCOMMENTED_EXAMPLE = re.sub(r"(?m)^#(?=[a-z\[])", "", EXAMPLE)

each_program = pytest.mark.parametrize("program", PROGRAMS)
each_arch = pytest.mark.parametrize("arch", release.DEBIAN_ARCH)


def output(*command):
    return process.run(command).expect(0).stdout


def query_rpm(package, tmp_path, *options):
    return output("rpm", "--dbpath", tmp_path / "database", "--query", *options, "-p", package)


def required_files(program):
    files = {
        f"bin/{program}",
        f"share/bash-completion/completions/{program}",
        f"share/fish/vendor_completions.d/{program}.fish",
        f"share/zsh/site-functions/_{program}",
        f"share/doc/{program}/THIRD-PARTY-LICENSES.gz",
    }
    if program == "zonetag-fleet":
        return files | {"share/man/man1/zonetag-fleet.1.gz"}
    return files | {
        *(f"lib/systemd/system/{unit.name}" for unit in (REPOSITORY / "systemd").glob("zonetag*")),
        "share/man/man8/zonetag.8.gz",
        "share/man/man5/zonetag-config.5.gz",
        "share/zonetag/config.schema.json",
        "share/doc/zonetag/examples/config.toml",
    }


@pytest.fixture(scope="module")
def usr(tmp_path_factory):
    """Both tarballs, unpacked as the manual says."""
    top = tmp_path_factory.mktemp("usr")
    for program in PROGRAMS:
        archive = release.tarball(program)
        output("tar", "-xzf", archive, "-C", top, "--strip-components=1", "--no-overwrite-dir")
    return top


def test_the_checksums_cover_every_package():
    lines = output("env", "-C", release.DIST, "sha256sum", "--check", release.file("SHA256SUMS"))
    assert sorted(lines.splitlines()) == sorted(
        f"{kind(program, arch).name}: OK"
        for kind in (release.deb, release.rpm, release.tarball)
        for program in PROGRAMS
        for arch in release.DEBIAN_ARCH
    )


@each_program
def test_the_tarball_holds_the_binary_that_was_tested(program, usr):
    assert [name for name in required_files(program) if not (usr / name).is_file()] == []
    assert (usr / "bin" / program).read_bytes() == release.file(program).read_bytes()


@each_program
@each_arch
def test_the_deb_holds_everything(program, arch, tmp_path):
    package = release.deb(program, arch)
    fields = output("dpkg-deb", "--field", package, "Version", "Architecture")
    assert fields.split()[1::2] == [release.VERSION, release.DEBIAN_ARCH[arch]]
    output("dpkg-deb", "--extract", package, tmp_path)
    names = [
        name.replace("site-functions", "vendor-completions") for name in required_files(program)
    ]
    assert [name for name in names if not (tmp_path / "usr" / name).is_file()] == []


@each_program
def test_lintian_finds_no_error(program):
    packages = [release.deb(program, arch) for arch in release.DEBIAN_ARCH]
    output("lintian", "--allow-root", "--fail-on", "error", *packages)


@each_program
@each_arch
def test_the_rpm_holds_everything_and_belongs_to_root(program, arch, tmp_path):
    package = release.rpm(program, arch)
    output("rpm", "--dbpath", tmp_path / "database", "--checksig", package)
    header = query_rpm(package, tmp_path, "--queryformat", "%{NAME} %{VERSION} %{ARCH}")
    assert header == f"{program} {release.VERSION} {arch}"
    listing = "[%{FILENAMES} %{FILEUSERNAME} %{FILEGROUPNAME} %{FILEMODES:perms}\n]"
    rows = [row.split() for row in query_rpm(package, tmp_path, "--qf", listing).splitlines()]
    assert {row[0] for row in rows} >= {f"/usr/{name}" for name in required_files(program)}
    assert {(user, group) for _, user, group, _ in rows} == {("root", "root")}
    assert {row[3] for row in rows} <= {"-rw-r--r--", "-rwxr-xr-x", "drwxr-xr-x"}


def test_the_rpm_keeps_an_edited_config_and_needs_no_library(tmp_path):
    flags = query_rpm(release.rpm(), tmp_path, "--qf", "[%{FILENAMES} %{FILEFLAGS:fflags}\n]")
    assert "/etc/zonetag/config.toml cn" in flags.splitlines()
    needs = query_rpm(release.rpm(), tmp_path, "--requires").splitlines()
    assert {need for need in needs if not need.startswith("rpmlib(")} == {"/bin/sh", "coreutils"}


@pytest.mark.parametrize("script", ["POSTIN", "PREUN", "POSTUN"])
def test_the_rpms_scripts_are_sound_shell(script, tmp_path):
    source = query_rpm(release.rpm(), tmp_path, "--queryformat", f"%{{{script}}}")
    assert "systemctl" in source
    (tmp_path / script).write_text(source)
    output("shellcheck", "--shell=sh", tmp_path / script)


def read_page(page):
    rendered = process.run(["man", "--warnings", "--nh", "--nj", "--local-file", page]).expect(0)
    assert rendered.stderr == ""
    return rendered.stdout


@each_program
def test_every_command_and_flag_in_the_help_has_its_page(program, usr):
    binary = usr / "bin" / program
    commands = output(binary, "--help").split("Commands:\n")[1].split("\n\n")[0]
    names = set(re.findall(r"(?m)^  (\w+)", commands)) - {"help"}
    assert "check" in names
    for words in [[], *([name] for name in names)]:
        (page,) = usr.glob(f"share/man/*/{'-'.join([program, *words])}.?.gz")
        text = read_page(page)
        flags = re.findall(r"--[a-z-]+|ZONETAG_[A-Z_]+", output(binary, *words, "--help"))
        assert [flag for flag in flags if flag not in text] == []


def test_the_config_page_describes_every_key(usr):
    page = usr / "share/man/man5/zonetag-config.5.gz"
    schema = json.loads((usr / "share/zonetag/config.schema.json").read_text())
    tables = [schema, *schema["$defs"].values()]
    keys = {key for table in tables for key in table.get("properties", {})}
    assert keys >= {"strict-zones", "prefix", "dns", "via", "ipam-command"}
    assert set(re.findall(r"(?m)^ +([a-z-]+) \(", read_page(page))) >= keys
    assert b"/etc/zonetag/config.toml" in gzip.decompress(page.read_bytes())


@each_program
def test_bash_completes_a_command(program, usr):
    script = f"""
        source {usr}/share/bash-completion/completions/{program}
        read -ra spec < <(complete -p {program} | sed 's/.*-F //')
        COMP_WORDS=({program} che) COMP_CWORD=1
        "${{spec[0]}}" {program} che {program}
        echo "${{COMPREPLY[@]}}"
    """
    assert output("bash", "-c", script) == "check\n"


def test_the_schema_accepts_the_example_and_refuses_a_misspelt_key(usr):
    schema = json.loads((usr / "share/zonetag/config.schema.json").read_text())
    jsonschema.validate(tomllib.loads(UNCOMMENTED_EXAMPLE), schema)
    with pytest.raises(jsonschema.ValidationError, match="dnss"):
        jsonschema.validate({"zones": {"a": {"dnss": ["10.10.1.2"]}}}, schema)


def test_the_example_config_changes_nothing_as_installed(cloud, install):
    assert tomllib.loads(EXAMPLE) == {}
    machine = cloud.launch()
    agent = with_resolver(install(machine, EXAMPLE))
    before = agent.snapshot()
    agent.run().expect(0)
    assert machine.tags == expected.topology(machine)
    written = {
        name for name, state in agent.snapshot().items() if state[0] and state != before.get(name)
    }
    assert [
        name for name in written if not name.startswith(("run/zonetag/", "var/lib/zonetag/"))
    ] == []


def test_the_example_config_is_valid_once_uncommented(install):
    agent = install(config=UNCOMMENTED_EXAMPLE)
    agent.run("check", "--zone", "euw1-az2", "--region", "eu-west-1").expect(
        0, "10.10.1.2", "time.eu.corp.example", "corp.example", "10.60.0.0/16"
    )
