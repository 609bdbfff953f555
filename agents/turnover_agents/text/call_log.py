"""A log of prompts and replies, as JSON Lines.

An evaluation that was stopped can resume from its log without paying for any call twice.
"""

import codecs
import json
import threading
import warnings
from collections import defaultdict
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from turnover_agents.core.older_formats.headers import upgraded_call
from turnover_agents.text.prompt import PROMPT_VERSION
from turnover_agents.text.replies import CAUSES, TOKENS, Reply
from turnover_env.errors import InputError

FORMAT_VERSION = 2
_LOG_LOCK = threading.Lock()  # one for all logs, since the agents of both seats may share a file
# A line stores the reply's text as "reply", and these other fields under their own names.
_REPLY_DETAILS = [field.name for field in fields(Reply) if field.name != "text"]


@dataclass(frozen=True, kw_only=True)
class Call:
    """One line of a log."""

    settings: dict[str, Any]  # the values that identify the model
    prompt_version: int = PROMPT_VERSION
    # A model that samples may give different replies to equal prompts. The next two fields let a
    # resumed evaluation return each reply to the game in which it was given.
    opponent: str | None = None
    occurrence: int = 0  # how many times this prompt had already come up against this opponent
    prompt: str
    reply: Reply
    attempt: int  # 1, or 2 for the retry
    card: str | None  # the name of the card that was played, or None if the reply was rejected
    cause: str | None  # why it was rejected: one of CAUSES
    problem: str | None  # that cause in words

    def to_line(self) -> bytes:
        """The call as one line of JSON."""
        values = asdict(self)
        details = values.pop("reply")
        text = details.pop("text")
        line = {"format_version": FORMAT_VERSION, **values, "reply": text, **details}
        return f"{json.dumps(line)}\n".encode()


def read_calls(path: Path) -> list[Call]:
    """The calls in a log of any version. Damaged lines are left out, with a warning."""
    calls = []
    damaged_lines = []
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        if not line.strip():
            continue
        try:
            calls.append(_parse_call(line, path))
        except InputError:  # It is a ValueError too, but means a newer format and not damage.
            raise
        except (KeyError, TypeError, ValueError, RecursionError):
            damaged_lines.append(number)
    if damaged_lines and not calls and not _looks_like_log(path):
        raise InputError(f"{path} is not a log of calls")
    if damaged_lines:
        warnings.warn(
            f"{path} has damaged lines, whose calls are not used: {len(damaged_lines):,} in all, "
            f"from line {damaged_lines[0]:,}",
            stacklevel=2,
        )
    return calls


def _parse_call(line: bytes, path: Path) -> Call:
    """The call in one line of the log at `path`."""
    stored = json.loads(line)
    version = stored["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has call log version {version}: upgrade turnover-bridge")
    stored = upgraded_call(stored, _REPLY_DETAILS)
    reply = Reply(stored["reply"], **{name: stored[name] for name in _REPLY_DETAILS})
    values: dict[str, Any] = {field.name: stored[field.name] for field in fields(Call)}
    values["reply"] = reply
    call = Call(**values)
    has_texts = isinstance(call.prompt, str) and isinstance(reply.text, str)
    has_counts = all(isinstance(stored[name], int | None) for name in TOKENS)
    if not (has_texts and has_counts and call.cause in (None, *CAUSES)):
        raise TypeError("a field of the call has the wrong type")
    return call


def _looks_like_log(path: Path) -> bool:
    """Whether the file begins as a log does. A crash may have cut its first line short."""
    opening = b'{"format_version": '
    with path.open("rb") as file:
        start = file.read(100).removeprefix(codecs.BOM_UTF8)
    is_cut_short = opening.startswith(start)
    return is_cut_short or (start.startswith(opening) and b'"settings"' in start)


class CallLog:
    """A log file to which calls are appended.

    With `resume`, it also returns the replies that the file already has for these `settings`. Each
    of them is returned only once.
    """

    def __init__(self, path: Path, settings: dict[str, Any], *, resume: bool) -> None:
        self.path = path
        # Converted as the stored settings were, so that a tuple equals the list that it became.
        self.settings = json.loads(json.dumps(settings))
        # The earlier calls whose replies are still unused, by opponent and prompt.
        self._unused: dict[tuple[str | None, str], list[Call]] = defaultdict(list)
        if not path.exists():
            return
        if resume:
            self._remember(read_calls(path))
        elif not _looks_like_log(path):
            raise InputError(f"{path} is not a log of calls: choose another file")

    def earlier_reply(self, prompt: str, opponent: str | None, occurrence: int) -> Reply | None:
        """An unused reply to `prompt` against `opponent`, from this `occurrence` if possible."""
        with _LOG_LOCK:
            calls = self._unused.get((opponent, prompt))
            if not calls:
                return None
            call = next((each for each in calls if each.occurrence == occurrence), calls[0])
            calls.remove(call)
        return call.reply

    def add(self, call: Call) -> None:
        """Append `call` to the file."""
        with _LOG_LOCK:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab+") as file:
                file.seek(max(file.tell() - 1, 0))
                last_byte = file.read()
                if last_byte not in (b"", b"\n"):  # A crash has cut the last line short.
                    file.write(b"\n")
                file.write(call.to_line())

    def _remember(self, calls: list[Call]) -> None:
        """Keep the calls that have this log's settings and the current version of the prompt."""
        outdated = []
        for call in calls:
            if call.prompt_version != PROMPT_VERSION:
                outdated.append(call)
            elif call.settings == self.settings:
                self._unused[call.opponent, call.prompt].append(call)
        if outdated:
            warnings.warn(
                f"{len(outdated):,} replies in {self.path} are to version "
                f"{outdated[0].prompt_version} of the prompt. They are not used, since the current "
                f"version is {PROMPT_VERSION}",
                stacklevel=2,
            )
