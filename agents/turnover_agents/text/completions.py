"""Reads a chat completion, in the shapes that OpenAI-compatible servers send."""

from typing import Any

from turnover_agents.text.replies import CUT_OFF, FILTERED, Reply

# Any finish reason that is not known to be the model's doing, such as `error` or vLLM's `abort`,
# is a fault of the server.
_FINISHED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "function_call")


class CompletionError(Exception):
    """The server answered with HTTP 200, but not with a reply of its model."""


def read_completion(body: Any, token_limit: int | None = None) -> Reply:
    """The reply in a completion's JSON. `token_limit` is that of the request, if it had one."""
    try:
        return _reply(body, token_limit)
    except (AttributeError, KeyError, IndexError, TypeError):
        raise CompletionError(f"something that is no completion: {body}") from None


def _reply(body: dict[str, Any], token_limit: int | None) -> Reply:
    # OpenRouter has sent the status before its provider fails, so it puts the error in the body.
    if error := body.get("error") or body["choices"][0].get("error"):
        raise CompletionError(f"an error: {error}")
    choice, usage = body["choices"][0], body.get("usage") or {}
    finish = (choice.get("finish_reason") or "").lower() or None
    if finish not in (None, *_FINISHED, *CUT_OFF, *FILTERED):
        raise CompletionError(f"the finish reason {finish!r}")
    # A filter may remove the whole message.
    message = (choice.get("message") or {}) if finish in FILTERED else choice["message"]
    content = message.get("content")
    text = _text(content, "text")
    # The field is `reasoning` in vLLM, Ollama and OpenRouter, and `reasoning_content` in llama.cpp.
    # Mistral puts it among the parts of the content.
    reasoning = _text(message.get("reasoning") or message.get("reasoning_content"), "text")
    if isinstance(content, list):
        reasoning += _text(content, "thinking")
    refusal = message.get("refusal") or (isinstance(content, list) and _text(content, "refusal"))
    prompt_tokens, tokens = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    if finish is None and token_limit and tokens and tokens >= token_limit:
        finish = "length"
    is_empty = not (text or reasoning or refusal or message.get("tool_calls"))
    # Ollama reports some failures as an empty reply that has not read the prompt.
    if is_empty and (finish is None or (finish in _FINISHED and prompt_tokens == 0)):
        raise CompletionError("an empty reply that no model wrote")
    return Reply(
        text,
        finish_reason=finish,
        reasoning=reasoning or None,
        refusal=str(refusal) if refusal else None,
        served_model=str(body["model"]) if body.get("model") else None,
        prompt_tokens=prompt_tokens,
        completion_tokens=tokens,
        reasoning_tokens=_count(usage.get("completion_tokens_details") or {}, "reasoning_tokens"),
    )


def _text(content: Any, kind: str) -> str:
    """`content` if it is a string, or else its parts of this `kind`, joined."""
    if content is None or isinstance(content, str):
        return content or ""
    parts = [content] if isinstance(content, dict) else content
    return "".join(_text(part.get(kind), "text") for part in parts if part.get("type") == kind)


def _count(usage: dict[str, Any], name: str) -> int | None:
    return int(usage[name]) if isinstance(usage.get(name), int | float) else None
