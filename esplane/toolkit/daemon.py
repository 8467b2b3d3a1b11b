"""Finds and runs the compiled programs, of which esplaned is the main one."""

import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from esplane.toolkit.errors import Failure, InputError

DAEMON = "esplaned"
PACKAGE = Path(__file__).parents[1]
# An install has the programs inside the package, and a clone has them beside it.
LIBEXEC = PACKAGE / "libexec" if (PACKAGE / "libexec").is_dir() else PACKAGE.parent / "build"
MISSING_LIBRARY = re.compile(r"error while loading shared libraries: ([^:\s]+)")

Argument = str | int | float | Path


def find_program(name: str = DAEMON) -> Path:
    path = LIBEXEC / name
    if not os.access(path, os.X_OK):
        raise Failure(f"{path} is missing: run `make` in a clone, or install esplane again")
    return path


def command_line(*arguments: Argument, program: str = DAEMON) -> list[str]:
    return [str(part) for part in (find_program(program), *arguments)]


def flags(**values: Argument | None) -> list[str]:
    """flags(lan_in="a", topspeed=True, loop=None) is ["--lan-in", "a", "--topspeed"]."""
    words = []
    for name, value in values.items():
        if value is not None and value is not False:
            words.append("--" + name.replace("_", "-"))
            if value is not True:
                words.append(str(value))
    return words


def check_exit(program: str, status: int, message: str) -> None:
    """Raise the error that a program's exit status and last words stand for."""
    if status == 0:
        return
    if library := MISSING_LIBRARY.search(message):
        raise Failure(
            f"{program} needs the shared library {library[1]}, which is not installed. "
            "On Debian 12 or 13, `make` in a clone installs all that it needs."
        )
    if status < 0:
        raise Failure(f"{message}\n{program} was stopped: {signal.strsignal(-status)}".strip())
    error = InputError if status == InputError.exit_status else Failure
    raise error(message.strip() or f"{program} failed with exit status {status}")


def run(
    *arguments: Argument, program: str = DAEMON, stdin: str | None = None
) -> subprocess.CompletedProcess[str]:
    """Run a short job, which must succeed."""
    done = subprocess.run(
        command_line(*arguments, program=program),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        close_fds=False,  # an argument may be the shell's /dev/fd/N
        check=False,
    )
    check_exit(program, done.returncode, done.stderr)
    return done


def call(*arguments: Argument, program: str = DAEMON, stdin: str | None = None) -> str:
    """What a short job prints. Its stderr is shown only if it fails."""
    return run(*arguments, program=program, stdin=stdin).stdout


def follow(*arguments: Argument, on_line: Callable[[str], None], program: str = DAEMON) -> None:
    """Run a long job, passing on each line of its log as it comes.

    If the job fails, its last line becomes the error's message as well.
    """
    last_line = ""
    with subprocess.Popen(
        command_line(*arguments, program=program),
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        close_fds=False,
    ) as child:
        try:
            for line in child.stderr or ():
                last_line = line.rstrip()
                on_line(last_line)
        except BaseException:
            child.kill()
            child.wait()
            raise
    check_exit(program, child.returncode, last_line)


def become(*arguments: Argument) -> NoReturn:
    """Replace this process with the daemon, so that signals and the exit status are its own."""
    version()  # After exec, nothing could explain a missing library.
    command = command_line(*arguments)
    sys.stdout.flush()
    os.execv(command[0], command)


def version() -> str:
    return call("--version").split()[-1]


def address_for(tunnel: dict[str, Any], port: dict[str, Any]) -> str:
    """What a replay takes for `local: PORT`. It has no lease, but RFC 7600's dummy address."""
    known = [text.partition("/")[0].replace("dhcp", "192.0.0.8") for text in port["address"]]
    return str(min(known, key=lambda text: (":" in text) != (":" in (tunnel["remote"] or ""))))


def describe_config(path: Path | str, *extra: str) -> dict[str, Any]:
    """The configuration as the daemon's parser reads it, with defaults and addresses filled in."""
    description: dict[str, Any] = json.loads(call("check", "-c", path, "--json", *extra))
    for tunnel in description["tunnels"]:
        if isinstance(tunnel.get("local"), list):
            tunnel["local"] = address_for(tunnel, description["ports"][tunnel["local"][0]])
    return description
