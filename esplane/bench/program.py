"""Child processes: esplane-bench, which answers JSON requests, and the gateways under test."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, Self

from esplane.toolkit import daemon
from esplane.toolkit.errors import Failure

PROGRAM = "esplane-bench"
EXIT_TIMEOUT_S = 5

Json = dict[str, Any]


def usable_cpus() -> list[int]:
    """The last first, since the first CPU takes most of Linux's interrupts."""
    return sorted(os.sched_getaffinity(0), reverse=True)


class Child:
    """A process that ends with the `with` block, and whose last words explain its failure."""

    LAST_LINES = 1

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        cpus: Sequence[int] = (),
        environment: Mapping[str, str] | None = None,
        piped: bool = False,
    ) -> None:
        self.name = name
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        pinning = ["taskset", "-c", ",".join(map(str, cpus))] if cpus else []
        self.process = subprocess.Popen(
            # These poll without end, so none may outlive this process, however it dies.
            ["setpriv", "--pdeathsig", "KILL", *pinning, *command],
            stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
            stdout=subprocess.PIPE if piped else self.log,
            stderr=self.log,
            env={**os.environ, **(environment or {})},
            text=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        with suppress(BrokenPipeError):
            self.process.communicate()
        self.log.close()

    def explain_exit(self) -> NoReturn:
        status = self.process.wait()
        self.log.seek(0)
        words = "\n".join(self.log.read().splitlines()[-self.LAST_LINES :])
        daemon.check_exit(self.name, status, words)
        raise Failure(f"{self.name} ended early: {words}")

    def cpu_seconds(self) -> float:
        """Of all its threads. The clock's id is what clock_getcpuclockid(3) would give."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGESIZE")


class Program(Child):
    def __init__(self, cpus: Sequence[int] = ()) -> None:
        super().__init__(PROGRAM, daemon.command_line(program=PROGRAM), cpus, piped=True)

    def __exit__(self, error_type: object = None, *_: object) -> None:
        if error_type is None:  # lets it give back its devices
            with suppress(subprocess.TimeoutExpired):
                self.process.communicate(timeout=EXIT_TIMEOUT_S)
                self.log.close()
                return
        self.process.kill()
        self.process.wait()
        self.log.close()

    def ask(self, command: str, **fields: Any) -> Json:
        """Fields that are None are left out."""
        assert self.process.stdin and self.process.stdout
        given = {name: value for name, value in fields.items() if value is not None}
        with suppress(BrokenPipeError):
            print(json.dumps({"command": command, **given}), file=self.process.stdin, flush=True)
        answer: Json = json.loads(self.process.stdout.readline() or self.explain_exit())
        return answer


@cache
def versions() -> Json:
    with Program() as program:
        return program.ask("versions")
