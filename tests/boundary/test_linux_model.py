"""A gateway with `ports: linux` under random changes and packets, against linux_model.py.

Packets are sent during each change, and again once it has settled, when those that the model
promises a way must also arrive. BOUNDARY_SECONDS and BOUNDARY_SEED are as for test_model.py.
"""

import contextlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address, ip_network

import pytest
from boundary import linux_model, model
from boundary.linux_wires import LinuxWires

from support.netns import Lab
from support.parser import check
from support.wires import (
    ADDRESSES,
    CLOSED,
    LAN,
    NEAR,
    SERVICE,
    STRANGER,
    icmp_type,
    in_both,
    in_version,
    route,
    tunnel,
    udp,
)

pytestmark = [pytest.mark.root, pytest.mark.long, pytest.mark.timeout(0)]

STEPS, PACKETS, SIP = 12, 150, 5060
BEHIND, ANY = "10.9.0.0/16", "0.0.0.0/0"  # the first lies behind a router on the LAN
FAR_NETWORKS = ["10.1.1.0/24", "10.1.0.0/16", "10.2.0.0/16", "10.3.0.0/16"]
NEAR_HOSTS = [NEAR, NEAR, "10.9.0.10", ADDRESSES["lan"], "172.16.0.77"]
FAR_HOSTS = ["10.1.1.10", "10.1.0.10", "10.2.0.10", "10.3.0.10", STRANGER]
HOSTS = [*NEAR_HOSTS, *FAR_HOSTS, *ADDRESSES.values(), "203.0.113.77"]
OWN = {ip_address(each): wire for wire, own in ADDRESSES.items() for each in in_both(own)}


def networks(*texts):
    return [ip_network(text, strict=False) for text in in_both(*texts)]


def selectors(local, remote):
    return [(a, b) for a in networks(*local) for b in networks(*remote) if a.version == b.version]


