"""The shipped user data, run by real cloud-init on booted systemd."""

import functools
import hashlib
import http.server
import re
import threading

import pytest

from guest import GATEWAY, Guest, eventually
from guest.guest import ENVIRONMENT_FILE
from guest.image import SEED
from shipped import release
from shipped.release import assert_tagged_and_configured
from simulator import Aws, faults
from support import process
from support.process import REPOSITORY

USER_DATA = {file.stem: file.read_text() for file in (REPOSITORY / "cloud-init").glob("*.yaml")}


@pytest.fixture
def machine(start):
    return start(Aws(tls=True, tls_names=[GATEWAY])).launch()


@pytest.fixture
def guest(machine):
    with Guest("cloud-init") as guest:
        guest.attach(machine)
        # The root has no locales, and cloud-init would report that as an error.
        guest.write("/etc/cloud/cloud.cfg.d/99-locale.cfg", "locale: false\n")
        yield guest


@pytest.fixture
def downloads(guest):
    """The URL under which the guest finds the release files."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=release.DIST)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield guest.network.expose(f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def boot(guest, user_data):
    guest.write(f"{SEED}/user-data", user_data)
    guest.boot()
    return guest.run("cloud-init status --wait --long")


def with_sample_config(user_data):
    """Prose has a space after its `#`; the sample has none, or is indented."""
    return re.sub(r"(?m)^#(?=write_files|  )", "", user_data)


def install_from(url, checksum):
    """Filled in as its comments say."""
    indented = "".join(f"      {line}\n" for line in release.CONFIG.splitlines())
    text = with_sample_config(USER_DATA["install-at-first-boot"])
    text = re.sub(r"(?<=content: \|\n)(      .*\n)+", indented, text)
    return re.sub(r"url='.*'", f"url='{url}'", text).replace("CHECKSUM", checksum)


def assert_a_move_is_followed(guest, machine):
    machine.zone = "eu-west-1b"
    guest.reboot()
    assert_tagged_and_configured(guest, machine)
    guest.run("cloud-init status --wait").expect(0, "done")
    assert "ordering cycle" not in guest.output("journalctl --boot")


@pytest.mark.parametrize("name", sorted(USER_DATA))
def test_the_schema_accepts_it_with_and_without_its_sample_config(name, guest):
    sample = with_sample_config(USER_DATA[name])
    assert "\n  - path: /etc/zonetag/config.toml" in sample
    for text in USER_DATA[name], sample:
        guest.write("/root/user-data", text)
        guest.image.run("cloud-init schema --config-file /root/user-data")


def test_a_baked_image_is_tagged_and_configured_in_each_zone_that_it_boots_in(guest, machine):
    guest.install_zonetag(release.CONFIG, enable=False)
    boot(guest, USER_DATA["baked-image"]).expect(0, "done")
    assert_tagged_and_configured(guest, machine)
    assert_a_move_is_followed(guest, machine)


@pytest.mark.parametrize("enabled", [False, True], ids=["disabled", "enabled"])
def test_cloud_init_finishes_while_the_api_hangs(enabled, guest, machine):
    guest.install_zonetag(release.CONFIG, enable=enabled)
    machine.cloud.inject(faults.Hang(), service="api", times=None)
    boot(guest, USER_DATA["baked-image"]).expect(0, "done")
    eventually(machine.cloud.log.writes, "a call to the API")
    first_run = "systemctl show --property=ActiveState,NRestarts zonetag.service"
    guest.run(first_run).expect(0, "ActiveState=activating", "NRestarts=0")
    assert "ordering cycle" not in guest.output("journalctl --boot")


def test_a_stock_image_installs_the_deb_at_first_boot(guest, machine, downloads):
    checksum = hashlib.sha256(release.deb().read_bytes()).hexdigest()
    url = f"{downloads}/{release.deb().name}?signature=a/b&expires=1"
    boot(guest, install_from(url, checksum)).expect(0, "done")
    assert_tagged_and_configured(guest, machine)
    assert_a_move_is_followed(guest, machine)


def test_a_stock_image_installs_the_rpm_at_first_boot(guest, machine, downloads, tmp_path):
    # The guest is a Debian, so rpm must be told what it has.
    (tmp_path / "base.spec").write_text(
        "Name: base\nVersion: 1\nRelease: 1\nSummary: base\nLicense: MIT\nBuildArch: noarch\n"
        "Provides: /bin/sh coreutils\n%description\n%files\n"
    )
    folders = [f"--define={name} {tmp_path}" for name in ("_topdir", "_dbpath", "_rpmdir")]
    process.run(["rpmbuild", "-bb", *folders, tmp_path / "base.spec"]).expect(0)
    guest.image.copy(tmp_path / "noarch/base-1-1.noarch.rpm", "/root/base.rpm")
    guest.image.run("rpm --install /root/base.rpm")

    checksum = hashlib.sha256(release.rpm().read_bytes()).hexdigest()
    boot(guest, install_from(f"{downloads}/{release.rpm().name}", checksum)).expect(0, "done")
    assert_tagged_and_configured(guest, machine)


@pytest.mark.parametrize("checksum", ["0" * 64, "CHECKSUM"], ids=["wrong", "not-filled-in"])
def test_a_bad_checksum_installs_nothing(checksum, guest, machine, downloads):
    boot(guest, install_from(f"{downloads}/{release.deb().name}", checksum)).expect(1, "error")
    guest.run("cat /var/log/cloud-init-output.log").expect(0, "not installed: the checksum")
    guest.run("dpkg --status zonetag").expect(1, "not installed")
    assert machine.cloud.log == []


def install_binary_alone(guest, config):
    """systemd starts cloud-init here, but knows nothing of zonetag."""
    guest.image.copy(process.binary(), "/usr/bin/zonetag")
    guest.configure(config)
    guest.write("/etc/default/zonetag", guest.image.path(ENVIRONMENT_FILE).read_text())


def test_without_the_units_a_script_runs_at_every_boot_and_retries(guest, machine):
    install_binary_alone(guest, release.CONFIG)
    machine.identity.denied.add("ec2:CreateTags")
    boot(guest, USER_DATA["without-systemd"]).expect(0, "done")
    guest.wait_for("grep -q ec2:CreateTags /var/log/zonetag.log")
    assert machine.tags == {}
    guest.run("pgrep --exact zonetag.sh").expect(0)

    machine.identity.denied.clear()
    assert_tagged_and_configured(guest, machine)
    guest.wait_for("! pgrep --exact zonetag.sh")
    assert_a_move_is_followed(guest, machine)


def test_the_script_does_not_retry_a_bad_config(guest):
    install_binary_alone(guest, "dnss = []\n")
    boot(guest, USER_DATA["without-systemd"]).expect(0, "done")
    guest.wait_for("grep -q dnss /var/log/zonetag.log && ! pgrep --exact zonetag.sh")
