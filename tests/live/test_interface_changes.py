"""The interface under a port changes while the gateway runs."""

import pytest

from support.netns import PATIENCE
from support.peer import Peer

pytestmark = pytest.mark.root


@pytest.fixture(params=["net_af_packet", "net_af_xdp"])
def started(wired, request):
    wired.settings["ports"]["wan"]["device"] = f"{request.param}_wan,iface=wan"
    return wired.start()


def test_a_new_interface_is_cut_off_from_linux_and_ends_the_gateway(lab, started):
    started.namespace.run("ip link delete wan")
    started.process.wait_for("the interface wan has gone")
    assert [port["link_up"] for port in started.ask("ports")["ports"]] == [True, False]

    lab.cable(started.namespace, "wan", started.outside, "wan")
    assert started.process.wait(PATIENCE) == 1
    assert "port wan: its interface was made again" in started.log.splitlines()[-1]
    for hook in "ingress", "egress":
        assert "bpf" in started.namespace.run(f"tc filter show dev wan {hook}")


def test_a_lowered_mtu_is_put_back(started):
    started.namespace.run("ip link set wan mtu 1300")
    started.process.wait_for("the MTU of wan was lowered to 1300, and is 1500 again")
    assert len(started.protect(started.tunnels[0].outbound(1400))) > 1400


@pytest.mark.parametrize("reason", ["too_big", "tx_full"])
def test_a_frame_that_is_refused_for_good_holds_up_no_other(wired, reason):
    tunnel = wired.tunnels[0]
    if reason == "too_big":  # a macvlan's MTU cannot be raised past that of the interface below
        wired.namespace.run("ip link add upper link wan up type macvlan")
        wired.settings["ports"]["wan"]["device"] = "net_af_packet_wan,iface=upper"
    wired.start()
    (wired.namespace if reason == "too_big" else wired.outside).run("ip link set wan mtu 1300")

    wired.send("lan", *[tunnel.outbound(1400), tunnel.outbound(100)] * 20)
    peer = Peer(tunnel)
    assert [len(peer.unprotect(wired.receive("wan"))) for _ in range(20)] == [100] * 20
    wired.wait_for_drops(**{reason: 20})
    if reason == "too_big":
        wired.process.wait_for("the MTU of upper was lowered and cannot be raised")
