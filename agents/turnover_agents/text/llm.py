"""The agent `llm`: a language model behind an OpenAI-compatible server."""

import difflib
import json
import os
import sys
import time
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from turnover_agents.text.call_log import CallLog
from turnover_agents.text.chat_server import ChatServer, ServerOptions
from turnover_agents.text.keys import DEFAULT_VARIABLE
from turnover_agents.text.replies import Reply
from turnover_agents.text.text_agent import TextAgent
from turnover_env.errors import InputError, count

MAX_TIMEOUT = 86_400
_SECRETS = ("api_key", "apikey", "key", "token", "password", "authorization", "headers")
_FIXED = ("messages", "n", "stream")  # each call is one prompt and one whole reply
# Many servers ignore a field that they do not know, so a near miss of one of these is refused.
_USUAL_OPTIONS = (
    "concurrency", "frequency_penalty", "key_variable", "max_completion_tokens", "max_tokens",
    "presence_penalty", "reasoning_effort", "response_format", "resume", "retries", "system",
    "temperature", "timeout",
)  # fmt: skip
_NEAR_MISS = 0.86  # as `difflib` measures it; `min_tokens` and `n_tokens` are below this


class ServedModel(TextAgent):
    """A `TextAgent` that asks `model`. Any further option is a field of each request."""

    def __init__(
        self,
        *,
        model: str,
        base_url: str,
        system: str | None = None,
        key_variable: str | None = None,
        timeout: float = 600,
        retries: int = 5,
        concurrency: int = 8,
        log: str | None = None,
        resume: bool = False,
        agent_seed: int | None = None,
        deterministic: bool = False,  # every agent accepts this, and it is no field of a request
        **request: Any,
    ) -> None:
        if not (isinstance(timeout, int | float) and 0 < timeout <= MAX_TIMEOUT):
            raise InputError(f"timeout must be above 0 and at most {MAX_TIMEOUT:,} seconds")
        options = ServerOptions(
            base_url=_checked_address(str(base_url)),
            model=str(model),
            system=system,
            request=_checked_request(request),
            key_variable=key_variable,
            timeout=timeout,
            retries=count("retries", retries, 0, 100),
        )
        # The agent's seed differs by seat, so each seat resumes with its own replies.
        settings = {"base_url": options.base_url, "model": options.model, "system": system}
        super().__init__(
            ChatServer(options),
            concurrency=concurrency,
            log=log or (None if resume else _new_log()),
            resume=resume,
            settings=settings | {"request": options.request, "agent_seed": agent_seed},
        )
        self._has_default_log = not log

    def _call(self, prompt: str) -> Reply:
        if self._has_default_log:
            _announce(_new_log())
        return super()._call(prompt)

    def _callee(self) -> str:
        return str(self._function)

    def _resuming(self, log: CallLog) -> str:
        return f"repeat the command, and to that agent add ,log={log.path},resume=true"


def _checked_address(base_url: str) -> str:
    try:
        address = urlsplit(base_url)
        is_valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError("base_url must be an address such as http://127.0.0.1:8000/v1")
    if address.username or address.password or address.query:
        raise InputError(f"base_url is stored with results, so put any key in {DEFAULT_VARIABLE}")
    return base_url.rstrip("/")


def _checked_request(request: dict[str, Any]) -> dict[str, Any]:
    for name in request:
        if name.lower().removeprefix("extra_") in _SECRETS:
            raise InputError(
                f"llm takes no {name}, since its options are stored with results: put the key in "
                f"{DEFAULT_VARIABLE}, or in the variable that key_variable names"
            )
        if name in _FIXED:
            raise InputError(f"llm takes no {name}: each call is one prompt and one whole reply")
        if name == "extra_body":
            raise InputError("llm takes no extra_body: give each of its fields as an option")
        near = difflib.get_close_matches(name.lower(), _USUAL_OPTIONS, 1, _NEAR_MISS)
        if name == "system_prompt":
            near = ["system"]
        if near and near[0] != name:
            raise InputError(f"llm has no option {name!r}. Did you mean {near[0]!r}?")
    try:
        json.dumps(request, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"the options of llm must be JSON values: {error}") from None
    return {name: value for name, value in request.items() if value is not None}


@cache
def _new_log() -> str:
    """One file for all of this process's calls."""
    return f"runs/llm-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.jsonl"


@cache
def _announce(path: str) -> None:
    print(f"The model's calls are saved in {path}", file=sys.stderr)
