"""Turns Linux's one-way states and policies into two-way tunnels and ordered rules."""

import contextlib
import functools
import ipaddress
import itertools
import socket
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from esplane.cli.config_files import OneLine
from esplane.cli.xfrm.bundle import PROTOCOLS, Bundle, Unsupported, is_legacy, suite_of
from esplane.cli.xfrm.dump import Address, Identity, Policy, Selector, State
from esplane.toolkit.errors import InputError

Ends = tuple[Address, Address]

EVERYTHING = [Selector(each, each) for each in map(ipaddress.ip_network, ("0.0.0.0/0", "::/0"))]
LAST = 1 << 32  # a priority after all of Linux's


@dataclass(eq=False)
class Rule:
    """The policies of all directions for one selector, whose src is the local side."""

    selector: Selector
    policies: list[Policy] = field(default_factory=list)
    found: list[Bundle] = field(default_factory=list)

    @functools.cached_property
    def bundles(self) -> list[Bundle]:
        """Once all have been found: each once, and those that send first."""
        return sorted(dict.fromkeys(self.found), key=lambda bundle: not bundle.outbound)

    @property
    def routed(self) -> bool:
        """Linux's xfrm and VTI interfaces choose their policies by if_id and by mark."""
        conditions = set(self.policies[0].conditions)
        return (
            bool(conditions and self.bundles)
            and conditions <= {"if_id", "mark"}
            and not any(self.selector[2:])
            and self.bundles[0].mode == "tunnel"
        )

    @property
    def bypasses(self) -> bool:
        return all(policy.bypasses for policy in self.policies)

    @property
    def rank(self) -> tuple[int, int]:
        """One place must do for all directions: a discard's first, and any other's last."""
        ranks = [policy.rank for policy in self.policies]
        return max(ranks) if self.bundles or self.bypasses else min(ranks)

    def beats(self, policy: Policy) -> bool:
        """In that policy's own direction."""
        return any(
            each.direction == policy.direction and each.rank < policy.rank for each in self.policies
        )


@dataclass(eq=False)
class Tunnel:
    name: str
    bundles: list[Bundle] = field(default_factory=list)
    selectors: list[Selector] = field(default_factory=list)
    routed: bool = False


def protocol_setting(name: str) -> str | int:
    if name not in ("tcp", "udp", "icmp"):
        with contextlib.suppress(OSError):
            return socket.getprotobyname(name)
    return int(name) if name.isdecimal() else name


def policy_settings(action: str, selector: Selector, tunnel: Tunnel | None) -> OneLine:
    settings = {
        "action": action,
        "tunnel": tunnel and tunnel.name,
        "local": str(selector.src),
        "remote": str(selector.dst),
        "protocol": selector.protocol and protocol_setting(selector.protocol),
        "local_port": selector.sport,
        "remote_port": selector.dport,
    }
    return OneLine({key: value for key, value in settings.items() if value is not None})


def check_every_pair(tunnel: Tunnel) -> None:
    """A tunnel joins each of its local networks to each remote one."""
    sources, destinations = ({each[end] for each in tunnel.selectors} for end in (0, 1))
    for src, dst in itertools.product(sources, destinations):
        pair = Selector(src, dst)  # type: ignore[arg-type]
        if pair.src.version == pair.dst.version and not any(
            each.covers(pair) for each in tunnel.selectors
        ):
            raise InputError(
                f"{tunnel.bundles[0].states[0].place}: a routed tunnel would also join {src} to "
                f"{dst}, which no policy does; add that policy to the text, or remove some"
            )


def obstacle(rule: Rule) -> str | None:
    """Why protecting all of the rule's packets would allow more than Linux does, if it would."""
    if any(policy.blocks for policy in rule.policies):
        return "one direction is blocked"
    if rule.policies[0].conditions and not rule.routed:
        return f"cannot match on {rule.policies[0].conditions[0]}"
    for bundle in rule.bundles:
        wanted = rule.selector if bundle.outbound else rule.selector.reversed()
        if bundle.mode == "transport":
            src, dst = map(ipaddress.ip_network, bundle.states[0].identity[:2])
            wanted = wanted._replace(src=src, dst=dst)
        own = bundle.states[0].selector
        if own and own not in EVERYTHING and not own.covers(wanted) and rule.rank[0] != LAST:
            return f"the state at {bundle.states[0].place} has a narrower selector"
    return None


