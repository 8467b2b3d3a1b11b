"""esplane schema: the daemon's table of keys, as a JSON Schema."""

import json
from typing import Any

import click
import yaml

from esplane.toolkit import daemon
from esplane.toolkit.messages import print_json

Schema = dict[str, Any]

SCALAR = ["string", "number", "boolean", "null"]


def one_or_several(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def value_schema(key: dict[str, Any]) -> Schema:
    if "section" in key:
        item: Schema = {"$ref": f"#/definitions/{key['section']}"}
        if key["type"] == "list":
            item = one_or_several(item)
        elif key["type"] == "names":
            item = {"type": ["object", "null"], "additionalProperties": item}
            item = {"anyOf": [item, {"const": "linux"}]}  # only ports go by name
        return {"anyOf": [item, {"type": "string"}]} if key["shorthand"] else item
    if key.get("type") == "flag":
        return {"enum": [True, False, "yes", "no", "on", "off"]}
    if "choices" in key:
        return {"enum": key["choices"]}
    if "max" in key:
        limits = {"minimum": int(key["min"]), "maximum": int(key["max"])}
        return {"type": ["integer", "string"], "pattern": "^([0-9]+|0[xX][0-9a-fA-F]+)$"} | limits
    return {"type": [*SCALAR, "array", "object"]}


def key_schema(key: dict[str, Any]) -> Schema:
    default = {"default": yaml.safe_load(key["default"])} if "default" in key else {}
    return {"description": key["help"], "allOf": [value_schema(key)]} | default


def section_schema(keys: list[dict[str, Any]]) -> Schema:
    return {
        "type": ["object", "null"],
        "properties": {key["name"]: key_schema(key) for key in keys},
        "required": [key["name"] for key in keys if key["required"]],
        "additionalProperties": False,
    }


@click.command()
def schema() -> None:
    """Print a JSON Schema of the configuration, and of the files that it includes.

    An editor uses it to complete and explain keys. Only `esplane check` judges a whole file.
    """
    sections = json.loads(daemon.call("reference"))["sections"]
    definitions = {name: section_schema(keys) for name, keys in sections.items()}
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "esplane"}
    top: Schema = definitions.pop("gateway") | {"patternProperties": {"^x-": {}}}
    print_json(head | top | {"definitions": definitions})
