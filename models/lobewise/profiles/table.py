"""CSV files. features.csv is a row of names over a row of values, or empty without features."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from math import isnan
from pathlib import Path

# A sign alone, or before a number, is no formula.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,]*([eE][+-]?\d+)?$)")


def write_features(features: Mapping[str, float], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        if features:
            csv.writer(file).writerows([features.keys(), map(float, features.values())])


def read_features(path: Path) -> dict[str, float]:
    with path.open(newline="", encoding="utf-8") as file:
        row = next(csv.DictReader(file), {})
    return {name: float(value) for name, value in row.items()}


def as_cell(value: object) -> str:
    """A value for a CSV file. The apostrophe keeps a spreadsheet from running text as a formula."""
    if value is None or (isinstance(value, float) and isnan(value)):
        return ""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return str(value).lower() if isinstance(value, bool) else str(value)


def write_rows(path: Path, rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> None:
    """A table that takes the place of an earlier one only when it is whole. Rows are not kept."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
            writer = csv.writer(file)
            writer.writerow(map(as_cell, columns))
            writer.writerows([as_cell(row.get(name)) for name in columns] for row in rows)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_table(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    write_rows(path, rows, list(dict.fromkeys(name for row in rows for name in row)))
