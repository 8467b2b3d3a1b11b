"""All that another gateway's files say, in the terms of swanctl.conf."""

from dataclasses import dataclass, field
from pathlib import Path

from esplane.cli.swan.secrets import Secret
from esplane.cli.swan.settings import Reader, Section, Setting


@dataclass
class Site:
    reader: Reader
    folder: Path
    # The names of the folders within it.
    certificate_folder: str
    authority_folder: str
    list_folder: str
    connections: list[Section] = field(default_factory=list)
    leftovers: list[Section] = field(default_factory=list)  # of no one connection
    faults: dict[str, str] = field(default_factory=dict)  # by the connection that has it
    psks: list[Secret] = field(default_factory=list)  # the preferred of two equals first
    ppks: list[Secret] = field(default_factory=list)
    keys: dict[Path, str | None] = field(default_factory=dict)  # with their passphrases

    def __post_init__(self) -> None:
        self.authorities = self.files(self.authority_folder)
        self.lists = self.files(self.list_folder)

    def files(self, folder: str) -> list[Path]:
        return sorted(path for path in (self.folder / folder).glob("[!.]*") if path.is_file())

    def find(self, setting: Setting, name: str, folder: str) -> Path:
        path = self.folder / folder / name
        if not path.is_file():
            raise setting.error(f"there is no file {path}")
        return path

    def add_lists(self, uris: Setting) -> None:
        for uri in uris.items:
            if "://" in uri.removeprefix("file://"):
                raise uris.error(
                    "esplane asks only the servers that a certificate names, so a revoked peer "
                    f"could get in; save the list in {self.folder / self.list_folder}, and remove "
                    "the setting"
                )
            self.lists.append(self.find(uris, uri.removeprefix("file://"), self.list_folder))
