import json
from pathlib import Path

import numpy as np
import pytest

from turnover_agents import card_reward, prompt_rows
from turnover_agents.analysis.exam import load_exam
from turnover_env import __version__

WORDS = "data", "--prompts", "--judge", "search,network=quick-2,budget=4,depth=1"


@pytest.mark.slow
def test_rows_have_the_prompt_and_every_legal_card(run, monkeypatch):
    decks = []
    observe = prompt_rows.last_observations

    def record_decks(records):
        decks.extend(record.rounds[0].deck for record in records)
        return observe(records)

    monkeypatch.setattr(prompt_rows, "last_observations", record_decks)
    for out in "a.jsonl", "b.jsonl":
        assert "model-labelled" in run(*WORDS, "--games", 12, "--out", out).stdout
    assert Path("a.jsonl").read_bytes() == Path("b.jsonl").read_bytes()
    rows = [json.loads(line) for line in Path("a.jsonl").read_text().splitlines()]
    assert 6 < len(rows) <= len(set(decks)) == 12
    assert not set(decks) & {record.rounds[0].deck for record in load_exam().records}
    for row in rows:
        assert f"legal cards are {' '.join(row['cards'])}\n" in row["prompt"][0]["content"]
        assert row["values"][row["cards"].index(row["best"])] == max(row["values"])
        assert np.ptp(row["values"]) > 0
        assert (row["labels"], row["prompt_version"]) == ("model-labelled", 2)
        assert row["turnover_version"] == __version__


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--prompts", "--episode", "match"], "tricks of one round"),
        (["--prompts", "--judge", "greedy"], "cannot analyze"),
        (["greedy", "greedy", "--judge", "search"], "add --prompts"),
        (["greedy"], "name AGENT and OPPONENT"),
    ],
)
def test_a_bad_request_writes_nothing(run, words, message):
    result = run("data", *words, "--out", "rows.jsonl")
    assert result.exit_code == 2 and message in result.stderr and not list(Path().iterdir())


def test_the_reward_is_minus_the_tricks_lost():
    texts = ["Answer: AS", "Answer: KS", "Answer: QS", "Answer: AS KS", "Answer: AS"]
    columns = {"cards": [["AS", "KS"]] * 5, "values": [[2.0, 0.5]] * 5, "prompts": None}
    tokens = [[5, 0]] * 4 + [[5, 6]]  # the last is cut off
    chats = [[{"role": "assistant", "content": text}] for text in texts]
    for completions in texts, chats:
        found = card_reward(0)(completions=completions, completion_ids=tokens, **columns)
        assert found == [0, -1.5, -2.5, -2.5, -2.5]
