"""Prompts and replies as JSON Lines, from which a stopped evaluation goes on at no cost."""

import json
import threading
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from turnover_env.errors import InputError

FORMAT_VERSION = 1
_WRITING = threading.Lock()  # the agents of both seats may share a file


class CallLog:
    """Appends to `path`. With `resume`, each earlier reply with these `settings` serves once."""

    def __init__(self, path: Path, settings: dict[str, Any], *, resume: bool) -> None:
        self.path, self._settings = path, settings
        self._earlier: dict[str, deque[str]] = defaultdict(deque)
        for line in path.read_bytes().splitlines() if resume else ():
            with suppress(json.JSONDecodeError):  # a crash may have cut a line short
                self._remember(json.loads(line))

    def _remember(self, call: Any) -> None:
        if not (isinstance(call, dict) and call.get("format_version") == FORMAT_VERSION):
            raise InputError(f"{self.path} is not a log of calls of version {FORMAT_VERSION}")
        if call["settings"] == self._settings:
            self._earlier[call["prompt"]].append(call["reply"])

    def earlier_reply(self, prompt: str) -> str | None:
        with _WRITING:
            return replies.popleft() if (replies := self._earlier.get(prompt)) else None

    def add(self, **call: Any) -> None:
        line = json.dumps({"format_version": FORMAT_VERSION, "settings": self._settings, **call})
        with _WRITING:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab+") as file:
                file.seek(max(file.tell() - 1, 0))
                is_cut = file.read() not in (b"", b"\n")
                file.write(b"\n" * is_cut + line.encode() + b"\n")
