"""Prompts and replies as JSON Lines, from which a stopped evaluation goes on at no cost."""

import json
import threading
import warnings
from collections import defaultdict
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from turnover_agents.text.prompt import PROMPT_VERSION
from turnover_agents.text.replies import CAUSES, TOKENS, Reply
from turnover_env.errors import InputError

FORMAT_VERSION = 2
_FILES = threading.Lock()  # the agents of both seats may share a file
_REPLY_DETAILS = [field.name for field in fields(Reply) if field.name != "text"]


@dataclass(frozen=True, kw_only=True)
class Call:
    """One line of a log."""

    settings: dict[str, Any]  # they tell one model from another
    prompt_version: int = PROMPT_VERSION
    # Where a prompt was asked: against whom, and how many times it had come up there before.
    # A model that samples gives equal prompts different replies, and each must return to its game.
    opponent: str | None = None
    occurrence: int = 0
    prompt: str
    reply: Reply
    attempt: int
    card: str | None
    cause: str | None
    problem: str | None

    def to_line(self) -> bytes:
        own = asdict(self)
        details = own.pop("reply")
        line = {"format_version": FORMAT_VERSION, **own, "reply": details.pop("text"), **details}
        return f"{json.dumps(line)}\n".encode()


def read_calls(path: Path) -> list[Call]:
    """The calls in a log of any version. Damaged lines are left out, with a warning."""
    calls, damaged = [], []
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        try:
            if line.strip():
                calls.append(_call_of(json.loads(line), path))
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, RecursionError):
            damaged.append(number)
    if damaged and not calls and not _is_log(path):
        raise InputError(f"{path} is not a log of calls")
    if damaged:
        warnings.warn(
            f"{path} has damaged lines, whose calls are not used: {len(damaged):,} in all, "
            f"from line {damaged[0]:,}",
            stacklevel=2,
        )
    return calls


def _call_of(stored: Any, path: Path) -> Call:
    version = stored["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has call log version {version}: upgrade turnover-bridge")
    if version == 1:
        cause = stored["problem"] and ("illegal" if "legal" in stored["problem"] else "unreadable")
        added = {"prompt_version": 1, "opponent": None, "occurrence": 0, "cause": cause}
        stored = stored | added | dict.fromkeys(_REPLY_DETAILS)
    reply = Reply(stored["reply"], **{name: stored[name] for name in _REPLY_DETAILS})
    values: dict[str, Any] = {field.name: stored[field.name] for field in fields(Call)}
    values["reply"] = reply
    call = Call(**values)
    has_texts = isinstance(call.prompt, str) and isinstance(reply.text, str)
    has_counts = all(isinstance(stored[name], int | None) for name in TOKENS)
    if not (has_texts and has_counts and call.cause in (None, *CAUSES)):
        raise TypeError
    return call


def _is_log(path: Path) -> bool:
    """Whether the file begins as a log does. A crash may have cut its first line short."""
    opening = b'{"format_version": '
    with path.open("rb") as file:
        start = file.read(100).removeprefix(b"\xef\xbb\xbf")
    return opening.startswith(start) or (start.startswith(opening) and b'"settings"' in start)


class CallLog:
    """Appends to `path`. With `resume`, each earlier reply with these `settings` serves once."""

    def __init__(self, path: Path, settings: dict[str, Any], *, resume: bool) -> None:
        self.path = path
        self.settings = json.loads(json.dumps(settings))  # as they will be read back
        self._earlier: dict[tuple[str | None, str], list[Call]] = defaultdict(list)
        if not path.exists():
            return
        if resume:
            self._remember(read_calls(path))
        elif not _is_log(path):
            raise InputError(f"{path} is not a log of calls: choose another file")

    def earlier_reply(self, prompt: str, opponent: str | None, occurrence: int) -> Reply | None:
        """An unused reply to `prompt` against `opponent`, from this `occurrence` if possible."""
        with _FILES:
            if not (calls := self._earlier.get((opponent, prompt))):
                return None
            call = min(calls, key=lambda each: each.occurrence != occurrence)
            calls.remove(call)
        return call.reply

    def add(self, call: Call) -> None:
        with _FILES:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab+") as file:
                file.seek(max(file.tell() - 1, 0))
                if file.read() not in (b"", b"\n"):  # a crash has cut the last line short
                    file.write(b"\n")
                file.write(call.to_line())

    def _remember(self, calls: list[Call]) -> None:
        for call in calls:
            if call.prompt_version == PROMPT_VERSION and call.settings == self.settings:
                self._earlier[call.opponent, call.prompt].append(call)
        if old := [call for call in calls if call.prompt_version != PROMPT_VERSION]:
            warnings.warn(
                f"{len(old):,} replies in {self.path} are to version {old[0].prompt_version} of "
                f"the prompt, and cannot stand for replies to version {PROMPT_VERSION}",
                stacklevel=2,
            )
