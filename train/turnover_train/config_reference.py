"""The manual's table of config keys, made from their definitions."""

import json
from collections.abc import Mapping
from typing import Any

from turnover_train.config.keys import Config


def _number(value: float) -> str:
    return f"{int(value):_}" if value == int(value) else f"{value:g}"


def _allowed(entry: Mapping[str, Any]) -> str:
    if "enum" in entry:
        return ", ".join(f"`{choice}`" for choice in entry["enum"])
    low, above, high = (
        entry.get(name, entry.get(short))
        for name, short in (("minimum", "ge"), ("exclusiveMinimum", "gt"), ("maximum", "le"))
    )
    if high is not None:
        start = f"above {_number(above)}" if low is None else _number(low)
        return f"{start} to {_number(high)}"
    longest = entry.get("maxItems", entry.get("maxProperties"))
    return f"up to {longest} names" if longest else ""


def reference_table() -> str:
    """A Markdown table with a row for each key."""
    lines = ["| Key | Default | Range | Meaning |", "|---|---|---|---|"]
    for key, entry in Config.model_json_schema()["properties"].items():
        default = entry["default"]
        shown = _number(default) if type(default) in (int, float) else json.dumps(default)
        meaning = " ".join(entry["description"].split())
        lines.append(f"| `{key}` | `{shown}` | {_allowed(entry)} | {meaning} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference_table())