def check_order(rules: list[Rule]) -> None:
    """Refuse overlapping tunnels whose order differs between the directions."""
    protecting = [rule for rule in rules if rule.bundles and not rule.routed]
    for index, rule in enumerate(protecting):
        if len({policy.priority for policy in rule.policies}) == 1:
            continue
        for earlier in protecting[:index]:
            if earlier.selector.overlaps(rule.selector) and any(map(rule.beats, earlier.policies)):
                raise InputError(
                    f"{rule.policies[0].place}: it comes before {earlier.policies[0].place} in "
                    "one direction only; give its directions one priority"
                )


def tunnel_settings(tunnel: Tunnel, resume: bool) -> dict[str, Any]:
    first = tunnel.bundles[0]
    states = [state for bundle in tunnel.bundles for state in bundle.keyed]
    local, remote = map(str, first.ends)
    settings: dict[str, Any] = {"name": tunnel.name, "local": local, "remote": remote}
    if tunnel.selectors or first.mode == "transport":
        settings["local_ts"] = list({str(each.src): 0 for each in tunnel.selectors})
        settings["remote_ts"] = list({str(each.dst): 0 for each in tunnel.selectors})
    if tunnel.routed:
        check_every_pair(tunnel)
        settings["interface"] = tunnel.name
    settings["replay_window"] = max(state.window for state in states)
    if any(bundle.states[0].identity.protocol == "comp" for bundle in tunnel.bundles):
        settings["compress"] = True
    for state in states:
        for kind, limits in state.lifetime.items():
            shared = settings.setdefault("lifetime", {}).setdefault(kind, OneLine())
            shared |= {unit: min(limit, shared.get(unit, limit)) for unit, limit in limits.items()}
    hard = settings.get("lifetime", {}).get("hard", {})
    for unit, limit in settings.get("lifetime", {}).get("soft", {}).items():
        settings["lifetime"]["soft"][unit] = min(limit, hard.get(unit, limit))
    settings |= first.shared_settings()
    for bundle in tunnel.bundles:
        for state in bundle.keyed:
            direction = "out" if bundle.outbound else "in"
            settings[state.identity.protocol][direction] = bundle.sa_settings(state, resume)
    return settings


