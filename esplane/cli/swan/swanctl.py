"""The syntax of swanctl.conf: nested sections, includes, and references to other sections."""

import re
from pathlib import Path

from esplane.cli.swan.secrets import Secret, decode_key
from esplane.cli.swan.settings import Reader, Section, Setting, join_words
from esplane.cli.swan.site import Site
from esplane.toolkit.errors import InputError

NESTING_MAX = 16
SECTIONS_MAX = 1_000_000  # once references are multiplied out
NAME = r'[^\s#{}:.,="]+'
STRING = r'"(?:[^"\\]|\\.)*"'
GAP = r"(?:\s|#[^\n]*(?![^\n]))*"
SPACE = re.compile(GAP)
STATEMENT = re.compile(
    rf"""include[ \t]+(?!=)(?P<pattern>{STRING}|[^\s#}}]+)
       | (?P<key>{NAME}) [ \t]* = (?P<value>(?:{STRING}|[^#}}"\n])*) (?![^#}}\n])
       | (?P<section>{NAME}) {GAP} (?: : (?P<references>[^{{}}="]+))? \{{
       | (?P<end>\}})""".replace("#", r"\#"),
    re.X | re.S,
)


class Parser:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.root = Section("", "")
        self.references: dict[int, list[Setting]] = {}  # by the id() of a section
        self.room = SECTIONS_MAX

    def parse(self, name: str, text: str, into: Section, depth: int = 0) -> None:
        stack, at, line = [into], 0, 1
        while (gap := SPACE.match(text, at)) and gap.end() < len(text):
            line += gap[0].count("\n")
            place = f"{name}:{line}"
            match = STATEMENT.match(text, gap.end())
            if not match or (match["end"] and len(stack) == 1):
                raise InputError(
                    f'{place}: expected "key = value" with its quotes closed, "name {{", '
                    'or the "}" of an open section'
                )
            if match["pattern"]:
                for each in self.reader.included(join_words(match["pattern"]), name, place, depth):
                    self.parse(each, self.reader.read(each), stack[-1], depth + 1)
            elif match["key"]:
                setting = Setting(match["key"], join_words(match["value"]), place)
                stack[-1].settings[setting.key.lower()] = setting
            elif match["section"]:
                stack.append(stack[-1].section(match["section"], place))
                for path in re.findall(r"[^\s,]+", re.sub("#.*", "", match["references"] or "")):
                    reference = Setting(match["section"], path, place)
                    self.references.setdefault(id(stack[-1]), []).append(reference)
            else:
                stack.pop()
            at, line = match.end(), line + match[0].count("\n")
        if len(stack) > 1:
            raise InputError(f'{stack[-1].place}: the section "{stack[-1].name}" has no "}}"')

    def with_referenced(self, section: Section, found: dict[int, Section]) -> None:
        if id(section) in found:
            return
        found[id(section)] = section
        for reference in self.references.get(id(section), []):
            target = self.root
            for name in reference.value.split("."):
                if name not in target.sections:
                    raise InputError(f'{reference.place}: there is no section "{reference.value}"')
                target = target.sections[name]
            self.with_referenced(target, found)

    def resolve(self, *alike: Section, depth: int = 0) -> Section:
        """One section from several and all that they refer to. The first to give a value wins."""
        self.room -= 1
        if depth > NESTING_MAX or self.room < 0:
            raise InputError(f"{alike[0].place}: sections nest too deep, or refer to themselves")
        found: dict[int, Section] = {}
        for section in alike:
            self.with_referenced(section, found)
        merged, inner = Section(alike[0].name, alike[0].place), dict[str, list[Section]]()
        for section in found.values():
            merged.settings = section.settings | merged.settings
            for name, each in section.sections.items():
                inner.setdefault(name, []).append(each)
        merged.sections = {
            name: self.resolve(*each, depth=depth + 1) for name, each in inner.items()
        }
        return merged


def read_secrets(site: Site, secrets: Section) -> None:
    for kind in "ike", "ppk":
        for section in secrets.starting(kind):
            if secret := section.take("secret"):
                owners = [each.value for key, each in section.remaining() if key.startswith("id")]
                key = decode_key(secret.value, secret.place)
                (site.psks if kind == "ike" else site.ppks).append(Secret(owners, key))
    site.psks.reverse()  # of two that fit as well, charon takes the last
    for folder in "private", "rsa", "ecdsa", "pkcs8", "pkcs12":
        passphrases = {
            file.value: secret.value
            for section in secrets.starting(folder)
            if (file := section.take("file")) and (secret := section.take("secret"))
        }
        for path in site.files(folder):
            site.keys[path] = passphrases.get(path.name) or passphrases.get(str(path))


def read_authority(site: Site, authority: Section) -> None:
    if certificate := authority.take("cacert") or authority.take("file"):
        site.authorities.append(site.find(certificate, certificate.value, "x509ca"))
    if lists := authority.take("crl_uris"):
        site.add_lists(lists)
    site.leftovers.append(authority)


def read_swanctl(reader: Reader, name: str, text: str) -> Site:
    parser = Parser(reader)
    parser.parse(name, text, parser.root)
    connections, secrets, authorities = (
        parser.resolve(parser.root.section(part))
        for part in ("connections", "secrets", "authorities")
    )
    site = Site(reader, Path(name).parent.absolute(), "x509", "x509ca", "x509crl")
    site.connections = list(connections.sections.values())
    read_secrets(site, secrets)
    for authority in authorities.sections.values():
        read_authority(site, authority)
    site.leftovers += [Section("", "", each.settings) for each in (parser.root, connections)]
    return site
