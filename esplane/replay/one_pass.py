"""One run of captures through one gateway."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from esplane.captures import capture
from esplane.report.tables import Result
from esplane.toolkit import daemon
from esplane.toolkit.errors import Failure, InputError
from esplane.toolkit.outputs import open_output

PROGRESS = "progress:"
# How libpcap refuses a pcapng whose interfaces differ in link type or snap length.
MIXED_INTERFACES = "of the first interface"
INPUT_FLAGS, OUTPUT_FLAGS = ("lan_in", "wan_in"), ("lan_out", "wan_out")


def call_daemon(config: Path, folder: Path, tell: capture.Tell, flags: dict[str, Any]) -> Result:
    def on_line(line: str) -> None:
        if line.startswith(PROGRESS):
            tell(line.removeprefix(PROGRESS).strip())

    stats = folder / "stats.json"
    daemon.follow("replay", "-c", config, *daemon.flags(stats=stats, **flags), on_line=on_line)
    result: Result = json.loads(stats.read_bytes())
    return result


def convert(source: Path, target: Path, warn: capture.Tell, tell: capture.Tell) -> None:
    if not source.is_file() and not capture.needs_converting(source):
        raise InputError(f"{source}: its interfaces differ; save it to a file, and give that")
    with open_output(target) as file:
        writer = capture.CaptureWriter(file)
        for number, frame in enumerate(capture.read_frames(source, warn, once=True)):
            writer.write(*frame)
            if number % capture.PROGRESS_PACKETS == 0:
                tell(f"converting {source}: {number:,} packets")


def given(flags: dict[str, Any], names: Sequence[str]) -> dict[str, Path]:
    return {name: flags[name] for name in names if flags.get(name)}


def refused_inputs(complaints: list[str], flags: dict[str, Any]) -> list[str]:
    return [
        flag
        for flag, path in given(flags, INPUT_FLAGS).items()
        if any(MIXED_INTERFACES in text and str(path) in text for text in complaints)
    ]


def doubtful_inputs(flags: dict[str, Any]) -> list[str]:
    """Those to convert at once. What has gone down a pipe cannot be taken back."""
    piped = any(path.is_fifo() for path in given(flags, OUTPUT_FLAGS).values())
    return [
        flag
        for flag, path in given(flags, INPUT_FLAGS).items()
        if capture.needs_converting(path) or (piped and path.is_file() and capture.is_pcapng(path))
    ]


def run_pass(
    config: Path, folder: Path, tell: capture.Tell = capture.ignore, **flags: Any
) -> Result:
    """Run `esplaned replay` with these flags. Scratch files go into the folder.

    An interface can be declared anywhere in a pcapng, so only reading all of it shows whether
    libpcap will. Such a file is converted once libpcap has refused it, and the run starts again.
    """
    warnings: list[str] = []
    refused = doubtful_inputs(flags)
    while True:
        for flag in refused:
            converted = folder / f"{flag}.pcap"
            convert(flags[flag], converted, warnings.append, tell)
            flags[flag] = converted
        try:
            result = call_daemon(config, folder, tell, flags)
            refused = refused_inputs(result["warnings"], flags)
        except Failure as error:
            if not (refused := refused_inputs([str(error)], flags)):
                raise
        if not refused:
            result["warnings"] += warnings
            return result
