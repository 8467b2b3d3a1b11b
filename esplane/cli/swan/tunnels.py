"""Makes a tunnel of each child of each connection."""

import ipaddress
import re
from typing import Any

from esplane.cli.swan import leftovers
from esplane.cli.swan.credentials import Credentials
from esplane.cli.swan.proposals import Proposals, spelt_out, with_groups_of
from esplane.cli.swan.secrets import ANY_IDENTITY, choose_keys, fit, spell_key
from esplane.cli.swan.selectors import Rule, Selector, as_policies, pair_up, parse_selectors
from esplane.cli.swan.settings import BYTES, SECONDS, Section, Setting
from esplane.cli.swan.site import Site
from esplane.cli.xfrm.dump import Address
from esplane.toolkit.errors import InputError

Settings = dict[str, Any]

ROLES = "local", "remote"
WAN_PORT = "wan"
SHUNTS = {"pass": "bypass", "drop": "discard"}
STARTS = {"none": "never", "trap": "traffic", "route": "traffic", "start": "always"}
PLAIN_METHODS = dict.fromkeys(("pubkey", "rsa", "rsasig", "ecdsa"), "pubkey")
PLAIN_METHODS |= dict.fromkeys(("psk", "secret"), "psk")
# Limits on a peer's chain that ask no more than esplane does of every peer.
WITHIN_FLOOR = re.compile(r"(pubkey|rsa)(-1024|-2048)?((-sha\d+)*-sha(1|224|256)(-sha\d+)*)?")
PSKS_MAX = 2


def tidy(settings: Settings) -> Settings:
    """Without what is unset, and with one value for a list of one."""
    return {
        key: value[0] if isinstance(value, list) and len(value) == 1 else value
        for key, value in settings.items()
        if value is not None and value is not False and value != [] and value != {}
    }


def version_of(text: str | None) -> int | None:
    try:
        return ipaddress.ip_address(text or "").version
    except ValueError:
        return None


def address_only(text: str | None) -> str | None:
    return text if version_of(text) else None


