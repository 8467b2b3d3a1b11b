"""`ports: linux`: what the gateway needs of the machine, and what it leaves there."""

import re
import shlex

import pytest

from support import ike
from support.netns import wait_until
from support.paths import ESPLANE, ESPLANED, ROOT
from support.sites import (
    EAST_HOST,
    EAST_WAN,
    WEST_HOST,
    WEST_LAN,
    WEST_WAN,
    LinuxSites,
    TwoSites,
    manual_tunnel,
)
from support.traffic import check_stream

pytestmark = pytest.mark.root

STATE = """
    ip -br link; ip route show table all; ip rule; ip -6 rule; nft list ruleset; tc qdisc
    cat /proc/sys/net/ipv6/conf/all/forwarding
"""


def clean(gateway):
    return gateway.run(f"{ESPLANE} clean -c {gateway.path} || echo status $?")


def test_a_crash_closes_what_is_protected_and_clean_restores_linux(lab):
    sites = LinuxSites(lab).join(manual_tunnel())
    before = sites.west.run(STATE)
    sites.start()
    assert "status 1" in clean(sites.west)
    assert sites.west_host.ping(EAST_HOST[4], 1) == 1
    sites.west.kill()
    with sites.internet.capture("west", f"host {EAST_HOST[4]} or host {EAST_HOST[6]}") as leaked:
        # The routes and the firewall each hold it alone.
        for loss in (
            "true",
            "ip rule del priority 50; ip -6 rule del priority 50",
            "nft flush ruleset",
        ):
            sites.west.launch().kill()
            sites.west.run(loss)
            for version in 4, 6:
                assert sites.west_host.ping(EAST_HOST[version], 1, wait=0.2) == 0
                assert sites.west.ping(EAST_HOST[version], 1, wait=0.2) == 0
            assert sites.west.ping(EAST_WAN[4], 1) == 1
    assert not leaked
    sites.west.launch().stop()
    assert clean(sites.west) == clean(sites.west) == ""
    assert sites.west.run(STATE) == before


@pytest.mark.parametrize("routed", [False, True])
def test_the_boot_guard_closes_what_is_protected_until_the_gateway_starts(lab, routed):
    sites = LinuxSites(lab).join(manual_tunnel())
    west = sites.west
    if routed:
        tunnel = west.config["tunnels"][0]
        west.config["routes"] = [{"to": tunnel.pop("remote_ts"), "tunnel": tunnel["name"]}]
        tunnel["interface"] = "vpn"
    guard, before = f"{ESPLANE} guard -c {west.write()}", west.run(STATE)

    def seen_in_clear():
        far = f"dst host {EAST_HOST[4]} or dst host {EAST_HOST[6]}"
        with sites.internet.capture("west", far) as frames:
            for version in 4, 6:
                sites.west_host.ping(EAST_HOST[version], 1, wait=0.3)
                west.ping(EAST_HOST[version], 1, f"-I {WEST_LAN[version]}", wait=0.3)
            assert west.ping(EAST_WAN[4], 1) == 1
        return len(frames)

    assert seen_in_clear()
    west.run(guard)
    assert not seen_in_clear()
    assert clean(west) == "" and west.run(STATE) == before
    west.run(guard)
    sites.start()
    west.run(guard)  # which leaves a running gateway alone
    for address in EAST_HOST.values():
        assert sites.west_host.ping(address, 1) == 1


def test_the_boot_guard_closes_what_is_translated_into_local_ts(lab):
    sites = LinuxSites(lab).join(manual_tunnel(local_ts="10.1.0.0/24"))
    sites.west.run(f"""
        nft add table ip site
        nft 'add chain ip site out {{type nat hook postrouting priority srcnat;}}'
        nft add rule ip site out ip saddr {WEST_HOST[4]} snat to 10.1.0.10
        {ESPLANE} guard -c {sites.west.write()}
    """)
    with sites.internet.capture("west", "src host 10.1.0.10") as frames:
        for address in EAST_HOST[4], EAST_WAN[4]:
            sites.west_host.ping(address, 1, wait=0.3)
    assert [frame["IP"].dst for frame in frames] == [EAST_WAN[4]]


