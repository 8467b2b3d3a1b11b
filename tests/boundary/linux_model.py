"""Where a packet may come out with `ports: linux`: the table of docs/linux.md, on model.py's terms.

A state's routes include each wire's own subnet. The default route leads to "wan".
"""

from boundary import model
from boundary.model import WAN, WIRES, length, routed


def is_inside(state, address):
    """Whether any route gives the address to an interface that is no uplink."""
    return any(address in network and place in WIRES - WAN for network, place in state.routes)


def rule_for(state, local, remote, port):
    def matches(rule):
        longest = length(rule.selectors, local, remote)
        return rule.port in (None, port) and longest >= is_inside(state, remote)

    return next(filter(matches, state.rules), None)


def claims(state, tunnel, local, remote):
    """A remote_ts leaves out the tunnel's own local_ts, and one of everything the inside."""
    longest = length(tunnel.selectors, local, remote)
    own = any(remote in near and near.prefixlen > longest for near, _ in tunnel.selectors)
    return longest >= is_inside(state, remote) and not own and not tunnel.routed


def owners(state, local, remote, port):
    """The tunnels that the policy gives the traffic to, or None if it is left to the routes."""
    if rule := rule_for(state, local, remote, port):
        return None if rule.action == "bypass" else {rule.tunnel} - {None}
    found = {t.name for t in state.tunnels if claims(state, t, local, remote)}
    return found or None


def way_to(state, address):
    """The places that Linux's routes give. A guard gives none."""
    longest, places = routed(state, address)
    if any(address in network and network.prefixlen > longest for network in state.was_routed):
        return set()
    return places or {"wan"}


def is_named(state, local, remote):
    return any(t.routed and length(t.selectors, local, remote) > 0 for t in state.tunnels)


def is_bypassed(state, local, remote, port):
    rule = rule_for(state, local, remote, port)
    return rule and rule.action == "bypass"


def comes_in_clear(state, p):
    back = way_to(state, p.source)
    if owners(state, p.to, p.source, p.service) is not None or not back or back - WIRES:
        return False
    if is_bypassed(state, p.to, p.source, p.service):
        return True
    return p.origin not in WAN or not is_named(state, p.to, p.source)


def may_enter_a_tunnel(state, p):
    return (
        state.alive
        and p.origin not in WAN
        and (p.origin not in WIRES or p.origin in way_to(state, p.source))
    )


def may_leave_by_an_uplink(state, p):
    if p.origin not in WIRES | {"linux"}:
        asking = [t for t in state.tunnels if t.breaks_out]
        named = any(length(t.selectors, p.to, p.source) > 0 for t in asking)
        if not named or p.origin not in {t.name for t in asking}:
            return False
    return is_bypassed(state, p.source, p.to, p.port) or not is_named(state, p.source, p.to)


def onward(state, p):
    if p.to in state.own:
        return {"linux"}
    places = owners(state, p.source, p.to, p.port)
    if places is None:
        places = way_to(state, p.to)
    if not may_enter_a_tunnel(state, p):
        places &= WIRES
    return places if may_leave_by_an_uplink(state, p) else places - WAN


def may(state, p):
    if p.origin in WIRES:
        return onward(state, p) if comes_in_clear(state, p) else set()
    if p.origin == "linux":
        return onward(state, p)
    return onward(state, p) if state.alive and model.possible(state, p) else set()


def may_answer(state, p):
    """Where an error that quotes the packet may come out."""
    if p.origin == "linux":
        return {"linux"}
    if p.origin in WIRES:
        return WIRES
    return {t.name for t in state.tunnels}


def may_answer_late(states, p):
    """During a change, one state may let the packet in and the other route its answer."""
    if p.origin not in WIRES or len(states) == 1 or not any(comes_in_clear(s, p) for s in states):
        return set()
    ways = ((owners(s, p.to, p.source, p.service) or set()) | way_to(s, p.source) for s in states)
    return set().union(*ways)


def may_in_a_reload(old, new, p):
    """Linux has the new rules a moment before the gateway has the new policy."""
    if p.origin in WIRES | {"linux"} or not model.possible(old, p):
        return set()
    tunnels = [t._replace(name=p.origin) if not t.routed else t for t in new.tunnels]
    return onward(new._replace(tunnels=tunnels), p) & WIRES


def must(state, p):
    """The places of which one must get a plain packet. Empty where the manual leaves a doubt."""
    tunnels, places = {t.name: t for t in state.tunnels}, may(state, p)

    def carries(name, local, remote, port):
        rule, tunnel = rule_for(state, local, remote, port), tunnels[name]
        named = [t for t in state.tunnels if length(t.selectors, local, remote) >= 0]
        alone = not rule and named == [tunnel] * bool(tunnel.selectors)
        chosen = way_to(state, remote) == {name} if tunnel.routed else not routed(state, remote)[1]
        return alone and chosen and tunnel.up

    if p.origin in tunnels and not carries(p.origin, p.to, p.source, p.service):
        return set()
    if p.origin in WIRES and (p.source in state.own or p.origin not in way_to(state, p.source)):
        return set()
    if any(not carries(name, p.source, p.to, p.port) for name in places & set(tunnels)):
        return set()
    return places
