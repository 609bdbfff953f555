"""Results as JSON and CSV."""

import csv
import io
import json
from typing import Any

JSON_VERSION = 1


def json_report(**fields: Any) -> str:
    """`fields` and the format's version as one JSON object, with a final newline."""
    return json.dumps({"format_version": JSON_VERSION, **fields}, indent=2) + "\n"


def _cells(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested record as one flat row."""
    cells: dict[str, Any] = {}
    for key, value in record.items():
        name = prefix + key
        if isinstance(value, list) and not name.endswith("_ci"):
            value = "+".join(map(str, value))
        if isinstance(value, dict):
            cells |= _cells(value, f"{name}_")
        elif name.endswith("_ci"):
            cells[f"{name[:-3]}_low"], cells[f"{name[:-3]}_high"] = value
        elif isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
            cells[name] = f"'{value}"  # or a spreadsheet would run it as a formula
        else:
            cells[name] = value
    return cells


def csv_text(records: list[dict[str, Any]]) -> str:
    rows = [_cells(record) for record in records]
    # A record may lack a field, as a pairing without forfeits does. Its cell is then empty.
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text := io.StringIO(), columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
