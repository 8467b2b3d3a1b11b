"""Puts what ipsec.conf and ipsec.secrets mean into the terms of swanctl.conf."""

import ipaddress
import re
import socket
from pathlib import Path

from esplane.cli.swan.ipsec_conf import Parser
from esplane.cli.swan.secrets import Secret, fit, read_entries
from esplane.cli.swan.settings import SECONDS, Reader, Section, Setting
from esplane.cli.swan.site import Site
from esplane.cli.xfrm.dump import Address
from esplane.toolkit.errors import InputError

LIBRESWAN_KEYS = re.compile(
    r"ikev2|phase2(alg)?|salifetime|ipsec_(interface|lifetime|max_\w+)|narrowing|encapsulation|esn"
    r"|protostack|logfile|vti_\w+|ppk|(crl|ocsp)_strict|(left|right)(subnets|vti)|ikev1_policy"
    r"|plutodebug|virtual_private"
)
STRONGSWAN_KEYS = re.compile(r"charondebug|closeaction|(left|right)(firewall|hostaccess)")
STRONGSWAN_WAYS = re.compile(r"keyexchange=ikev2|(authby|leftauth|rightauth)=(psk|pubkey)")
LIBRESWAN_VALUES = re.compile(
    r";|\b(aes_|chacha20_|dh\d+\b|sha2\b|ondemand\b)|^(up|keep|%fromcert)$"
)
STARTS = {"add": "none", "route": "trap", "ondemand": "trap"}
STARTS |= dict.fromkeys(("start", "up", "keep"), "start")
MODES = {"passthrough": "pass", "reject": "drop"}
LIBRESWAN_ESP = "aes_gcm,chacha20_poly1305,aes_cbc-sha2_512+sha2_256+sha1"
MARGIN_SECONDS = 540

# The keys whose values mean the same in swanctl.conf.
CONNECTION_KEYS = {
    "forceencaps": "encap",
    "dpddelay": "dpd_delay",
    "ppk_ids": "ppk_id",
}
CHILD_KEYS = {
    "compress": "ipcomp",
    "sha2_truncbug": "sha256_96",
    "lifebytes": "life_bytes",
    "ipsec_max_bytes": "life_bytes",
    "lifepackets": "life_packets",
    "ipsec_max_packets": "life_packets",
    "installpolicy": "policies",
    "tfc": "tfc_padding",
    "mark": "mark_in",
    "vti_interface": "interface_name",
} | {same: same for same in ("sha256_96", "replay_window", "mark_in", "mark_out")}
END_KEYS = {"auth": "auth", "ca": "ca_id", "groups": "groups", "certpolicy": "cert_policy"}


