"""A live gateway under random changes and packets, against model.py.

Each packet holds a mark, which is followed to wherever it, or a quotation of it, comes out. That
place must be allowed in some state that the gateway may have been in since the packet was sent.
Once a change has settled, the packets that the model promises a way must also arrive.

BOUNDARY_SECONDS sets how long it runs, and BOUNDARY_SEED the first seed. Each seed has a gateway.
"""

import contextlib
import json
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address, ip_network

import pytest
from boundary import model

from esplane.toolkit.errors import Failure
from support import ip
from support.netns import Lab
from support.paths import ESPLANED
from support.wires import (
    ADDRESSES,
    CLOSED,
    LAN,
    MASQUERADE,
    NEAR,
    SERVICE,
    STRANGER,
    Wires,
    icmp,
    icmp_type,
    in_both,
    in_version,
    ping,
    route,
    tunnel,
    udp,
)

pytestmark = [pytest.mark.root, pytest.mark.long, pytest.mark.timeout(0)]

STEPS, PACKETS, SIP = 30, 200, 5060
BEHIND, ANY = "10.9.0.0/16", "0.0.0.0/0"  # the first lies behind a router on the LAN
FAR_NETWORKS = ["10.1.1.0/24", "10.1.0.0/16", "10.2.0.0/16", "10.3.0.0/16"]
NEAR_HOSTS = [NEAR, NEAR, "10.9.0.10", ADDRESSES["lan"]]
FAR_HOSTS = ["10.1.1.10", "10.1.0.10", "10.2.0.10", "10.3.0.10", STRANGER]
HOSTS = [*NEAR_HOSTS, *FAR_HOSTS, *ADDRESSES.values(), "203.0.113.77", "172.16.0.77"]
OWN = {ip_address(each): wire for wire, own in ADDRESSES.items() for each in in_both(own)}
PLACES = {f"esp-{wire}": wire for wire in ADDRESSES} | {f"to-{name}": name for name in "abc"}
PLACES["management"] = "management"
# Settings that may stop what passes through Linux.
HINDRANCES = {"net.ipv4.ip_forward": 0, "net.ipv6.conf.all.forwarding": 0}
HINDRANCES["net.ipv4.conf.all.rp_filter"] = 1
SYSCTLS = [
    *HINDRANCES,
    "net.ipv4.conf.all.accept_local",
    "net.ipv4.conf.all.send_redirects",
    "net.ipv4.conf.all.ignore_routes_with_linkdown",
    "net.ipv6.conf.all.ignore_routes_with_linkdown",
    "net.ipv4.icmp_errors_use_inbound_ifaddr",
    "net.ipv4.fwmark_reflect",
]
ANSWERS = {4: {0, 3, 5, 11}, 6: {1, 2, 3, 129, 137}}


def random_settings(rng):
    tunnels = []
    for name in rng.sample("abc", rng.choice([1, 2, 3, 3])):
        routed = rng.random() < 0.5
        local = rng.choice([[LAN], [LAN, BEHIND], [LAN, BEHIND], [ANY]])
        remote = rng.choice(
            [[rng.choice(FAR_NETWORKS)]] * 4 + [rng.sample(FAR_NETWORKS[1:], 2), [ANY]]
        )
        if routed and (rng.random() < 0.6 or remote == [ANY]):
            local = remote = None
        tunnels.append(tunnel(name, local, remote, routed, up=rng.random() < 0.85))
    policies = []
    for action in rng.sample(["discard", "bypass", "protect"], rng.choice([0, 0, 1, 2])):
        rule = {"action": action, "remote": in_both(rng.choice([*FAR_NETWORKS, "198.51.100.0/24"]))}
        rule |= rng.choice([{}, {"protocol": "udp", "remote_port": SIP}])
        if action == "protect":
            rule |= {"tunnel": rng.choice(tunnels)["name"], "local": in_both(LAN)}
        policies.append(rule)
    allow = rng.choice([None, *([{"protocol": "udp", "local_port": p}] for p in (SERVICE, CLOSED))])
    default = rng.choice(["discard", "bypass", "host", "host"])
    return tunnels, {"default": default, "policies": policies, "allow": allow}


