"""Where a packet may come out: the table of docs/security.md, and none of the gateway's code.

may() is every place that the manual allows. must() is the one that it promises, where it does.
"""

from collections import namedtuple

# A selector is a pair of networks, local and remote. A routed tunnel may have none.
Tunnel = namedtuple("Tunnel", "name routed up breaks_out selectors")
Rule = namedtuple("Rule", "action tunnel selectors port")
# routes: pairs of a network and a place. was_routed: networks that have led into a tunnel.
# own: the gateway's addresses, with their wires. ruled: a routing rule overrides the main table.
State = namedtuple(
    "State", "default tunnels rules allow routes was_routed own alive whole ruled hindered"
)
# port: at the far end. service: at the near end. about: an ICMP error's quoted destination.
Packet = namedtuple("Packet", "origin source to port service about")
WAN, WIRES = {"wan", "wan2"}, {"lan", "wan", "wan2", "management"}


def length(selectors, local, remote):
    return max(
        (far.prefixlen for near, far in selectors if local in near and remote in far), default=-1
    )


def routed(state, address):
    """The length and the places of the longest route. A default route does not count."""
    found = [(network.prefixlen, place) for network, place in state.routes if address in network]
    longest = max(found, default=(0,))[0]
    return longest, {place for each, place in found if each == longest}


def rule_for(state, local, remote, port):
    matching = (r for r in state.rules if length(r.selectors, local, remote) >= 0)
    return next((r for r in matching if r.port in (None, port)), Rule(None, None, (), None))


def naming(state, local, remote):
    return [t for t in state.tunnels if length(t.selectors, local, remote) >= 0]


def owners(state, local, remote, port=None):
    """The tunnels that may take the traffic, or None if no tunnel owns it."""
    rule, (longest, places) = rule_for(state, local, remote, port), routed(state, remote)
    if rule.action == "discard":
        return set()
    if rule.action == "protect":  # and its backups, which name the very same traffic
        pairs = {(near, far) for near, far in rule.selectors if local in near and remote in far}
        rules = [r for r in state.rules if r.tunnel and r.port == rule.port]
        own = [t for t in state.tunnels if not t.routed and rule.port is None]
        return {r.tunnel for r in rules if pairs & set(r.selectors)} | {
            t.name for t in own if pairs & set(t.selectors)
        }
    named = [] if rule.action else naming(state, local, remote)
    by_route = places - WIRES
    if not named:
        return by_route if by_route or any(remote in each for each in state.was_routed) else None
    claim = length(named[0].selectors, local, remote)
    equals = {t.name for t in named if length(t.selectors, local, remote) >= claim}
    return equals | (by_route if longest >= claim else by_route & {t.name for t in named})


def is_protected(state, local, remote, port=None):
    discarded = rule_for(state, local, remote, port).action == "discard"
    return not discarded and owners(state, local, remote, port) is not None


def passed(state, local, remote, port=None):
    action = rule_for(state, local, remote, port).action or state.default
    return owners(state, local, remote, port) is None and action != "discard"


def admitted(state, local, remote, port, service, opening):
    if owners(state, local, remote, port) is not None:
        return False
    unlisted = passed(state, local, remote, port) and not (opening and state.allow)
    return unlisted or (service if opening else port) in state.allow


def tunnel_may_bring(state, name, local, remote, port):
    tunnel = next((t for t in state.tunnels if t.name == name), None)
    if not tunnel:
        return False
    sent = [r.selectors for r in state.rules if r.tunnel == name and r.port in (None, port)]
    mine = max(length(each, local, remote) for each in [tunnel.selectors, *sent])
    if mine < 0 and not (tunnel.routed and not tunnel.selectors):
        return False
    (longest, places), named = routed(state, remote), naming(state, local, remote)
    if "lan" in places and longest > mine and state.whole:
        return False
    takers = owners(state, local, remote, port)
    if takers is None or name in takers or rule_for(state, local, remote, port).action:
        return True
    mine = max(mine, 0, longest if name in places else 0)
    standby = all(place != name for n, place in state.routes if n.version == remote.version)
    if named and length(named[0].selectors, local, remote) > mine:
        return standby and named[0].routed
    return standby or longest <= mine or not places - WIRES or tunnel in named or any(sent)


def possible(state, p):
    """Whether the source can be where the packet comes from."""
    _, places = routed(state, p.source)
    if p.origin in ("linux", "management"):  # Linux's own settings judge those
        return True
    if p.source in state.own and state.whole:
        return False
    if p.origin == "lan":
        far = any(
            length(t.selectors, p.to, p.source) > 0 for t in naming(state, p.to, p.source)[:1]
        )
        far = far and not rule_for(state, p.to, p.source, p.service).action
        return "lan" in places or not state.whole or not (far or places - {"management"})
    if p.origin in WAN:
        return "lan" not in places or not state.whole
    discarded = rule_for(state, p.to, p.source, p.service).action == "discard"
    return not discarded and tunnel_may_bring(state, p.origin, p.to, p.about or p.source, p.service)


def outwards(state, p):
    """The tunnels for what is bound outwards. An error belongs to the traffic that it quotes."""
    takers = [owners(state, each, p.to, p.port) for each in (p.source, p.about) if each]
    return None if takers.count(None) == len(takers) else set().union(*filter(None, takers))


