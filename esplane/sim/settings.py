"""Applies YAML to frozen dataclasses, checking each value against its annotation."""

import dataclasses
import difflib
import io
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import yaml

from esplane.toolkit.errors import InputError

T = TypeVar("T")
FILE_BYTES_MAX = 1 << 16
BOOLEANS = yaml.SafeLoader.bool_values


class Range(NamedTuple):
    least: float
    most: float


def refuse(node: yaml.Node, key: str, cause: str) -> InputError:
    source = node.start_mark.name
    place = source if source.startswith("--") else f"{source}:{node.start_mark.line + 1}"
    return InputError(f"{place}: {key or 'the file'} {cause}")


def read_scalar(node: yaml.Node, hint: Any, key: str) -> Any:
    if not isinstance(node, yaml.ScalarNode):
        raise refuse(node, key, "needs a single value")
    text = node.value.strip().lower()
    if hint is bool:
        if text not in BOOLEANS:
            raise refuse(node, key, f'is true or false, not "{node.value}"')
        return BOOLEANS[text]
    if get_origin(hint) is Literal:
        if text not in get_args(hint):
            raise refuse(node, key, f'is one of {", ".join(get_args(hint))}, not "{node.value}"')
        return text
    kind, (least, most) = get_args(hint)
    try:
        if least <= (number := kind(text)) <= most:
            return number
    except ValueError:
        pass
    noun = "a whole number" if kind is int else "a number"
    raise refuse(node, key, f'is {noun} from {least:,} to {most:,}, not "{node.value}"')


def entries(node: yaml.Node, key: str) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    if not isinstance(node, yaml.MappingNode):
        raise refuse(node, key, "needs keys and values")
    found = {}
    for name_node, value_node in node.value:
        name = str(name_node.value).lower()
        if name in found:
            raise refuse(name_node, f"{key}.{name}".lstrip("."), "is given twice")
        found[name] = (name_node, value_node)
    return found


def read_record(node: yaml.Node, kind: Any, key: str, base: Any) -> Any:
    hints = get_type_hints(kind, include_extras=True)
    values = {name: getattr(base, name) for name in hints} if base else {}
    for name, (name_node, value_node) in entries(node, key).items():
        path = f"{key}.{name}".lstrip(".")
        if name not in hints:
            choices = difflib.get_close_matches(name, hints, n=1) or list(hints)
            raise refuse(name_node, path, f"is not a key; try {', '.join(choices)}")
        values[name] = read(value_node, hints[name], path, values.get(name))
    if missing := [name for name in hints if name not in values]:
        raise refuse(node, key, f"also needs {', '.join(missing)}")
    try:
        return kind(**values)
    except ValueError as error:
        raise refuse(node, key, str(error)) from None


def read(node: yaml.Node, hint: Any, key: str = "", base: Any = None) -> Any:
    """The value that a node gives. Keys that it leaves out keep their values from base."""
    if dataclasses.is_dataclass(hint):
        return read_record(node, hint, key, base)
    if get_origin(hint) is dict:
        known = dict(base or {})
        for name, (_, value) in entries(node, key).items():
            known[name] = read(value, get_args(hint)[1], f"{key}.{name}", known.get(name))
        return known
    if get_origin(hint) is tuple:
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        return tuple(read(item, get_args(hint)[0], key) for item in items)
    return read_scalar(node, hint, key)


def parse(text: bytes, source: str) -> yaml.Node | None:
    stream = io.BytesIO(text)
    stream.name = source
    try:
        node: yaml.Node | None = yaml.compose(stream, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{source}:{line}: not YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{source}: not YAML text") from None
    return node


def with_file(base: T, path: Path) -> T:
    with path.open("rb") as file:
        text = file.read(FILE_BYTES_MAX + 1)
    if len(text) > FILE_BYTES_MAX:
        raise InputError(f"{path}: a machine file has at most {FILE_BYTES_MAX:,} bytes")
    node = parse(text, str(path))
    changed: T = read(node, type(base), base=base) if node else base
    return changed


def with_value(base: T, path: list[str], value: object, flag: str) -> T:
    """A copy with one key changed. The value is read as YAML."""
    node = parse(str(value).encode(errors="replace"), flag)
    if node is None:
        raise InputError(f"{flag}: {'.'.join(path)} needs a value, as in links.in_mbps=100")
    for name in reversed(path):
        name_node = yaml.ScalarNode("", name, node.start_mark)
        node = yaml.MappingNode("", [(name_node, node)], node.start_mark)
    changed: T = read(node, type(base), base=base)
    return changed
