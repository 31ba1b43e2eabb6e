"""Time servers against real chrony and timesyncd, neither of which can set the clock here."""

import pytest

from guest import GATEWAY, ZONE_NTP, Guest, eventually, zone
from guest.zone import NTP, STATIC

CHRONY_CONF = "/etc/chrony/chrony.conf"
OTHER = f"server {GATEWAY} iburst"


def expect_selected(guest, server):
    eventually(lambda: zone.selected_time_server(guest) == server, f"chrony to select {server}")


@pytest.mark.parametrize(
    ("path", "layout"),
    [
        pytest.param("/etc/chrony.conf", f"{OTHER}\nsourcedir /run/chrony-dhcp\n", id="rhel"),
        pytest.param(
            "/etc/chrony.conf",
            f"{OTHER} prefer minpoll 4 maxpoll 4\nsourcedir /run/chrony.d\nconfdir /etc/chrony.d\n",
            id="amazon-linux",
        ),
        pytest.param(CHRONY_CONF, f"# Without a last newline\n{OTHER}", id="no-sourcedir"),
    ],
)
def test_chrony_selects_the_zones_server_and_revert_restores_its_config(path, layout):
    with Guest() as guest:
        guest.image.path(CHRONY_CONF).unlink()
        guest.write(path, layout)
        guest.write("/etc/default/chrony", f'DAEMON_OPTS="-F 1 -x -f {path}"\n')
        guest.install_zonetag(STATIC)
        guest.boot()
        expect_selected(guest, GATEWAY)

        guest.configure(STATIC + NTP)
        guest.run("systemctl restart zonetag").expect(0)
        expect_selected(guest, ZONE_NTP)

        guest.run(f"printf '\\nmakestep 1 3\\n' >>{path}; zonetag revert").expect(0)
        assert guest.image.path(path).read_text() == f"{layout}\nmakestep 1 3\n"
        assert ZONE_NTP not in guest.output("chronyc -n sources")


def test_a_server_that_dhcp_gave_first_is_not_reported_as_preferred():
    with Guest("dhclient") as guest:
        guest.network.start_dhcp(ntp=ZONE_NTP)
        guest.install_zonetag(STATIC)
        guest.boot()
        guest.wait_for(f"chronyc -n sources | grep {ZONE_NTP}")

        guest.configure(STATIC + NTP)
        guest.run("zonetag").expect(0, f"chrony uses {ZONE_NTP} but does not prefer it")
        assert guest.output("chronyc -c -n selectdata").split(",")[4] == "-"

        guest.run("zonetag revert").expect(0)
        assert ZONE_NTP in guest.output("chronyc -n sources")


def test_a_server_is_taken_by_name_before_the_name_resolves():
    with zone.booted("networkd", STATIC) as guest:
        guest.run("systemctl mask --now systemd-resolved").expect(0)
        guest.configure(STATIC + 'ntp = ["time.corp.test", "2001:db8::123"]\n')
        assert "prefer it" not in guest.run("zonetag").expect(0).output
        assert zone.changes(guest) == []


def test_timesyncd_uses_the_zones_server_over_dhcps():
    with Guest() as guest:
        guest.image.run("systemctl --root=/ disable chrony; systemctl enable systemd-timesyncd")
        guest.install_zonetag(STATIC + NTP)
        guest.boot()
        guest.wait_for_zonetag()

        def expect_server(server):
            state = "timedatectl show-timesync"
            guest.wait_for(f"{state} | grep -x ServerAddress={server} && {state} | grep NTPMessage")

        expect_server(ZONE_NTP)
        zone.flap(guest)
        guest.wait_for_renewal()
        expect_server(ZONE_NTP)
        guest.run("zonetag revert").expect(0)
        expect_server(GATEWAY)