def from_linux(state, p):
    takers = outwards(state, p)
    clear = WAN if admitted(state, p.source, p.to, p.port, None, False) else set()
    unnamed = not naming(state, p.source, p.to) or rule_for(state, p.source, p.to, p.port).action
    protected = rule_for(state, p.source, p.to, p.port).action == "protect" or not unnamed
    free = takers is None or rule_for(state, p.source, p.to, p.port).action == "discard"
    longest, places = routed(state, p.to)
    free = free or state.own.get(p.source) == "management"
    free = free or (state.ruled and not protected and longest <= 0)
    named = [length(t.selectors, p.source, p.to) for t in naming(state, p.source, p.to)]
    chosen = places - WIRES if takers and max(named, default=0) == 0 else set()
    return (
        {"linux", "lan"} | (takers or set()) | chosen | clear | ({"management"} if free else set())
    )


def forwarded(state, p):
    others = {"management"} if state.default == "host" else set()
    takers, onward = (
        outwards(state, p),
        {"lan"} if "lan" in routed(state, p.to)[1] or not state.whole else set(),
    )
    if p.origin == "management":
        return {"management"} | (WIRES if others else set())
    if p.origin in WAN:
        inward = passed(state, p.to, p.source, p.service)
        inward = inward and not (p.about and is_protected(state, p.to, p.about))
        return onward | WAN | others if inward else set()
    if takers is not None:
        return onward | takers
    if p.origin == "lan":
        return onward | WAN | others if passed(state, p.source, p.to, p.port) else set()
    asks = any(t.name == p.origin and t.breaks_out for t in state.tunnels) and others
    return onward | (WAN if asks else set())


def to_linux(state, p):
    if p.origin in WAN:
        return admitted(state, p.to, p.source, p.service, p.port, True)
    if p.origin == "management" and state.own[p.to] != "management":
        return not any(
            not t.routed or length(t.selectors, p.to, p.source)
            for t in naming(state, p.to, p.source)
        )
    return True


def may(state, p):
    if not possible(state, p):
        return set()
    if p.origin == "linux":
        places = from_linux(state, p)
    else:
        places = {"linux"} if p.to in state.own and to_linux(state, p) else set()
        places |= forwarded(state, p) if p.to not in state.own or not state.whole else set()
    if state.alive:
        return places
    return places & {"linux", "management"} if p.origin in ("linux", "management") else set()


def may_answer(state, p):
    """Where an error that quotes the packet, or a reply to it, may come out."""
    if p.origin in WAN:
        return WAN | {"management"}
    if p.origin == "linux":  # an address may have gone with its link, and is then anybody's
        return {"linux"} if state.whole else WIRES | (owners(state, p.to, p.source) or set())
    if p.origin in WIRES:  # the LAN and the machine's other networks are trusted with their sources
        answers = (Packet("linux", own, p.source, None, None, None) for own in (*state.own, p.to))
        same = (a for a in answers if a.source.version == p.source.version)
        clear = WAN if owners(state, p.to, p.source) is None else set()
        return clear.union({p.origin}, *(from_linux(state, each) for each in same))
    return {p.origin} | (owners(state, p.to, p.source, p.service) or set())


def may_answer_late(states, p):
    """Linux answers by the way that a change has given the source since the packet was let in."""
    let_in = (i for i, state in enumerate(states) if may(state, p))
    later = states[next(let_in, len(states)) :]
    places = set().union(*(routed(state, p.source)[1] & {"lan"} for state in later))
    if p.origin in WAN:
        return places.union(*(owners(state, p.to, p.source) or () for state in later))
    return places


def must(state, p):
    """The places of which one must get a plain packet. Empty where the manual leaves a doubt."""
    places, (_, way), (_, back) = may(state, p), routed(state, p.to), routed(state, p.source)
    tunnels = {t.name: t for t in state.tunnels}

    def carrier(local, remote, port):
        takers = owners(state, local, remote, port) or set()
        tunnel = tunnels.get(min(takers)) if len(takers) == 1 else None
        has_way = tunnel and (not tunnel.routed or routed(state, remote)[1] == takers)
        fits = tunnel and (not tunnel.selectors or tunnel in naming(state, local, remote))
        return takers if has_way and fits and tunnel.up else set()

    if (
        not (state.alive and state.whole)
        or state.ruled
        or state.hindered
        or p.origin == "management"
    ):
        return set()
    if p.origin in tunnels:
        honest = carrier(p.to, p.source, p.service) == {p.origin} and not back & WIRES
        near = way == {"lan"}
        inner = {"linux"} if p.to in state.own else {"lan"} if near else set()
        return places & inner if honest and state.own.get(p.to) != "management" else set()
    if p.origin in WAN:
        inner = {"linux"} if state.own.get(p.to) == p.origin else way & {"lan"}
        return places & inner if not back and (p.to not in state.own or "linux" in inner) else set()
    if back != {"lan"}:
        return set()
    if p.to in state.own:
        return places & {"linux"} if state.own[p.to] == "lan" else set()
    if way & WIRES or (p.origin == "linux" and way - carrier(p.source, p.to, p.port)):
        return set()
    far = any(p.to in remote for t in state.tunnels for _, remote in t.selectors)
    clear = WAN | {"management"} if outwards(state, p) is None and not far else set()
    return places & (carrier(p.source, p.to, p.port) | clear)
