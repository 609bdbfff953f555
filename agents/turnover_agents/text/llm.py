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

MAX_TIMEOUT = 86_400  # seconds
MAX_RETRIES = 100
# These options are refused, since all options are stored with the results.
_SECRETS = ("api_key", "apikey", "key", "token", "password", "authorization", "headers")
# These are refused, since each call is one prompt and one whole reply.
_FIXED = ("messages", "n", "stream")
# Many servers ignore a field that they do not know, so a misspelling of one of these is refused.
_USUAL_OPTIONS = (
    "concurrency", "frequency_penalty", "key_variable", "max_completion_tokens", "max_tokens",
    "presence_penalty", "reasoning_effort", "response_format", "resume", "retries", "system",
    "temperature", "timeout",
)  # fmt: skip
# The similarity, as `difflib` measures it, from which a name counts as a misspelling. It is high
# enough to let the real options `min_tokens` and `n_tokens` through.
_MISSPELLING_SIMILARITY = 0.86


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
        deterministic: bool = False,  # Every agent accepts this. It is not sent.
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
            retries=count("retries", retries, 0, MAX_RETRIES),
        )
        settings = {
            "base_url": options.base_url,
            "model": options.model,
            "system": system,
            "request": options.request,
            # The seed differs by seat, so each seat resumes with its own replies.
            "agent_seed": agent_seed,
        }
        self._has_default_log = not log
        if not log:
            # A new log has no calls to resume from, so `TextAgent` is left to refuse `resume`.
            log = None if resume else _default_log()
        super().__init__(
            ChatServer(options), concurrency=concurrency, log=log, resume=resume, settings=settings
        )

    def _call(self, prompt: str) -> Reply:
        if self._has_default_log:
            _announce_once(_default_log())
        return super()._call(prompt)

    def _model_name(self) -> str:
        return str(self._function)

    def _how_to_resume(self, log: CallLog) -> str:
        return f"repeat the command, and to that agent add ,log={log.path},resume=true"


def _checked_address(base_url: str) -> str:
    """`base_url` without a final slash. It must be an HTTP address with no credentials."""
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
    """The further fields of each request, without those that are None."""
    for name in request:
        _check_option_name(name)
    try:
        json.dumps(request, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"the options of llm must be JSON values: {error}") from None
    return {name: value for name, value in request.items() if value is not None}


def _check_option_name(name: str) -> None:
    if name.lower().removeprefix("extra_") in _SECRETS:
        raise InputError(
            f"llm takes no {name}, since its options are stored with results: put the key in "
            f"{DEFAULT_VARIABLE}, or in the variable that key_variable names"
        )
    if name in _FIXED:
        raise InputError(f"llm takes no {name}: each call is one prompt and one whole reply")
    if name == "extra_body":
        raise InputError("llm takes no extra_body: give each of its fields as an option")
    intended = _intended_option(name)
    if intended != name:
        raise InputError(f"llm has no option {name!r}. Did you mean {intended!r}?")


def _intended_option(name: str) -> str:
    """The usual option that `name` misspells, or else `name` itself."""
    if name == "system_prompt":
        return "system"
    similar = difflib.get_close_matches(
        name.lower(), _USUAL_OPTIONS, n=1, cutoff=_MISSPELLING_SIMILARITY
    )
    return similar[0] if similar else name


@cache
def _default_log() -> str:
    """The path of a new log. It is cached, so that all agents in this process share one file."""
    return f"runs/llm-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.jsonl"


@cache
def _announce_once(path: str) -> None:
    print(f"The model's calls are saved in {path}", file=sys.stderr)