def selectors(local, remote):
    pairs = ((ip_network(near), ip_network(far)) for near in local for far in remote)
    return [(near, far) for near, far in pairs if near.version == far.version]


def as_state(tunnels, settings):
    return dict(
        default=settings["default"],
        allow=[rule["local_port"] for rule in settings["allow"] or ()],
        tunnels=[
            model.Tunnel(
                t["name"],
                "interface" in t,
                "out" in t["esp"],
                ANY in t.get("local_ts", ()),
                selectors(t.get("local_ts", ()), t.get("remote_ts", ())),
            )
            for t in sorted(tunnels, key=lambda t: "interface" in t)  # routed ones come last
        ],
        rules=[
            model.Rule(
                r["action"],
                r.get("tunnel"),
                selectors(r.get("local", in_both(ANY)), r["remote"]),
                r.get("remote_port"),
            )
            for r in settings["policies"]
        ],
    )


def describe(tunnels, settings):
    """The IPv4 half of a configuration."""

    def short(section):
        keys = (
            key
            for key in section
            if key != "esp" and not ("esp" in section and key in ("local", "remote"))
        )
        kept = {key: section[key] for key in keys}
        halves = {key: v[: len(v) // 2] for key, v in kept.items() if isinstance(v, list)}
        return kept | halves | ({"up": False} if "out" not in section.get("esp", ["out"]) else {})

    lines = [*map(short, tunnels), *map(short, settings["policies"])]
    return f"default {settings['default']}, allow {settings['allow']}" + "".join(
        f"\n      {x}" for x in lines
    )


class Trial:
    def __init__(self, lab, seed):
        self.rng, self.wires = random.Random(seed), Wires(lab)
        self.gateway, self.history = self.wires.gateway, []
        self.sent, self.arrivals, self.judged = {}, 0, 0
        self.repairs = []  # scripts that undo what is broken
        self.config = self.valid_settings()
        self.history.append(f"start: {describe(*self.config)}")
        blank = model.State(None, [], [], [], set(), set(), OWN, True, True, False, False)
        # Those from `settled` on are the states that the gateway may be in now.
        self.states, self.settled = [blank._replace(**as_state(*self.config))], 0
        limits = {"net.ipv4.icmp_ratemask": 0, "net.ipv6.icmp.ratelimit": 0}
        self.gateway.sysctl(limits)
        self.wires.start(*self.config[0], **self.config[1])
        self.enter(routes=self.linux_routes())
        self.settle()

    @property
    def state(self):
        return self.states[-1]

    def enter(self, **changes):
        self.states.append(self.state._replace(**changes))

    def valid_settings(self):
        while True:
            tunnels, settings = random_settings(self.rng)
            path = self.wires.configure(*tunnels, **settings).gateway.write()
            if not subprocess.run(
                [ESPLANED, "check", "--run", "-c", path], capture_output=True
            ).returncode:
                return tunnels, settings

    def linux_routes(self):
        lines = self.gateway.run("ip -4 -json route; ip -6 -json route").splitlines()
        return {
            (ip_network(each["dst"]), PLACES[each["dev"]])
            for line in lines
            for each in json.loads(line)
            if each.get("dev") in PLACES and each["dst"] not in ("default", "fe80::/64")
        }

    def settle(self):
        """Waits until the dataplane has the routes that Linux has."""
        if self.state.alive:
            self.wires.change()
            watched = set(in_both(BEHIND, *FAR_NETWORKS))
            wanted = {(str(network), place) for network, place in self.state.routes}

            def stale():
                routes = self.gateway.ask("routes")["routes"]
                has = {(each["prefix"], each["tunnel"] or each["port"]) for each in routes}
                return {each for each in has - wanted if each[0] in watched and each[1]}

            self.wires.until(lambda: not stale(), lambda: f"{stale()} to go", 0.01)
            tunnelled = {network for network, place in self.state.routes if place not in ADDRESSES}
            self.enter(was_routed=self.state.was_routed | tunnelled)
        self.settled = len(self.states) - 1

    def during(self, what, action, **changes):
        """Sends packets while the action runs. Its parts may take effect in any order."""
        self.history.append(what)
        before = self.state
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(action)
            # How many go depends on the machine, and must not change what the seed gives later.
            rng = random.Random(self.rng.random())
            for _ in range(PACKETS // 10):
                for _ in range(5):
                    self.send_random(rng)
                if running.done():
                    break
                self.wires.listen(0.005)
        routes = self.linux_routes()
        after = before._replace(**changes)
        for each in before, after:
            # What is changed in both IP versions is changed in one first, so no mixture is new.
            self.states += [each._replace(routes=r) for r in (before.routes, routes)]
        return running

    def run_script(self, script, **changes):
        self.during(script.replace("\n", "; "), lambda: self.gateway.run(script, False), **changes)

    def reload(self):
        tunnels, settings = config = random_settings(self.rng)
        before, count, changes = self.state, len(self.states), as_state(*config)
        try:
            reload = lambda: self.wires.reload(*tunnels, **settings)  # noqa: E731
            self.during(f"reload: {describe(*config)}", reload, **changes).result()
            self.config = config
        except Failure as refusal:
            self.history[-1] = f"a reload was refused: {refusal}"[:200]
            self.states[count:] = [before._replace(routes=self.state.routes)]

    def change_route(self):
        ways = [t.name for t in self.state.tunnels if t.routed]
        known = sorted(
            (str(n), way) for n, way in self.state.routes if str(n) in (BEHIND, *FAR_NETWORKS)
        )
        verb, prefix, way = "add", BEHIND, "lan"
        if known and self.rng.random() < (0.3 if ways else 1):
            verb, (prefix, way) = "del", self.rng.choice(known)
        elif ways and self.rng.random() < 0.8:
            prefix, way = self.rng.choice(FAR_NETWORKS), self.rng.choice(ways)
        self.run_script(route(verb, prefix, way, metric=ord(way[0])))

    def change_sysctl(self):
        key, value = self.rng.choice(SYSCTLS), self.rng.randrange(2)
        if HINDRANCES.get(key) != value:
            self.run_script(f"sysctl -qw {key}={value}")
        elif not self.state.hindered:
            self.run_script(f"sysctl -qw {key}={value}", hindered=True)
            cure = f"sysctl -qw {key}={1 - value}"
            self.repairs.append(lambda: self.run_script(cure, hindered=False))

    def change_nftables(self):
        self.run_script(
            self.rng.choice(["nft flush ruleset", MASQUERADE]) if self.state.alive else MASQUERADE
        )

    def add_rule(self):
        """Sends Linux's own packets for the far networks to the management network."""
        rule = f"priority {self.rng.choice([10, 100])} table 100"

        def script(verb):
            lines = [
                f"{line} table 100" for line in route(verb, "10.0.0.0/13", "management").split("\n")
            ]
            return "\n".join([*lines, f"ip -4 rule {verb} {rule}", f"ip -6 rule {verb} {rule}"])

        if not self.state.ruled:
            self.run_script(script("add"), ruled=True)
            self.repairs.append(lambda: self.run_script(script("del"), ruled=False))

    def take_link_down(self):
        name = self.rng.choice(["esp-lan", "esp-wan", "esplane", "to-a", "to-b", "lan", "wan"])
        machine = self.wires.outside if name in ADDRESSES else self.gateway

        def set_link(state):
            action = lambda: machine.run(["ip", "link", "set", name, state], False)  # noqa: E731
            self.during(f"{machine.label}: {name} {state}", action, whole=False)

        def repair():
            set_link("up")
            if self.state.alive:
                self.wait_for_ports()
                self.settle()
                self.enter(whole=True)

        if self.state.whole:
            set_link("down")
            self.repairs.append(repair)

    def wait_for_ports(self):
        connected = {
            ip_network(n, False) for own in ADDRESSES.values() for n in in_both(f"{own}/24")
        }

        def whole():
            self.enter(routes=self.linux_routes())
            local = {each["prefix"].split("/")[0] for each in self.gateway.ask("routes")["routes"]}
            return connected <= {n for n, _ in self.state.routes} and set(map(str, OWN)) <= local

        self.wires.barrier("wan")
        self.wires.until(whole, "the ports' routes", 0.05)

    def restart(self):
        """With changes in between, which only what the gateway left in Linux can answer."""
        while self.repairs:
            self.repairs.pop()()
        how = self.rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
        process, self.gateway.process = self.gateway.process, None
        self.during(how.name, lambda: process.stop(how), alive=False, whole=False)
        self.settle()
        self.rng.choice([self.change_sysctl, self.change_nftables])()
        self.exchange()
        self.config = self.rng.choice([self.config, self.valid_settings()])
        start = lambda: self.wires.start(*self.config[0], **self.config[1])  # noqa: E731
        what = f"start: {describe(*self.config)}"
        self.during(what, start, alive=True, **as_state(*self.config)).result()
        self.wait_for_ports()
        self.enter(whole=True)

    def random_packet(self, rng, honest):
        """An honest one is plain, and has addresses that its origin might have."""
        origin = rng.choice(
            ["lan", "lan", "wan", "wan", "wan2", "linux", "linux", "management", *"aabbcc"]
        )
        inner = origin in ("lan", "linux")
        sources, targets = (NEAR_HOSTS, FAR_HOSTS) if inner else (FAR_HOSTS, NEAR_HOSTS)
        source = rng.choice(sources if honest else rng.choice([HOSTS, sources]))
        to = rng.choice(targets if honest else rng.choice([HOSTS, HOSTS, targets]))
        if origin == "linux":
            source = rng.choice([None, ADDRESSES["lan"], rng.choice(list(ADDRESSES.values()))])
        kinds = (
            ["fragments"]
            if origin == "linux"
            else ["fragments", "ttl 1", "too big", "error", "ping"]
        )
        kind = "plain" if honest else rng.choice(["plain", *rng.choices(kinds, k=2)])
        port = SERVICE if honest else rng.choice([SERVICE, CLOSED, SIP])
        about = rng.choice(NEAR_HOSTS if inner else FAR_HOSTS) if kind == "error" else None
        return origin, kind, rng.choice([4, 6]), source, to, port, about

    def send(self, origin, kind, version, source, to, port, about):
        mark = self.wires.new_mark()
        if origin == "linux":
            data = mark * (250 if kind == "fragments" else 1)
            source = self.wires.send_own(source, to, data, port, version)
            packets = []
        elif kind == "error":
            quoted = udp(to, about, CLOSED, version)(mark)
            packets, port = [icmp(source, to, 3, bytes(4) + quoted, version)], None
        elif kind == "ping":
            packets, port = [ping(source, to, version)(mark)], None
        else:
            shape = {
                "ttl 1": {"ttl": 1},
                "too big": {"size": 1500 - 100 * (origin not in ADDRESSES), "df": True},
            }
            packets = [udp(source, to, port, version, **shape.get(kind, {}))(mark)]
            if kind == "fragments":
                packets = ip.fragments(packets[0], 32, int(mark[4:], 16) & 0xFFFF)
        for packet in packets:
            self.wires.send(origin, packet)
        if not source:
            return None
        source, to, about = (x and ip_address(in_version(x, version)) for x in (source, to, about))
        self.sent[mark] = model.Packet(origin, source, to, port, None, about), kind, self.settled
        return mark

    def send_random(self, rng):
        recipe = self.random_packet(rng, honest=rng.random() < 0.3)
        return (recipe, self.send(*recipe)) if recipe[3] != recipe[4] else (recipe, None)

    def masqueraded(self, packet, place, data):
        """The operator's NAT may give Linux's own packet another of the machine's addresses."""
        is_own = packet.origin == "linux" and place != "linux"
        source = ip_address(ip.parse(data).src) if is_own else None
        return packet._replace(source=source) if source in OWN else packet

    def judge(self):
        self.wires.listen()
        sightings, self.wires.sightings = self.wires.sightings, {}
        self.wires.heard.clear()
        for mark, seen in sightings.items():
            assert mark in self.sent, f"Linux refused to send {mark}, which came out: {seen}"
            packet, kind, first = self.sent[mark]
            for place, data in seen:
                answers = place != "linux" and icmp_type(data) in ANSWERS[ip.version_of(data)]
                rule = model.may_answer if answers and kind != "error" else model.may
                forms = {packet, self.masqueraded(packet, place, data)}
                allowed = any(place in rule(s, p) for s in self.states[first:] for p in forms)
                if not allowed and rule is model.may_answer:
                    allowed = place in model.may_answer_late(self.states[first:], packet)
                self.judged += 1
                assert allowed, (
                    f"{packet} ({kind}) came out at {place}"
                    + (f" as {ip.parse(data).summary()}" if place != "linux" else "")
                    + f"\n  routes: {sorted(f'{n} {way}' for n, way in self.state.routes)}"
                )
        return sightings

    def exchange(self):
        """Sends packets from every side, and waits for those that must arrive."""
        awaited = {}
        for _ in range(PACKETS):
            recipe, mark = self.send_random(self.rng)
            plain = mark and recipe[1] == "plain" and recipe[5] == SERVICE
            if plain and (places := model.must(self.state, self.sent[mark][0])):
                awaited[mark] = recipe, places
        self.arrivals += len(awaited)

        def resend():
            for mark, (recipe, _) in awaited.items():
                copies[self.send(*recipe)] = mark

        def arrived():
            for mark, seen in self.judge().items():
                first = copies.get(mark, mark)
                if first in awaited and awaited[first][1] & {place for place, _ in seen}:
                    del awaited[first]
            return not awaited

        copies = {}
        if self.state.alive and self.state.whole:
            self.wires.barrier("wan")
        self.wires.repeat(resend, arrived, lambda: f"{list(awaited.values())} to arrive")

    def step(self):
        changes = [self.reload] * 6 + [self.change_route] * 6 + [self.change_nftables] * 2
        changes += [self.change_sysctl] * 2 + [self.add_rule, self.take_link_down, self.restart]
        if self.repairs and self.rng.random() < 0.5:
            self.repairs.pop()()
        else:
            self.rng.choice(changes)()
        self.settle()
        self.exchange()


def test_no_packet_comes_out_where_the_model_forbids_and_the_promised_ones_arrive(tmp_path):
    deadline = time.monotonic() + float(os.environ.get("BOUNDARY_SECONDS", 30))
    seed, judged, arrivals = int(os.environ.get("BOUNDARY_SEED", 1)), 0, 0
    while not arrivals or time.monotonic() < deadline:
        (folder := tmp_path / str(seed)).mkdir()
        with contextlib.closing(Lab(folder)) as lab:
            trial = Trial(lab, seed)
            try:
                for _ in range(STEPS):
                    trial.step()
                    if trial.arrivals and time.monotonic() > deadline:
                        break
            except (AssertionError, pytest.fail.Exception) as failure:
                history = "\n  ".join(trial.history)
                story = f"BOUNDARY_SEED={seed}: {failure}\nafter:\n  {history}"
                raise pytest.fail.Exception(story, pytrace=False) from None
        judged, arrivals = judged + trial.judged, arrivals + trial.arrivals
        print(f"to seed {seed}: {judged} packets judged, and {arrivals} arrived as promised")
        seed += 1
