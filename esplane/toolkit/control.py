"""The client of the control socket: one JSON object a line, each way."""

import json
import socket
from pathlib import Path
from typing import Any

from esplane.toolkit.errors import Failure, InputError


def exchange(socket_path: Path | str, line: bytes, timeout_s: float) -> bytes:
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as connection:
            connection.settimeout(timeout_s)
            connection.connect(str(socket_path))
            connection.sendall(line)
            with connection.makefile("rb") as answers:
                return answers.readline()
    except (FileNotFoundError, ConnectionRefusedError):
        cause = "no gateway is running here; `esplane run` starts one"
    except PermissionError:
        cause = "permission denied; run this as the gateway's user, or with sudo"
    except TimeoutError:
        cause = f"the gateway did not answer within {timeout_s:g} s"
    except OSError as error:
        cause = error.strerror or str(error)
    raise Failure(f"{socket_path}: {cause}")


def request(
    socket_path: Path | str, message: dict[str, Any], timeout_s: float = 30
) -> dict[str, Any]:
    """Send one command to the running gateway and return its answer, or raise its error."""
    line = exchange(socket_path, json.dumps(message).encode() + b"\n", timeout_s)
    if not line:
        raise Failure(f"{socket_path}: the gateway closed the connection without an answer")
    try:
        answer = json.loads(line)
    except ValueError:
        answer = None
    if not isinstance(answer, dict):
        raise Failure(f"{socket_path}: the answer is not a JSON object; is this esplane's socket?")
    if "error" in answer:
        raise (InputError if answer.get("bad_input") else Failure)(str(answer["error"]))
    return answer
