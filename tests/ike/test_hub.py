"""Many tunnels on one gateway."""

import pytest
from health.journal import wait_for_event

from esplane.toolkit.errors import Failure
from support import ike
from support.ike import ike_tunnel
from support.netns import wait_until
from support.parser import reference
from support.paths import ESPLANED
from support.sites import EAST_HOST, WEST_HOST, TwoSites, mirrored

pytestmark = pytest.mark.root


def every_proposal():
    tables = reference()
    for cipher in tables["ciphers"]:
        yield "esp", cipher["keyword"] + ("" if cipher["icv_length"] else "-sha256")
    for integrity in tables["integrities"]:
        if "gmac" not in integrity["keyword"]:  # AH's alone, and only with manual keys
            yield "ah", integrity["keyword"]
            yield "esp", f"aes128-{integrity['keyword']}-esn"


def test_every_transform_of_the_dataplane_is_negotiated(lab):
    sites = TwoSites(lab)
    proposals = list(every_proposal())
    for number, (protocol, proposal) in enumerate(proposals):
        address = f"198.51.100.{100 + number}"
        settings = {
            "local_ts": "192.0.2.0/24",
            "remote_ts": address,
            protocol: {"proposal": proposal},
        }
        sites.join(ike_tunnel(name=str(number), **settings))
    sites.east_host.address("eth0", *(f"{t['remote_ts']}/24" for t in sites.west.config["tunnels"]))
    for gateway in sites.gateways:
        gateway.config["legacy_algorithms"] = True
    ike.start(sites)
    for number, (protocol, proposal) in enumerate(proposals):
        sites.west.ask("up", name=str(number))
        assert sites.west_host.ping(f"198.51.100.{100 + number}", count=1) == 1, proposal
        assert ike.sas(sites.east, name=str(number))[0][protocol]["proposal"] == proposal


def test_a_spoke_is_refused_aloud_while_another_keeps_the_tunnel_up(lab):
    sites = TwoSites(lab)
    hub, spoke = sites.east, sites.west
    hub.config["tunnels"] = [mirrored(ike_tunnel({"remote_id": "*.example"})) | {"remote": "any"}]
    spoke.config["tunnels"] = [
        ike_tunnel({"local_id": "oslo.example"}, local_ts="192.0.2.0/25"),
        ike_tunnel(
            {"local_id": "lima.example", "psk": "a stale key"},
            name="lima",
            local_ts="192.0.2.128/25",
            remote_ts="198.51.100.0/24",
        ),
    ]
    spoke.config["tunnels"][0]["remote_ts"] = "198.51.100.0/24"
    ike.start(sites).west.ask("up", name="branch")
    with pytest.raises(Failure, match="refused our authentication"):
        spoke.ask("up", name="lima")
    assert "lima.example" in wait_for_event(hub, "refusal", tunnel="branch", drop=None)["reason"]
    hub.process.wait_for("lima.example")
    assert ike.status(hub)["up"]


def test_a_spokes_key_opens_only_its_own_tunnel(lab):
    sites = TwoSites(lab)
    hub, spoke = sites.east, sites.west
    for name in "oslo", "lima":
        settings = {"psk": f"the key of {name}", "remote_id": name}
        hub.config["tunnels"].append(mirrored(ike_tunnel(settings, name=name)) | {"remote": "any"})
    hub.config["tunnels"][1] |= {"local_ts": "10.0.0.0/16", "remote_ts": "10.1.0.0/16"}
    spoke.config["tunnels"] = [ike_tunnel({"psk": "the key of lima", "local_id": "oslo"})]
    ike.start(sites)
    assert sites.west_host.ping(EAST_HOST[4], count=1, wait=0.5) == 0
    ike.wait_for_reason(hub, "failed authentication", name="oslo")
    spoke.config["tunnels"][0]["ike"]["psk"] = "the key of oslo"
    spoke.reload()
    assert spoke.ask("up", name="branch")["up"]


def test_one_tunnel_serves_every_spoke_of_an_authority(lab, tmp_path):
    authority = ike.Authority(tmp_path)
    sites = TwoSites(lab)
    hub = {"remote": "any", "remote_ts": "any", "ike": authority.issue("hub.example", "*.example")}
    sites.east.config["tunnels"] = [mirrored(ike_tunnel()) | hub]
    for version, address in WEST_HOST.items():
        settings = authority.issue(f"spoke{version}.example", "hub.example") | {"psk": None}
        tunnel = ike_tunnel(settings | {"start": "always"}, name=str(version), local_ts=address)
        sites.west.config["tunnels"].append(tunnel)
    ike.start(sites)
    wait_until(lambda: len(ike.sas(sites.east)) == ike.count_up(sites.west) == 2, "both spokes")
    for address in WEST_HOST.values():
        assert sites.east_host.ping(address) == 3
    for address in EAST_HOST.values():  # the hub's own error finds the spoke that caused it
        assert "exceeded" in sites.west_host.run(f"ping -n -c 1 -W 10 -t 2 {address} || true")


def test_a_peer_is_found_by_its_host_name(lab):
    sites = TwoSites(lab).join(ike_tunnel())
    sites.west.config["tunnels"][0]["remote"] = "east.example"
    (lab.folder / "hosts").write_text("203.0.113.130 east.example\n")
    sites.east.launch()
    run = f"mount --bind hosts /etc/hosts; exec {ESPLANED} run -c {sites.west.write()}"
    sites.west.process = sites.west.start(["unshare", "--mount", "sh", "-ec", run])
    ike.wait_for_charon(sites.west.ready(), sites.east)
    sites.west.ask("up", name="branch")
    assert sites.west_host.ping(EAST_HOST[4]) == 3


def test_a_hub_calls_200_spokes(lab):
    sites = ike.start(ike.many_tunnels(TwoSites(lab), 200, "always"))
    wait_until(lambda: ike.count_up(sites.west) == 200, "every tunnel", 90)
    assert ike.count_up(sites.east) == 200
