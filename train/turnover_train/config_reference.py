"""The manual's table of config keys, made from their definitions."""

import json
from collections.abc import Mapping
from typing import Any

from turnover_train.config.keys import Config


def _number(value: float) -> str:
    """`value` as it would be written in a config, such as `3_000_000` or `0.02`."""
    return f"{int(value):_}" if value == int(value) else f"{value:g}"


def _allowed_values(schema: Mapping[str, Any]) -> str:
    """The table's Range column, from the JSON schema of one key."""
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    # For a key with a validator, pydantic may list a limit under its own short name.
    at_least = schema.get("minimum", schema.get("ge"))
    above = schema.get("exclusiveMinimum", schema.get("gt"))
    at_most = schema.get("maximum", schema.get("le"))
    if at_most is not None:
        start = f"above {_number(above)}" if at_least is None else _number(at_least)
        return f"{start} to {_number(at_most)}"
    max_length = schema.get("maxItems", schema.get("maxProperties"))
    return f"up to {max_length} names" if max_length else ""


def reference_table() -> str:
    """A Markdown table with a row for each key."""
    lines = ["| Key | Default | Range | Meaning |", "|---|---|---|---|"]
    for key, schema in Config.model_json_schema()["properties"].items():
        default = schema["default"]
        is_number = type(default) in (int, float)  # isinstance would count a bool as an int
        shown = _number(default) if is_number else json.dumps(default)
        meaning = " ".join(schema["description"].split())
        lines.append(f"| `{key}` | `{shown}` | {_allowed_values(schema)} | {meaning} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference_table())