def test_the_boot_guard_needs_no_sound_key_file(lab):
    sites = LinuxSites(lab).join(ike.ike_tunnel({"psk": None, "psk_file": "two.psk"}))
    (lab.folder / "two.psk").write_text("one line\nand another\n")
    west = sites.west
    assert "as one line" in west.run(f"{ESPLANE} check -c {west.write()}", check=False)
    assert "esplane-boot" in west.run(f"{ESPLANE} guard -c {west.path}; nft list tables")
    assert clean(west) == west.run("nft list tables") == ""


@pytest.mark.parametrize("driver", ["net_af_packet", "net_af_xdp"])
def test_clean_gives_a_dpdk_gateways_interfaces_back(lab, driver):
    sites = TwoSites(lab, router=True, driver=driver).join(manual_tunnel())
    sites.west.config["default"] = "host"
    before = sites.west.run(STATE + "ip link | grep -c xdp || true")
    sites.west.launch().kill()
    assert clean(sites.west) == ""
    assert sites.west.run(STATE + "ip link | grep -c xdp || true") == before


def test_the_gateway_puts_back_what_linux_loses(lab):
    sites = LinuxSites(lab).join(manual_tunnel()).start()
    for loss in "nft flush ruleset; ip rule del priority 50", "ip link del esplane":
        sites.west.run(loss)
        wait_until(lambda: sites.west_host.ping(EAST_HOST[4], 1, wait=1), f"traffic after {loss}")


def test_ike_runs_with_no_more_than_the_manuals_capabilities(lab):
    """As in a container: port 500 is not its to bind, and /proc/sys is read-only."""
    page = (ROOT / "docs/linux.md").read_text()
    wanted = "".join(f",+{name.lower()}" for name in re.findall(r"--cap-add (\w+)", page))
    assert wanted == ",+net_admin,+net_raw"
    sites = LinuxSites(lab).join(ike.ike_tunnel())
    for gateway in sites.gateways:
        run = f"setpriv --bounding-set=-all{wanted} {ESPLANED} run -c {gateway.write()}"
        script = f"mount --bind -o ro /proc/sys /proc/sys; exec {run}"
        gateway.process = gateway.start(["unshare", "--mount", "sh", "-ec", script])
    ike.wait_for_charon(*(gateway.ready() for gateway in sites.gateways))
    with sites.internet.capture("west", "udp and not (src port 500 and dst port 500)") as others:
        check_stream(sites.west_host, sites.east_host, EAST_HOST[4])
    assert not others
    with open(f"/proc/{sites.west.process.pid}/status") as status:
        assert re.search(r"CapEff:\s*0*3000\n", status.read())
    assert "warning" not in sites.west.process.log


def test_another_ike_daemon_is_named_as_the_cause(lab):
    sites = LinuxSites(lab).join(ike.ike_tunnel())
    sites.west.socket().bind(("", 4500))
    said = sites.west.run([ESPLANED, "run", "-c", sites.west.write()], check=False)
    assert "cannot use UDP port 4500: another program has it" in said


def test_the_readmes_commands_make_a_tunnel(lab):
    sites = LinuxSites(lab)
    (line,) = re.findall(
        r"^esplane (init --ports linux[^#\n]*)", (ROOT / "README.md").read_text(), re.M
    )
    line = re.sub(r"--wan \S+ \S+", f"--wan {WEST_WAN[4]} {EAST_WAN[4]}", line)
    sites.west.run([ESPLANE, *shlex.split(line)])
    for gateway, name in zip(sites.gateways, ("site-a.yaml", "site-b.yaml"), strict=True):
        with (lab.folder / name).open("a") as file:
            file.writelines(
                f"{key}: {gateway.config[key]}\n" for key in ("control_socket", "state_directory")
            )
        gateway.process = gateway.start([ESPLANE, "run", "-c", name])
    ike.wait_for_charon(*sites.gateways)
    check_stream(sites.west_host, sites.east_host, EAST_HOST[4])
