"""Output files: checked before the work starts, and never left half written."""

import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from esplane.toolkit import configs, units
from esplane.toolkit.errors import Failure, InputError

NamedPaths = Mapping[str, Path | None]

STDOUT = Path("/dev/stdout")
OWNER_ONLY = 0o600


def identity(path: Path) -> object:
    """Equal for two names of one file, be they links or spellings, and whether it exists or not."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    if stat.S_ISCHR(status.st_mode):
        return object()  # /dev/null and terminals hold nothing to lose
    return (status.st_dev, status.st_ino)


def is_stdout(path: Path) -> bool:
    return path == STDOUT or identity(path) == identity(STDOUT)


def check_writable(flag: str, path: Path) -> None:
    folder = Path(os.path.realpath(path)).parent
    try:
        if stat.S_ISDIR(path.stat().st_mode):
            raise InputError(f"{path}: {flag} needs a file name, and this is a folder")
        allowed = is_stdout(path) or os.access(path, os.W_OK)
    except (FileNotFoundError, NotADirectoryError):
        if not folder.is_dir():
            raise InputError(
                f"{path}: {flag} cannot be written: there is no folder {folder}"
            ) from None
        allowed = os.access(folder, os.W_OK)
    except OSError as error:
        raise InputError(f"{path}: {flag} cannot be written: {error.strerror}") from None
    if not allowed:
        raise InputError(f"{path}: {flag} cannot be written: permission denied")


def check_outputs(inputs: NamedPaths, outputs: NamedPaths, config: Path | None = None) -> None:
    """Refuse an output that cannot be written, or that is an input or another output.

    The keys are the flags, for the message. A path of None is skipped. The configuration, and
    the files that it names, are inputs too.
    """
    taken = {identity(config): "the configuration"} if config else {}
    taken |= {identity(path): flag for flag, path in inputs.items() if path}
    if config and any(path and os.path.isfile(path) for path in outputs.values()):
        taken = {identity(path): what for what, path in configs.named_files(config)} | taken
    for flag, path in outputs.items():
        if path is None:
            continue
        if (other := taken.setdefault(identity(path), flag)) != flag:
            raise InputError(f"{path}: {flag} would overwrite {other}; choose another name")
        check_writable(flag, path)


def check_room(path: Path, needed: float) -> None:
    """Fail at once, and not after filling the disk, if a file of this size cannot fit."""
    if path.exists() and not path.is_file():
        return
    free = shutil.disk_usage(Path(os.path.realpath(path)).parent).free
    if needed > free:
        raise Failure(
            f"{path}: no space for {units.volume(needed)}: its disk has {units.volume(free)} free"
        )


def make_folder(folder: Path, mode: int = 0o777) -> None:
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make this folder: {error.strerror}") from None


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Only its owner can read it, so keys may go there."""
    with tempfile.TemporaryDirectory(prefix="esplane-") as name:
        yield Path(name)


def open_stdout() -> BinaryIO:
    """Opening it by name would empty a file that the shell was told to append to."""
    return open(1, "wb", closefd=False)


def restrict(path: Path, mode: int) -> None:
    """For a file that is written in place, such as one that the shell has opened."""
    if mode == OWNER_ONLY and path.is_file():
        try:
            path.chmod(mode)
        except OSError as error:
            raise Failure(f"{path}: cannot make it private: {error.strerror}") from None


@contextmanager
def staged(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """The name to write under, so that an older file stays until the new one is whole."""
    target = Path(os.path.realpath(path))
    if path.exists() and not (path.is_file() and os.access(target.parent, os.W_OK)):
        restrict(path, mode)
        yield path
        return
    partial = target.with_name(f".esplane-{secrets.token_hex(6)}.part")
    try:
        partial.touch(mode & target.stat().st_mode if target.exists() else mode, exist_ok=False)
    except OSError as error:
        raise Failure(f"{path}: cannot write: {error.strerror}") from None
    try:
        yield partial
        if is_stdout(path):
            restrict(path, mode)
            with partial.open("rb") as whole, open_stdout() as file:
                shutil.copyfileobj(whole, file)
        else:
            partial.replace(target)
    except Failure as error:
        error.args = (str(error).replace(str(partial), str(path)),)
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def open_output(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    try:
        if is_stdout(path):
            restrict(path, mode)
            with open_stdout() as file:
                yield file
        else:
            with staged(path, mode) as name, name.open("wb") as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Failure(f"{path}: cannot write: {error.strerror}") from None


def write_text(path: Path, text: str, mode: int = 0o666) -> None:
    with open_output(path, mode) as file:
        file.write(text.encode(errors="replace"))