def is_own_address(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
        with socket.socket(socket.AF_INET6 if address.version == 6 else socket.AF_INET) as probe:
            probe.bind((text, 0))
    except (ValueError, OSError):
        return False
    return not address.is_unspecified


class Conn:
    """One conn section, and the connection that is made of it."""

    def __init__(self, site: Site, conn: Section, libreswan: bool) -> None:
        self.site, self.conn, self.libreswan = site, conn, libreswan
        self.connection = Section(conn.name, conn.place)
        self.child = self.connection.section("children").section(conn.name)

    def imply(self, section: Section, key: str, value: object) -> None:
        section.settings[key] = Setting(key, str(value), self.conn.place)

    def move(self, key: str, section: Section, new_key: str) -> None:
        if setting := self.conn.take(key):
            section.settings[new_key] = setting

    def our_side(self, local: list[Address]) -> str:
        """Both programs take the end whose address the machine has."""
        hosts = {
            side: setting.word if (setting := self.conn.settings.get(side)) else "%any"
            for side in ("left", "right")
        }
        other = {"left": hosts["right"], "right": hosts["left"]}
        for is_ours in (
            lambda side: hosts[side] in map(str, local),
            lambda side: hosts[side] == "%defaultroute",
            lambda side: is_own_address(hosts[side]),
            lambda side: other[side].startswith("%any") and (self.libreswan or side == "left"),
            lambda side: hosts[side].startswith("%any") and side == "left",
        ):
            if found := next(filter(is_ours, hosts), None):
                return found
        self.site.reader.note(
            f'{self.conn.place}: conn "{self.conn.name}": left is taken to be this gateway; '
            "if it is right, give that address as --local"
        )
        return "left"

    def version(self) -> None:
        exchange, ikev2 = self.conn.take("keyexchange"), self.conn.take("ikev2")
        if exchange and exchange.word == "ikev1":
            self.connection.settings["version"] = exchange
        elif ikev2 and ikev2.word in ("no", "never", "permit"):
            self.connection.settings["version"] = ikev2

    def authentication(self) -> str:
        authby = self.conn.take("authby")
        methods = set(re.split(r"\s*[,|]\s*", authby.word)) if authby else {"pubkey"}
        if not authby or methods <= {"pubkey", "rsasig", "rsa", "ecdsasig", "ecdsa", "never"}:
            return "pubkey"
        if methods <= {"secret", "psk"}:
            return "psk"
        if all(re.fullmatch(r"(rsa|ecdsa)-sha2(_\d+)?", method) for method in methods):
            if not any(method.endswith(("sha2", "_256")) for method in methods):
                raise authby.error("esplane would take signatures with SHA-256 too")
            return "pubkey"
        raise authby.error("esplane has pre-shared keys and certificates, one kind for a tunnel")

    def address(self, side: str, role: str) -> str | None:
        host = self.conn.take(side)
        if not host or re.fullmatch(r"%(any[46]?|defaultroute)", host.word):
            return None
        if host.word.startswith(("%group", "%opportunistic")):
            raise host.error("esplane has no opportunistic encryption")
        if host.value.startswith("%") and self.libreswan:  # an interface
            return None
        if host.value.startswith("%"):
            self.site.reader.note(f"{host}: the peer may call only from that address")
        self.connection.settings[f"{role}_addrs"] = host.meaning(host.value.lstrip("%"))
        return host.value.lstrip("%")

    def identity(self, side: str, end: Section, host: str | None) -> None:
        given = self.conn.take(f"{side}id")
        if given and given.word != "%fromcert":
            text = given.value if given.word.startswith("%any") else given.value.lstrip("%")
            end.settings["id"] = given.meaning(re.sub(r"^@?\[(.*)\]$", r"keyid:\1", text))
        elif not given and host and not re.search("[,/]", host):
            if self.libreswan and re.search("^[^:]*[a-z][^:]*$", host.lower()):
                return  # it would be the address that the name has at the time
            self.imply(end, "id", host)
        self.imply(end, "id_yields_to_certificate", "yes")

    def certificate(self, side: str, end: Section) -> None:
        for key in f"{side}rsasigkey", f"{side}sigkey", f"{side}pubkey", f"{side}ecdsakey":
            if (raw := self.conn.take(key)) and raw.word != "%cert":
                end.settings["pubkeys"] = raw.meaning(raw.value[:12] + "...")
        if not (name := self.conn.take(f"{side}cert")):
            return
        end.settings["certs"] = name
        if self.libreswan and not (self.site.folder / "certs" / name.value).is_file():
            exported = self.site.folder / "certs" / f"{name.value}.p12"
            if not exported.is_file():
                raise name.error(
                    "libreswan keeps certificates in its NSS database. Export this one to "
                    f"{exported.parent}: our own with pk12util as {exported.name}, a peer's with "
                    f"certutil as {name.value}. Put the authorities in {self.site.folder}/cacerts"
                )
            end.settings["certs"] = name.meaning(exported)
            self.site.keys.setdefault(exported, None)

    def selectors(self, side: str, role: str) -> None:
        several = self.conn.take(f"{side}subnets")
        given = [several, self.conn.take(f"{side}subnet"), self.conn.take(f"{side}subnetwithin")]
        networks = [each for it in given if it for each in re.findall(r"[^\s,{}]+", it.value)]
        ports = self.conn.take(f"{side}protoport")
        if several:
            self.imply(self.child, "sa_per_pair", "yes")
        if setting := next(filter(None, [*given, ports]), None):
            networks = [
                each if "[" in each or not ports else f"{each}[{ports.value}]"
                for each in networks or ["dynamic"]
            ]
            self.child.settings[f"{role}_ts"] = setting.meaning(",".join(networks))

    def has_own_source(self, side: str, role: str) -> bool:
        """A sourceip within its end's network is no virtual address. To libreswan, none is."""
        source = self.conn.settings.get(f"{side}sourceip")
        networks = self.child.settings.get(f"{role}_ts")
        return bool(source and networks and any(fit(it, source.value) for it in networks.items))

    def end(self, side: str, role: str, method: str) -> None:
        end = self.connection.section(role)
        self.imply(end, "auth", method)
        self.identity(side, end, self.address(side, role))
        self.certificate(side, end)
        host = self.connection.settings.get("remote_addrs")
        if host and role == "remote" and end.settings.keys() == {"auth"} and method == "pubkey":
            raise host.error(f"give {side}id, or any certificate would pass as this peer's")
        self.selectors(side, role)
        for key, new_key in END_KEYS.items():
            self.move(side + key, end, new_key)
        self.move(f"{side}ikeport", self.connection, f"{role}_port")
        if second := self.conn.take(f"{side}auth2"):
            self.connection.section(f"{role}2", second.place).settings["auth"] = second
        pool = self.conn.take(f"{side}addresspool")
        if not self.libreswan and not self.has_own_source(side, role):
            pool = pool or self.conn.take(f"{side}sourceip")
        if pool:
            self.connection.settings["vips" if role == "local" else "pools"] = pool
        if role == "local":
            self.move(f"{side}vti", self.child, "interface_address")
            self.move(f"{side}interface_ip", self.child, "interface_address")

    def proposal(self, setting: Setting) -> Setting:
        if self.libreswan:  # these spellings make the parser fill in what libreswan would
            text = re.sub(r"\baes(?=\d*(?:[-;+, ]|$))", "aes_cbc", setting.word)
            return setting.meaning(re.sub(r"\b3des\b", "3des_cbc", text))
        if setting.value.endswith("!"):
            return setting
        return setting.meaning(f"{setting.value},default")

    def proposals(self) -> None:
        if ike := self.conn.take("ike"):
            self.connection.settings["proposals"] = self.proposal(ike)
        uses_ah = self.conn.take_word("phase2") == "ah"
        if ah := self.conn.take("ah") or (self.conn.take("phase2alg") if uses_ah else None):
            self.child.settings["ah_proposals"] = self.proposal(ah)
        elif uses_ah:
            self.imply(self.child, "ah_proposals", "default")
        elif esp := self.conn.take("esp") or self.conn.take("phase2alg"):
            self.child.settings["esp_proposals"] = self.proposal(esp)
        elif self.libreswan:
            self.imply(self.child, "esp_proposals", LIBRESWAN_ESP)
        if self.libreswan and self.conn.take_flag("pfs", True):
            self.imply(self.child, "pfs", "yes")
        esn = self.conn.take_word("esn")
        if esn in ("yes", "either"):
            self.imply(self.child, "esn", "esn" if esn == "yes" else "esn-noesn")

    def lifetimes(self) -> None:
        """Here a lifetime is the end of an SA, which is replaced a margin before that."""
        given = self.conn.take("margintime") or self.conn.take("rekeymargin")
        margin = given.number(SECONDS) if given else MARGIN_SECONDS
        keys = "lifetime", "keylife", "salifetime", "ipsec_lifetime"
        life = next(filter(None, [self.conn.take(key) for key in keys]), None)
        for end, section in (life, self.child), (self.conn.take("ikelifetime"), self.connection):
            if end:
                seconds = end.number(SECONDS)
                section.settings["rekey_time"] = end.meaning(max(seconds - margin, seconds // 2))
        if life:
            self.child.settings["life_time"] = life
        if self.conn.take_flag("reauth", not self.libreswan) and "certs" in self.local.settings:
            renewal = self.connection.settings.get("rekey_time")
            self.imply(self.connection, "reauth_time", renewal.value if renewal else "3h")

    @property
    def local(self) -> Section:
        return self.connection.section("local")

    def options(self, auto: Setting) -> None:
        if auto.word not in STARTS:
            raise auto.error(f"must be ignore or one of {', '.join(STARTS)}")
        self.child.settings["start_action"] = auto.meaning(STARTS[auto.word])
        if mode := self.conn.take("type"):
            self.child.settings["mode"] = mode.meaning(MODES.get(mode.word, mode.word))
        if self.conn.take_word("encapsulation") == "yes":
            self.imply(self.connection, "encap", "yes")
        if (number := self.conn.take("ipsec_interface")) and number.word != "no":
            name = "ipsec" + number.word.replace("yes", "1")
            self.child.settings["interface_name"] = number.meaning(name)
        if (ppk := self.conn.take("ppk")) and ppk.word not in ("no", "never"):
            self.connection.settings["ppk_id"] = ppk.meaning("%any")
            self.imply(self.connection, "ppk_required", ppk.word == "insist")
        for keys, section in (CONNECTION_KEYS, self.connection), (CHILD_KEYS, self.child):
            for key, new_key in keys.items():
                self.move(key, section, new_key)

    def translate(self, auto: Setting, local: list[Address], strict: Setting | None) -> Section:
        ours, method = self.our_side(local), self.authentication()
        self.version()
        self.end(ours, "local", method)
        self.end("right" if ours == "left" else "left", "remote", method)
        self.proposals()
        self.lifetimes()
        self.options(auto)
        if strict:
            self.connection.section("remote").settings["revocation"] = strict
        self.connection.section("untranslated").settings = self.conn.settings
        return self.connection


def read_secrets(site: Site, name: str, libreswan: bool) -> None:
    for entry in read_entries(site.reader, name):
        if entry.kind == "PSK":
            site.psks.append(Secret(entry.owners, entry.key))
        elif entry.kind == "PPKS":
            site.ppks.append(Secret([entry.words[0], *entry.owners], entry.key))
        elif entry.kind in ("RSA", "ECDSA", "PKCS8", "P12"):
            paths = (site.folder / folder / entry.words[0] for folder in ("private", "certs"))
            if path := next((each for each in paths if each.is_file()), None):
                site.keys[path] = entry.key.decode(errors="replace") if entry.words[1:] else None
    if not libreswan:
        site.psks.reverse()  # of two that fit as well, charon takes the last


def read_authority(site: Site, authority: Section) -> None:
    if authority.take_word("auto", "ignore") == "ignore":
        return
    if certificate := authority.take("cacert"):
        site.authorities.append(site.find(certificate, certificate.value, "cacerts"))
    for key in "crluri", "crluri1", "crluri2":
        if uri := authority.take(key):
            site.add_lists(uri)
    site.leftovers.append(authority)


def revocation(setup: Section) -> Setting | None:
    given = [setup.take(key) for key in ("strictcrlpolicy", "crl_strict", "ocsp_strict")]
    for setting in filter(None, given):
        if setting.word == "ifuri":
            return setting
        if setting.flag:
            return setting.meaning("strict")
    return None


def looks_like_libreswan(sections: list[Section]) -> bool:
    """strongSwan passes over some keys of libreswan's, so its own signs come first."""
    settings = [(key, it.word) for section in sections for key, it in section.settings.items()]
    if any(STRONGSWAN_KEYS.fullmatch(key) or word.endswith("!") for key, word in settings):
        return False
    # Old guides to strongSwan have pfs too.
    if "pfs" in dict(settings) and not any(
        STRONGSWAN_WAYS.fullmatch(f"{k}={w}") for k, w in settings
    ):
        return True
    return any(
        LIBRESWAN_KEYS.fullmatch(key)
        or (key in ("ike", "esp", "auto", "leftid", "rightid") and LIBRESWAN_VALUES.search(word))
        for key, word in settings
    )


def read_ipsec_conf(
    reader: Reader,
    name: str,
    text: str,
    secrets: str | None,
    dialect: str | None,
    local: list[Address],
) -> Site:
    parser = Parser(reader)
    parser.parse(name, text)
    conns, setups = parser.sections("conn"), parser.sections("config")
    libreswan = dialect == "libreswan" if dialect else looks_like_libreswan(conns + setups)
    site = Site(reader, Path(name).parent.absolute() / "ipsec.d", "certs", "cacerts", "crls")
    beside = Path(name).with_name("ipsec.secrets")
    if secrets or beside.exists():
        read_secrets(site, secrets or str(beside), libreswan)
    for authority in parser.sections("ca"):
        read_authority(site, authority)
    strict = next(filter(None, map(revocation, setups)), None)
    site.leftovers += setups
    for conn in conns:
        auto = conn.take("auto")
        if auto and auto.word != "ignore":
            try:
                site.connections.append(Conn(site, conn, libreswan).translate(auto, local, strict))
            except InputError as error:
                site.faults[conn.name] = str(error)
        elif conn.name not in parser.templates:
            reader.note(f'{conn.place}: conn "{conn.name}" is left out, as its auto is ignore')
    return site
