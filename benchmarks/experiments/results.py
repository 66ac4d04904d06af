"""The store of finished runs: one JSON object a line."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

DEFAULT_PATH = Path(__file__).with_name("results.jsonl")


def read(path: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def append(path: Path, record: dict[str, Any]) -> None:
    with path.open("a") as file:  # one short write, so that several processes can share the file
        file.write(json.dumps(record) + "\n")