class Run:
    def __init__(self, lab, seed):
        self.random, self.wires = random.Random(seed), LinuxWires(lab)
        self.history = [f"BOUNDARY_SEED={seed}"]
        self.routes = {f"{address}/24": wire for wire, address in ADDRESSES.items()}
        self.was_routed, self.alive = set(), False
        # A tunnel keeps its kind, since a reload may refuse to give it an interface.
        self.routed = {name: self.random.random() < 0.4 for name in "abc"}
        self.configure()

    def configure(self):
        """Draws again while one tunnel would hide another, which the gateway refuses."""
        self.draw()
        while check(self.wires.gateway.write().read_text(), "--run").returncode:
            self.history.pop()
            self.draw()

    def draw(self):
        pick, sections, self.tunnels, policies, self.rules = self.random, [], [], [], []
        drawn = []
        far = pick.sample(FAR_NETWORKS[1:], 3)
        for name, is_routed in self.routed.items():
            local = pick.choice([[LAN], [LAN], [LAN, BEHIND], [ANY]])
            remote = [ANY if name == "c" and local != [ANY] and pick.random() < 0.5 else far.pop()]
            if is_routed and (remote == [ANY] or pick.random() < 0.5):
                local = remote = None
            up = pick.random() < 0.85
            sections.append(tunnel(name, local, remote, is_routed, up))
            drawn.append((name, local, remote, is_routed, up))
            named = selectors(local or (), remote or ())
            self.tunnels.append(model.Tunnel(name, is_routed, up, local == [ANY], named))
        for action in pick.sample(["protect", "discard", "bypass"], pick.choice([0, 0, 1, 2])):
            name = pick.choice("abc") if action == "protect" else None
            remote = pick.choice([*FAR_NETWORKS, ANY])
            port = SIP if action != "discard" or remote == ANY else pick.choice([SIP, None])
            policy = {"action": action, "local": in_both(LAN), "remote": in_both(remote)}
            policy |= {"protocol": "udp", "remote_port": port} if port else {}
            policies.append(policy | ({"tunnel": name} if name else {}))
            self.rules.append(model.Rule(action, name, selectors([LAN], [remote]), port))
        order = sorted(range(len(policies)), key=lambda i: policies[i]["action"] == "bypass")
        policies, self.rules = ([each[i] for i in order] for each in (policies, self.rules))
        self.wires.configure(*sections, policies=policies)
        self.history.append(f"{drawn} {policies}")

    def state(self):
        routes = [(n, place) for text, place in self.routes.items() for n in networks(text)]
        guards = networks(*self.was_routed)
        known = ("host", self.tunnels, self.rules, (), routes, guards, OWN, self.alive)
        return model.State(*known, whole=True, ruled=False, hindered=False)

    def reload(self):
        self.configure()
        self.wires.gateway.reload()

    def start(self):
        self.wires.gateway.launch()
        self.alive = True

    def end(self):
        self.random.choice([self.wires.gateway.kill, self.wires.gateway.stop])()
        self.alive = False
        self.routes = {text: place for text, place in self.routes.items() if place in ADDRESSES}

    def flush(self):
        self.wires.gateway.run("nft flush ruleset")
        self.settle()

    def change_a_route(self):
        ways = [name for name, is_routed in self.routed.items() if is_routed]
        prefix = self.random.choice([BEHIND, *FAR_NETWORKS[1:] * bool(ways)])
        if prefix in self.routes:
            self.wires.gateway.run(route("del", prefix, self.routes.pop(prefix)))
        else:
            way = self.routes[prefix] = "lan" if prefix == BEHIND else self.random.choice(ways)
            self.was_routed |= {prefix} - {BEHIND}
            self.wires.gateway.run(route("add", prefix, way))
        self.history.append(str(self.routes))
        self.settle()

    def settle(self):
        """A reload waits for Linux's routes, and looks at the machine again."""
        self.wires.gateway.reload()
        self.wires.gateway.ask("routes")

    def invent(self):
        """A packet for the model, whether it is plain, and a function that sends it with a mark."""
        pick, version = self.random.choice, self.random.choice([4, 6])
        origin = pick(["lan", "lan", "wan", "wan", "wan2", "management", "linux", *"abc"])
        likely = NEAR_HOSTS, FAR_HOSTS
        sources, targets = likely if origin in ("lan", "management") else likely[::-1]
        source, to = (pick(pick([usual, usual, HOSTS])) for usual in (sources, targets))
        port, service, ttl = pick([SERVICE, SERVICE, SIP, CLOSED]), pick([None, None, SIP]), 64
        if origin == "linux":
            source, to, service = pick(list(ADDRESSES.values())), pick(HOSTS), None
            make = self.wires.own(source, to, port, version)
        else:
            ttl = pick([64] * 7 + [1])
            make = udp(source, to, port, version, service, ttl=ttl)
        ends = (ip_address(in_version(each, version)) for each in (source, to))
        packet = model.Packet(origin, *ends, port, service, None)
        plain = (
            ttl > 1 and not service and source != to and (packet.to not in OWN or port == SERVICE)
        )
        return packet, plain, lambda mark: self.wires.emit(origin, make, mark)

    def check(self, mark, packet, states):
        for place, seen in self.wires.sightings.get(mark, ()):
            is_answer = place != "linux" and icmp_type(seen) is not None
            judge = linux_model.may_answer if is_answer else linux_model.may
            allowed = set().union(*(judge(state, packet) for state in states))
            allowed |= linux_model.may_answer_late(states, packet) if is_answer else set()
            allowed |= linux_model.may_in_a_reload(*states, packet) if len(states) > 1 else set()
            what = "an answer to" if is_answer else "the packet"
            assert place in allowed, "\n".join([*self.history, f"{what} {packet} at {place}"])

    def send(self, packets):
        marked = [(self.wires.new_mark(), *each) for each in packets]
        for mark, _, _, emit in marked:
            emit(mark)
        return marked

    def step(self):
        changes = [self.reload] * 3 + [self.change_a_route] * 3 + [self.flush, self.end]
        change = self.random.choice(changes) if self.alive else self.start
        during, after = ([self.invent() for _ in range(PACKETS)] for _ in range(2))
        self.history.append(change.__name__)
        states = [self.state()]
        with ThreadPoolExecutor() as pool:
            changing = pool.submit(change)
            # Until it has first started, the machine is an ordinary router.
            sent = self.send(during if len(self.history) > 3 else ())
            changing.result()
        states.append(state := self.state())
        self.wires.barrier()
        settled = self.send(after)
        for mark, packet, plain, emit in settled:
            if plain and (places := linux_model.must(state, packet)):
                self.wires.repeat(
                    lambda e=emit, m=mark: e(m),
                    lambda m=mark, p=places: self.wires.places_of(m) & p,
                    lambda k=packet, p=places: "\n".join([*self.history, f"{k} at {p}"]),
                )
        self.wires.barrier()
        for marked, possible in (sent, states), (settled, [state]):
            for mark, packet, _, _ in marked:
                self.check(mark, packet, possible)


def test_every_packet_comes_out_only_where_the_model_allows(tmp_path):
    seed = int(os.environ.get("BOUNDARY_SEED", 1))
    end = time.monotonic() + float(os.environ.get("BOUNDARY_SECONDS", 10))
    places = set()
    while time.monotonic() < end:
        (folder := tmp_path / str(seed)).mkdir()
        with contextlib.closing(Lab(folder)) as lab:
            run = Run(lab, seed)
            for _ in range(STEPS):
                run.step()
            places |= {place for seen in run.wires.sightings.values() for place, _ in seen}
        seed += 1
    assert places > {"lan", "wan", "management", "linux"}
