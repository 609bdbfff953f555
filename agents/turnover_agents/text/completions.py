"""Reads a chat completion, in the shapes that OpenAI-compatible servers send."""

from typing import Any

from turnover_agents.text.replies import CUT_OFF, FILTERED, Reply

# The finish reasons of a complete reply. A reason that is not here, in CUT_OFF or in FILTERED, such
# as `error` or vLLM's `abort`, is a fault of the server and not of the model.
_FINISHED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "function_call")


class CompletionError(Exception):
    """The server answered with HTTP 200, but not with a reply of its model."""


def read_completion(body: Any, token_limit: int | None = None) -> Reply:
    """The reply in a completion's JSON. `token_limit` is that of the request, if it had one."""
    try:
        return _parse_reply(body, token_limit)
    except (AttributeError, KeyError, IndexError, TypeError):
        raise CompletionError(f"something that is not a completion: {body}") from None


def _parse_reply(body: dict[str, Any], token_limit: int | None) -> Reply:
    # OpenRouter sends HTTP 200 before its provider can fail, so it puts errors in the body.
    error = body.get("error") or body["choices"][0].get("error")
    if error:
        raise CompletionError(f"an error: {error}")
    choice = body["choices"][0]
    finish = _finish_reason(choice)
    # A content filter may remove the whole message.
    message = (choice.get("message") or {}) if finish in FILTERED else choice["message"]
    text = _text(message.get("content"), "text")
    reasoning = _reasoning(message)
    refusal = _refusal(message)

    usage = body.get("usage") or {}
    prompt_tokens = _token_count(usage, "prompt_tokens")
    completion_tokens = _token_count(usage, "completion_tokens")
    has_reached_limit = token_limit and completion_tokens and completion_tokens >= token_limit
    if finish is None and has_reached_limit:
        finish = "length"

    is_empty = not (text or reasoning or refusal or message.get("tool_calls"))
    # Ollama reports some failures as an empty reply that has not read the prompt.
    has_skipped_prompt = finish in _FINISHED and prompt_tokens == 0
    if is_empty and (finish is None or has_skipped_prompt):
        raise CompletionError("an empty reply that the model did not write")
    details = usage.get("completion_tokens_details") or {}
    return Reply(
        text,
        finish_reason=finish,
        reasoning=reasoning or None,
        refusal=refusal or None,
        served_model=str(body["model"]) if body.get("model") else None,
        prompt_tokens=prompt_tokens,
        completion_tokens=completion_tokens,
        reasoning_tokens=_token_count(details, "reasoning_tokens"),
    )


def _finish_reason(choice: dict[str, Any]) -> str | None:
    """The finish reason in lower case, or None if the server gave none."""
    reason = (choice.get("finish_reason") or "").lower()
    if not reason:
        return None
    if reason not in (*_FINISHED, *CUT_OFF, *FILTERED):
        raise CompletionError(f"the finish reason {reason!r}")
    return reason


def _reasoning(message: dict[str, Any]) -> str:
    """The reasoning that the server has separated from the reply, or ""."""
    # The field is `reasoning` in vLLM, Ollama and OpenRouter, and `reasoning_content` in llama.cpp.
    reasoning = _text(message.get("reasoning") or message.get("reasoning_content"), "text")
    # Mistral puts it among the parts of the content.
    if isinstance(message.get("content"), list):
        reasoning += _text(message["content"], "thinking")
    return reasoning


def _refusal(message: dict[str, Any]) -> str:
    """The words with which the model declined to answer, or ""."""
    if message.get("refusal"):
        return str(message["refusal"])
    if isinstance(message.get("content"), list):
        return _text(message["content"], "refusal")
    return ""


def _text(content: Any, kind: str) -> str:
    """`content` if it is a string. If it is a list of parts, the text of those of this `kind`."""
    if content is None or isinstance(content, str):
        return content or ""
    parts = [content] if isinstance(content, dict) else content
    return "".join(_text(part.get(kind), "text") for part in parts if part.get("type") == kind)


def _token_count(usage: dict[str, Any], name: str) -> int | None:
    count = usage.get(name)
    return int(count) if isinstance(count, int | float) else None
