import pytest

from turnover_agents import Reply
from turnover_agents.text.completions import CompletionError, read_completion
from turnover_agents.text.replies import read_reply


def completion(content, finish="stop", usage=None, **fields):
    message = {"role": "assistant", "content": content, **fields}
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


MISTRAL = [
    {"type": "thinking", "thinking": [{"type": "text", "text": "Answer: KS"}]},
    {"type": "text", "text": "Answer: "},
    {"type": "reference", "reference_ids": [1]},
    {"type": "text", "text": "AS"},
]


@pytest.mark.parametrize(
    "body",
    [
        completion("Answer: AS", reasoning="Answer: KS"),
        completion("Answer: AS", reasoning_content="Answer: KS", refusal=None) | {"error": None},
        completion(MISTRAL),
    ],
)
def test_reasoning_is_kept_apart(body):
    assert read_completion(body) == Reply("Answer: AS", "stop", reasoning="Answer: KS")


def test_tokens_and_the_model_are_read():
    details = {"completion_tokens_details": {"reasoning_tokens": 3}}
    body = completion("AS", None, {"prompt_tokens": 9, "completion_tokens": 5, **details})
    assert read_completion(body | {"model": "m-1"}) == Reply(
        "AS", served_model="m-1", prompt_tokens=9, completion_tokens=5, reasoning_tokens=3
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (completion("Answer: AS", "length"), "cut_off"),
        (completion(None, "length", reasoning="Answer: AS"), "cut_off"),
        (completion("AS", "model_length"), "cut_off"),
        (completion("AS", "repetition"), "cut_off"),
        (completion("AS", None, {"completion_tokens": 8}), "cut_off"),
        (completion(None, refusal="I cannot help with gambling."), "refusal"),
        (completion([{"type": "refusal", "refusal": "No."}]), "refusal"),
        ({"choices": [{"finish_reason": "content_filter"}]}, "refusal"),
        (completion("", reasoning="Answer: AS"), "unreadable"),
        (completion("", usage={"prompt_tokens": 9, "completion_tokens": 1}), "unreadable"),
        (completion(None, "tool_calls", tool_calls=[{"id": "1"}]), "unreadable"),
        (completion("KS", "STOP"), "illegal"),
    ],
)
def test_a_reply_without_a_card_has_its_cause(body, cause):
    assert read_reply(read_completion(body, token_limit=8), [51])[:2] == (None, cause)


@pytest.mark.parametrize(
    "body",
    [
        completion("Answer: AS", "error"),
        completion("Answer: AS", "abort"),
        completion("", "load"),
        completion(None, usage={"prompt_tokens": 0, "completion_tokens": 0}),
        completion("", None),
        completion(7),
        {"error": {"code": 502, "message": "the provider failed"}},
        {"choices": [{"error": {"code": 429}, "message": {"content": "AS"}}]},
        {"choices": []},
        {"choices": None},
        {"choices": [{"message": None}]},
        [],
    ],
)
def test_a_fault_of_the_server_is_no_reply(body):
    with pytest.raises(CompletionError):
        read_completion(body)