class Translation:
    def __init__(self, site: Site, local: list[Address]) -> None:
        self.site, self.local, self.note = site, local, site.reader.note
        self.credentials, self.proposals = Credentials(site), Proposals(site.reader)
        self.tunnels: dict[str, Settings] = {}
        self.rules: list[Rule] = []
        self.names: set[str] = set()  # in lower case, as esplane tells them apart
        self.interfaces: set[str] = set()

    def host(self, setting: Setting | None) -> str | None:
        """The first address or name, which is the one that charon calls."""
        items = [item for item in setting.items if item[:4] != "%any"] if setting else []
        hosts = [item for item in items if not re.search(r"/|^[\d.]+-|:.*-", item)]
        if not setting or all(item in ("0.0.0.0", "::", "0.0.0.0/0", "::/0") for item in items):
            return None
        if not hosts:
            raise setting.error("esplane takes one address or any; write the one that is meant")
        if len(setting.items) > 1:
            self.note(f"{setting}: only {hosts[0]} is carried over")
        return hosts[0]

    def ends(self, connection: Section) -> tuple[str | None, str | None]:
        remote, given = self.host(connection.take("remote_addrs")), connection.take("local_addrs")
        ours = [
            each
            for each in (*(given.items if given else []), *map(str, self.local))
            if version_of(each) and each not in ANY_IDENTITY
        ]
        local = next((it for it in ours if version_of(remote) in (None, version_of(it))), None)
        if given and len(given.items) > 1 and local:
            self.note(f"{given}: only {local} is carried over")
        if not local:
            self.note(
                f'{connection.place}: "{connection.name}" names no address of ours, so it has that '
                f"of the port {WAN_PORT}; --local gives one"
            )
        for key in "local_port", "remote_port":
            if (port := connection.take(key)) and port.number() not in (500, 4500):
                raise port.error("esplane speaks IKE only on ports 500 and 4500")
        return local, remote

    def method(self, end: Section, ours: bool) -> str:
        auth = end.take("auth")
        if not auth or auth.word in PLAIN_METHODS:
            return PLAIN_METHODS[auth.word] if auth else "pubkey"
        if not re.match("ike:|pubkey|rsa|ecdsa|ed25519|ed448", auth.word):
            raise auth.error("esplane has only pre-shared keys and certificates")
        if not ours and not WITHIN_FLOOR.fullmatch(auth.word):
            raise auth.error(
                "cannot be carried over: esplane holds every peer to RSA-2048 and SHA-2, and no "
                "more; write pubkey if that will do"
            )
        if ours:
            self.note(f"{auth}: charon chooses the signature's scheme itself")
        else:
            self.note(
                f"{auth}: esplane asks as much of every peer, unless legacy_algorithms is set"
            )
        return "pubkey"

    def psk(self, local: Section, remote: Section, ends: tuple[str | None, str | None]) -> Settings:
        ours, theirs = (self.credentials.identity(end, []) for end in (local, remote))
        keys = choose_keys(self.site.psks, ours or ends[0], theirs or ends[1])
        if not theirs or "*" in theirs:  # it could be any owner's
            possible = {
                key
                for owners, key in self.site.psks
                if not theirs or any(fit(theirs, each) for each in owners)
            }
            if len(possible) > 1 and not ends[1]:
                raise InputError(
                    f"{remote.place}: several keys could serve this connection, and a tunnel has "
                    "one; give each peer a connection with its own id"
                )
            keys = keys or (list(possible) if len(possible) == 1 else [])
        if not 1 <= len(keys) <= PSKS_MAX:
            raise InputError(
                f"{remote.place}: {len(keys) or 'no'} pre-shared keys fit the identities "
                f"{ours or ends[0] or 'any'} and {theirs or ends[1] or 'any'}"
                + ("" if self.site.psks else "; the files have no secrets")
            )
        remote.take("revocation")
        return {"psk": list(map(spell_key, keys)), "local_id": ours, "remote_id": theirs}

    def ppk(self, connection: Section, peer: str | None) -> Settings | None:
        name, required = connection.take("ppk_id"), connection.take_flag("ppk_required")
        if not name and not required:
            return None
        wanted = name.value if name else "%any"
        # libreswan names no PPK, and finds it by the identities that follow its name.
        found = [
            (owners[0] if wanted in ANY_IDENTITY or "*" in wanted else wanted, key)
            for owners, key in self.site.ppks
            if owners and fit(wanted, owners[0]) and any(fit(it, peer) for it in owners[1:] or [""])
        ]
        if len(found) != 1:
            raise InputError(f"{(name or connection).place}: {len(found)} secrets fit the PPK")
        return {"id": found[0][0], "key": spell_key(found[0][1]), "required": required}

    def authentication(self, connection: Section, ends: tuple[str | None, str | None]) -> Settings:
        rounds = [connection.starting(role) or [connection.section(role)] for role in ROLES]
        for extra in (each[1] for each in rounds if len(each) > 1):
            raise InputError(f"{extra.place}: esplane has one round of authentication, not two")
        local, remote = (each[0] for each in rounds)
        method = self.method(local, ours=True)
        if method != self.method(remote, ours=False):
            raise InputError(
                f"{remote.place}: one end has a pre-shared key and the other a certificate; "
                "esplane needs the same of both"
            )
        if faults := [*filter(None, (end.settings.get("pubkeys") for end in (local, remote)))]:
            raise faults[0].error(leftovers.ESSENTIAL["pubkeys"])
        if method == "psk":
            return self.psk(local, remote, ends)
        return self.credentials.settings(local, remote)

    def renewal(self, connection: Section, has_certificates: bool) -> Settings:
        rekey, reauth = connection.take("rekey_time"), connection.take("reauth_time")
        times = [seconds for each in (rekey, reauth) if each and (seconds := each.number(SECONDS))]
        if rekey and not times:
            self.note(f"{rekey}: esplane always rekeys")
        if reauth and not reauth.number(SECONDS):
            reauth = None
        if reauth and not has_certificates:
            self.note(f"{reauth}: esplane rekeys that often, and does not authenticate again")
        return {
            "ike_rekey_seconds": min(times, default=None),
            "reauth_seconds": reauth.number(SECONDS) if reauth and has_certificates else None,
            "dpd_seconds": connection.take_number("dpd_delay", SECONDS),
        }

    def shared_settings(self, connection: Section) -> Settings:
        """What all the tunnels of a connection have."""
        if (version := connection.take("version")) and version.value not in ("0", "2"):
            raise version.error(
                "esplane has no IKEv1, which RFC 9395 has retired; move the peer to IKEv2 first"
            )
        local, remote = ends = self.ends(connection)
        ike = self.authentication(connection, ends)
        ike["ppk"] = self.ppk(connection, ike["remote_id"] or remote)
        ike["proposal"] = self.proposals.carry("ike", connection.take("proposals"))
        return {
            "local": local or WAN_PORT,
            "remote": remote or "any",
            "udp_encap": connection.take_flag("encap"),
            "ike": ike | self.renewal(connection, "ca" in ike),
        }

    def protocol(self, child: Section, ike_proposals: list[str]) -> Settings:
        kind = "ah" if "ah_proposals" in child.settings else "esp"
        if kind == "ah" and (esp := child.take("esp_proposals")):
            raise esp.error("a tunnel has either ESP or AH; remove one")
        proposals = self.proposals.carry(kind, child.take(f"{kind}_proposals"))
        if child.take_flag("pfs"):
            proposals = with_groups_of(ike_proposals, kind, proposals)
        if numbers := child.take_word("esn"):
            proposals = [f"{text}-{numbers}" for text in spelt_out(kind, proposals)]
        if child.take_flag("sha256_96"):
            proposals = [
                re.sub(r"\bsha256\b", "sha256_96", it) for it in spelt_out(kind, proposals)
            ]
        return {kind: tidy({"proposal": proposals})}

    def lifetime(self, child: Section) -> Settings:
        soft, hard = (
            {
                "bytes": child.take_number(f"{kind}_bytes", BYTES) or None,
                "packets": child.take_number(f"{kind}_packets", BYTES) or None,
            }
            for kind in ("rekey", "life")
        )
        hard["seconds"] = child.take_number("life_time", SECONDS) or None
        return tidy({"soft": tidy(soft), "hard": tidy(hard)})

    def interface(self, child: Section, marks: list[Setting]) -> Settings | None:
        """A tunnel that Linux chose by an interface's number or by a mark is a routed one."""
        marks = marks + take_marks(child, "if_id_in", "if_id_out", "mark_in", "mark_out")
        given, address = child.take("interface_name"), child.take("interface_address")
        if not marks and not given:
            return None
        free = (f"ipsec{number}" for number in range(len(self.interfaces) + 1))
        wishes = [*([given.value] if given else []), *free]
        name = next(each for each in wishes if each not in self.interfaces)
        self.interfaces.add(name)
        self.note(
            f"{given or marks[0]}: the tunnel is now the interface {name}, and carries only what "
            "you route to it"
        )
        return tidy({"name": name, "address": address and address.value})

    def selectors(self, child: Section, ends: Settings) -> list[list[Selector]]:
        return [
            parse_selectors(
                child.take(f"{role}_ts") or Setting(f"{role}_ts", "dynamic", child.place),
                address_only(ends.get(role)),
            )
            for role in ROLES
        ]

    def start(self, child: Section) -> str:
        action = child.take("start_action")
        word = action.word.replace("trap|", "").replace("|trap", "") if action else "none"
        if action and word not in STARTS:
            raise action.error("must be none, trap or start")
        return STARTS[word]

    def add_tunnel(self, name: str, child: Section, shared: Settings, marks: list[Setting]) -> None:
        mode = child.take("mode")
        if mode and mode.word not in ("tunnel", "transport"):
            raise mode.error("esplane has tunnel and transport mode")
        if (policies := child.take("policies")) and not policies.flag:
            raise policies.error("the policies are somebody else's, and cannot be carried over")
        while name.lower() in self.names:
            name += "+"
        self.names.add(name.lower())
        interface, start = self.interface(child, marks), self.start(child)
        local_ts, remote_ts = self.selectors(child, shared)
        rules = pair_up(local_ts, remote_ts, "protect", name)
        if not rules:
            raise InputError(f"{child.place}: no packet fits both its local and remote selectors")
        if interface and not all(rule.is_plain for rule in rules):
            raise InputError(f"{child.place}: a routed tunnel has no protocol or ports")
        if (rekey := child.take("rekey_time")) and not rekey.number(SECONDS):
            self.note(f"{rekey}: esplane always rekeys")
        own = {
            "start": "always" if interface and start == "traffic" else start,
            "rekey_seconds": (rekey and rekey.number(SECONDS)) or None,
            "sa_per_pair": child.take_flag("sa_per_pair") and len(rules) > 1,
        }
        self.tunnels[name] = {
            "name": name,
            "local": shared["local"],
            "remote": shared["remote"],
            "local_ts": list(dict.fromkeys(str(rule.local.network) for rule in rules)),
            "remote_ts": list(dict.fromkeys(str(rule.remote.network) for rule in rules)),
            "mode": "transport" if mode and mode.word == "transport" else None,
            "interface": interface,
            "ike": tidy(shared["ike"] | own),
            **self.protocol(child, shared["ike"]["proposal"]),
            "udp_encap": shared["udp_encap"],
            "compress": child.take_flag("ipcomp"),
            "replay_window": child.take_number("replay_window"),
            "df": None if child.take_flag("copy_df", True) else "clear",
            "lifetime": self.lifetime(child),
        }
        self.rules += [] if interface else rules

    def add_connection(self, connection: Section) -> None:
        children = list(connection.section("children").sections.values())
        marks = take_marks(connection, "if_id_in", "if_id_out")
        shared: Settings = {}
        if not children:
            raise InputError(f'{connection.place}: "{connection.name}" has no children')
        for child in children:
            if (mode := child.settings.get("mode")) and mode.word in SHUNTS:
                ends = {role: self.host(connection.settings.get(f"{role}_addrs")) for role in ROLES}
                local_ts, remote_ts = self.selectors(child, ends)
                rules = pair_up(local_ts, remote_ts, SHUNTS[child.take_word("mode")], "")
                self.rules += rules if self.start(child) != "never" else []
                continue
            shared = shared or self.shared_settings(connection)
            name = connection.name if len(children) == 1 else f"{connection.name}-{child.name}"
            self.add_tunnel(name, child, shared, marks)
        if not shared:  # nothing is negotiated, so the rest meant nothing
            connection.settings, connection.sections = {}, {each.name: each for each in children}

    def translate(self, skipped: set[str]) -> Settings:
        """Every fault is reported at once."""
        site = self.site
        if unknown := skipped - {each.name for each in site.connections} - set(site.faults):
            raise InputError(f'--skip: there is no connection called "{min(unknown)}"')
        faults = [fault for each in site.leftovers for fault in leftovers.review(site.reader, each)]
        found = {name: [fault] for name, fault in site.faults.items() if name not in skipped}
        for connection in (each for each in site.connections if each.name not in skipped):
            try:
                self.add_connection(connection)
                found[connection.name] = leftovers.review(site.reader, connection)
            except InputError as error:
                found[connection.name] = [str(error)]
        faults += dict.fromkeys(fault for each in found.values() for fault in each)
        if names := [name for name, each in found.items() if each]:
            faults.append(f"Nothing is written. To go without, add --skip {' --skip '.join(names)}")
        if faults:
            raise InputError("\n".join(faults))
        return self.settings()

    def settings(self) -> Settings:
        policies = as_policies(self.rules)
        for name in {rule.tunnel for rule in policies} - {""}:
            tunnel = self.tunnels[name]
            tunnel["local_ts"] = tunnel["remote_ts"] = None
            if tunnel["mode"]:
                self.note(
                    f'"{name}": in transport mode esplane protects all traffic between the two '
                    "ends; a bypass policy lets the rest pass in clear"
                )
        narrowness = {
            rule.tunnel: rule.narrowness for rule in sorted(self.rules, key=lambda r: r.narrowness)
        }
        names = sorted(self.tunnels, key=lambda name: narrowness.get(name, ()), reverse=True)
        settings = {
            "legacy_algorithms": self.proposals.legacy,
            "policies": [rule.as_policy() for rule in policies],
            "tunnels": [tidy(self.tunnels[name]) for name in names],
        }
        return {key: value for key, value in settings.items() if value}


def take_marks(section: Section, *keys: str) -> list[Setting]:
    taken = [section.take(key) for key in keys]
    return [each for each in taken if each and not re.fullmatch(r"0(x0+)?(/\w+)?", each.word)]