class Translation:
    """`notes` says where the result differs from Linux. It never allows more."""

    def __init__(self, states: list[State], local: set[Address], as_peer: bool) -> None:
        self.states = [state for state in states if state.identity.protocol in PROTOCOLS]
        self.local = local | {
            state.identity.src if state.direction == "out" else state.identity.dst
            for state in states
            if state.direction
        }
        self.as_peer = as_peer
        self.notes: list[str] = []
        self.rules: dict[object, Rule] = {}
        self.tunnels: dict[Bundle, Tunnel] = {}
        self.ages = itertools.count()
        self.tunnel_numbers = itertools.count(1)
        self.claimed: set[State] = set()
        self.by_ends = defaultdict[Ends, list[State]](list)
        self.by_destination = defaultdict[Address, list[State]](list)
        for state in self.states:
            self.by_ends[state.identity[:2]].append(state)
            self.by_destination[state.identity.dst].append(state)

    def ends_of(self, policy: Policy) -> list[Ends]:
        """A transport template has no addresses of its own, and may serve many hosts."""
        if policy.templates[0].mode != "transport":
            return [policy.templates[0][:2]]
        src, dst, *_ = policy.selector
        if src.num_addresses == dst.num_addresses == 1:
            return [(src[0], dst[0])]
        return [ends for ends in self.by_ends if ends[0] in src and ends[1] in dst]

    def matching(self, policy: Policy, template: Identity, ends: Ends) -> list[State]:
        from_anywhere = ends[0].is_unspecified
        return [
            state
            for state in (self.by_destination[ends[1]] if from_anywhere else self.by_ends[ends])
            if (state.identity.protocol, state.identity.mode) == (template.protocol, template.mode)
            and template.spi in (0, state.identity.spi)
            and template.reqid in (0, state.identity.reqid)
            and policy.interface_id == state.interface_id
        ]

    def bundles_of(self, policy: Policy, outbound: bool) -> list[Bundle]:
        """Linux lists the newest state first. Older ones still receive, as during a rekey."""
        bundles = []
        for ends in self.ends_of(policy):
            choices = [self.matching(policy, template, ends) for template in policy.templates]
            self.claimed.update(itertools.chain(*choices))
            generations = max(map(len, choices)) if all(choices) else 0
            for age in range(min(generations, 1) if outbound else generations):
                states = tuple(found[min(age, len(found) - 1)] for found in choices)
                bundles.append(Bundle(states, outbound))
        return [bundle for bundle in bundles if self.accept(bundle)]

    def accept(self, bundle: Bundle) -> bool:
        try:
            bundle.check()
        except Unsupported as cause:
            self.notes.append(f"{bundle.states[0].place}: left out: {cause}")
            return False
        self.local.add(bundle.ends[self.as_peer])
        self.notes += bundle.caveats()
        return True

    def add_policy(self, policy: Policy) -> None:
        policy.age = next(self.ages)
        outbound = policy.outbound != self.as_peer
        selector = policy.selector if outbound else policy.selector.reversed()
        key = (selector, policy.interface_id, *policy.conditions)
        rule = self.rules.setdefault(key, Rule(selector))
        rule.policies.append(policy)
        if policy.templates and not policy.blocks:
            rule.found += self.bundles_of(policy, outbound)

    def add_unclaimed_states(self, has_policies: bool) -> None:
        """Makes up the policy that each state implies."""
        groups = defaultdict[tuple[Address, Address, int], list[State]](list)
        for state in self.states:
            if state not in self.claimed:
                groups[(*state.identity[:2], state.identity.reqid)].append(state)
        for (src, dst, _), states in groups.items():
            if not {src, dst} & self.local:
                raise InputError(
                    f"{states[0].place}: no policy says which end is this gateway: add the output "
                    f"of `ip xfrm policy`, or give --local {src} or --local {dst}"
                )
            sends = (src in self.local) != self.as_peer
            # Without a policy, Linux accepts what comes in transport mode, and no tunnel's packets.
            if has_policies and (
                sends or any(each.identity.mode != "transport" for each in states)
            ):
                self.notes.append(f"{states[0].place}: left out: no policy uses this state")
            else:
                self.add_implied_policy(states, outbound=src in self.local)

    def add_implied_policy(self, states: list[State], outbound: bool) -> None:
        newest = {state.identity.protocol: state for state in reversed(states)}
        layers = [newest[protocol] for protocol in PROTOCOLS if protocol in newest]
        first, templates = layers[0], [state.identity._replace(spi=0) for state in layers]
        given = first.selector
        selectors = [given] if given and given not in EVERYTHING else EVERYTHING
        if first.identity.mode == "transport":
            src, dst = map(ipaddress.ip_network, first.identity[:2])
            selectors = [selectors[0]._replace(src=src, dst=dst)]
        for selector in selectors:
            direction = "out" if outbound else "in"
            policy = Policy(first.place, selector, direction, priority=LAST, templates=templates)
            policy.interface_id = first.interface_id
            self.add_policy(policy)

    def pair_bundles(self, rule: Rule) -> None:
        """Directions that differ in their algorithms become two one-way tunnels."""
        waiting: dict[object, Tunnel] = {}
        for bundle in rule.bundles:
            if bundle in self.tunnels:
                continue
            kind = (bundle.ends, repr(bundle.shared_settings()))
            tunnel = None if bundle.outbound else waiting.pop(kind, None)
            tunnel = tunnel or Tunnel(f"xfrm{next(self.tunnel_numbers)}")
            tunnel.bundles.append(bundle)
            self.tunnels[bundle] = tunnel
            if bundle.outbound:
                waiting.setdefault(kind, tunnel)

    def discard(self, rule: Rule, cause: str) -> None:
        self.notes.append(f"{rule.policies[0].place}: its packets are discarded: {cause}")
        rule.bundles = []

    def choose_tunnels(self, rules: list[Rule]) -> None:
        """A rule that cannot be kept as narrow as it was loses its states, and so discards."""
        for rule in rules:
            first = rule.policies[0]
            if rule.bundles and (cause := obstacle(rule)):
                self.discard(rule, cause)
            elif not rule.bundles and any(each.templates for each in rule.policies):
                self.discard(rule, "no usable state")
            elif not rule.bundles and not rule.bypasses:
                if first.conditions:
                    self.discard(rule, f"cannot match on {first.conditions[0]}")
                elif len({each.outbound for each in rule.policies if each.blocks}) < 2:
                    self.notes.append(f"{first.place}: discard now applies in both directions")
        for rule in sorted(rules, key=lambda rule: len(rule.bundles) < 2):
            self.pair_bundles(rule)
        for rule in rules:
            carried = (each for bundle in rule.bundles for each in self.tunnels[bundle].bundles)
            if {each.outbound for each in carried} != {each.outbound for each in rule.bundles}:
                self.discard(rule, "its tunnel would carry them in the other direction too")

    def place_bypass(self, bypass: Rule, rules: list[Rule]) -> None:
        """A bypass works both ways, so it goes behind all that restricts it in any direction."""
        first, selector = bypass.policies[0], bypass.selector
        if first.conditions:
            self.notes.append(f"{first.place}: left out: cannot match on {first.conditions[0]}")
            return
        position = 0
        for index, rule in enumerate(rules, 1):
            if rule.bypasses or not rule.selector.overlaps(selector):
                continue
            beaten = all(bypass.beats(each) for each in rule.policies if not each.bypasses)
            if beaten and not selector.covers(rule.selector):
                continue
            if rule.routed or rule.selector.covers(selector):
                self.notes.append(
                    f"{first.place}: left out: a bypass works in every direction, and "
                    f"{rule.policies[0].place} restricts one"
                )
                return
            position = index
        while position < len(rules) and rules[position].rank < bypass.rank:
            position += 1
        rules.insert(position, bypass)

    def ordered_rules(self) -> list[Rule]:
        self.choose_tunnels(sorted(self.rules.values(), key=lambda rule: rule.rank))
        every = sorted(self.rules.values(), key=lambda rule: rule.rank)
        rules = [rule for rule in every if not rule.bypasses]
        check_order(rules)
        for rule in every:
            if rule.bypasses:
                self.place_bypass(rule, rules)
        return rules

    def steps_of(self, rule: Rule) -> list[tuple[str, Selector, Tunnel | None]]:
        action = None if rule.bundles else "bypass" if rule.bypasses else "discard"
        steps: list[tuple[str, Selector, Tunnel | None]] = []
        for tunnel in dict.fromkeys(self.tunnels[bundle] for bundle in rule.bundles):
            selector = rule.selector
            if rule.routed:
                tunnel.routed = True
                tunnel.selectors.append(selector)
                self.notes.append(f"{tunnel.name} is an interface, and needs its routes")
                continue
            if tunnel.bundles[0].mode == "transport":
                src, dst = map(ipaddress.ip_network, tunnel.bundles[0].ends)
                selector = selector._replace(src=src, dst=dst)
                action = "discard" if selector != rule.selector else action
            steps.append(("protect", selector, tunnel))
        return [*steps, (action, rule.selector, None)] if action else steps

    def settings(self, resume: bool) -> dict[str, Any]:
        steps = [step for rule in self.ordered_rules() for step in self.steps_of(rule)]
        uses = Counter(tunnel for _, _, tunnel in steps)
        # Tunnels are tried after the policies, so the last rules can be their own selectors.
        ordered = []
        while steps and (last := steps[-1][2]) and uses[last] == 1 and not any(steps[-1][1][2:]):
            last.selectors.append(steps.pop()[1])
            ordered.append(last)
        used = (tunnel for tunnel in self.tunnels.values() if uses[tunnel] or tunnel.routed)
        tunnels = dict.fromkeys([*reversed(ordered), *used])
        states = (state for bundle in self.tunnels for state in bundle.keyed)
        settings = {
            "legacy_algorithms": any(is_legacy(suite_of(state)) for state in states),
            "policies": [policy_settings(*step) for step in steps],
            "default": "discard",
            "tunnels": [tunnel_settings(tunnel, resume) for tunnel in tunnels],
        }
        return {key: value for key, value in settings.items() if value}
