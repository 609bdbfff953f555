import hashlib
import json
import re
import socket
import threading
from itertools import product

import numpy as np
import pytest

from helpers import SIX, positions, random_cards
from turnover_agents import (
    FORFEIT,
    Reply,
    TextAgent,
    TextEnv,
    evaluate,
    mixture,
    tournament,
)
from turnover_agents.text.prompt import PROMPT_VERSION, retry_prompt
from turnover_env import BatchEnv, GameOptions, card_name, describe, describe_rules, parse_card

TWELVE = {"suits": 4, "ranks": 3, "piles": 2, "hand_cards": 2}


def legal_in(prompt):
    return re.findall(r"legal cards are (.*)", prompt)[-1].split()


def highest(prompt):
    return f"Answer: {legal_in(prompt)[0]}"


def recording(function, prompts):
    """`function`, which also appends each of its prompts to `prompts`."""

    def reply(prompt):
        prompts.append(prompt)
        return function(prompt)

    return reply


class Highest:
    def act(self, observations, action_masks):
        return 51 - action_masks[:, ::-1].argmax(axis=1)


def test_a_description_has_the_legal_cards_and_depends_on_no_hidden_card(rng):
    env = BatchEnv(3, episode="match")
    step = env.reset(seed=0)
    for _ in range(60):
        other = env.branch([0, 1, 2]).redraw(0, hands=True)
        for seen, twin, mask in zip(
            step.observation, other.observation, step.action_mask, strict=True
        ):
            assert describe(seen) == describe(twin)
            listed = sorted(map(parse_card, legal_in(describe(seen))))
            assert listed == np.flatnonzero(mask).tolist()
        step = env.step(random_cards(step.action_mask, rng))
    assert "legal" not in describe(env.observe(1 - step.player[0])[0])
    assert "reached 7" in describe_rules(target=7)
    assert "only AS KS QS AH KH QH." in describe_rules(**SIX)


def test_the_wording_changes_only_with_the_version_of_the_prompt():
    agent = TextAgent(highest)
    texts = []
    for episode, reward, follow, trump in product(
        ("round", "match"), ("win", "tricks", "stake"), ("playable", "hand"), ("spades", "none")
    ):
        game = {"episode": episode, "reward": reward, "follow": follow, "trump": trump}
        env = BatchEnv(1, **game)
        step = env.reset(seed=0)
        for _ in range(9):
            step = env.step(step.action_mask.argmax(axis=1))
        agent.start_games(np.zeros(1, int), GameOptions(**game))
        texts.append(retry_prompt(agent.prompt(step.observation[0]), "why"))
    assert len({text.split("\n\n")[0] for text in texts}) == len(texts)
    digest = hashlib.sha256("".join(texts).encode()).hexdigest()[:12]
    assert (PROMPT_VERSION, digest) == (2, "1a2da211e67a")


@pytest.mark.parametrize(
    ("game", "objective"),
    [
        ({}, "your tricks minus the opponent's when the round ends"),
        ({"stake": 2}, "pays the winner a fixed stake"),
        ({"episode": "match", "target": 3}, "whether you win the match"),
    ],
)
def test_the_prompt_states_what_an_evaluation_scores(game, objective):
    prompts = []
    agent = TextAgent(recording(highest, prompts))
    found = evaluate(agent, "greedy", deals=1, **TWELVE, **game)
    assert prompts and all(objective in p and "At 3-3 the round is a draw" in p for p in prompts)
    assert found.to_dict()["agent_replies"]["prompt_version"] == PROMPT_VERSION
    assert "At " not in describe_rules(**SIX)  # three tricks cannot be shared


def test_rejected_replies_and_tokens_are_totalled_by_cause():
    replies = iter(
        [
            Reply("Answer: AS", "length", completion_tokens=7, prompt_tokens=10),
            Reply("", refusal="No.", completion_tokens=1),
            Reply("Hmm."),
            Reply("", "content_filter"),
        ]
    )
    agent = mixture([TextAgent(lambda prompt: next(replies))], [1])
    found = evaluate("greedy", agent, deals=1)
    totals = found.opponent_replies
    assert (found.agent_replies, found.opponent_forfeits, totals.calls) == (None, 2, 4)
    assert totals.rejected == {"cut_off": 1, "refusal": 2, "unreadable": 1, "illegal": 0}
    assert totals.forfeits == {"cut_off": 0, "refusal": 2, "unreadable": 0, "illegal": 0}
    assert totals.tokens == {"prompt_tokens": 10, "completion_tokens": 8, "reasoning_tokens": None}


def test_calls_run_together_and_forced_cards_cost_none(tmp_path):
    seen, masks = positions(4, 3)
    # The first two positions are left with only their highest card.
    masks[:2] = np.arange(52) == 51 - masks[:2, ::-1].argmax(axis=1)[:, None]
    free = int((masks.sum(axis=1) > 1).sum())
    barrier = threading.Barrier(free, timeout=30)

    def reply(prompt):
        barrier.wait()
        return highest(prompt)

    agent = TextAgent(reply, concurrency=free, log=tmp_path / "calls.jsonl")
    assert np.array_equal(agent.act(seen, masks), Highest().act(seen, masks))
    calls = list(map(json.loads, (tmp_path / "calls.jsonl").read_text().splitlines()))
    assert len(calls) == free and all(c["reply"] == highest(c["prompt"]) for c in calls)


def test_a_bad_reply_gets_one_retry_with_the_reason():
    seen, masks = positions(1, 0)
    illegal = card_name(masks[0].argmin())
    prompts = []
    assert TextAgent(recording(lambda prompt: illegal, prompts)).act(seen, masks) == FORFEIT
    assert len(prompts) == 2 and f"{illegal} is not one of your legal cards" in prompts[1]
    second_try = TextAgent(lambda p: highest(p) if "exactly one card as" in p else "Hmm.")
    assert second_try.act(seen, masks) == Highest().act(seen, masks)


def test_forfeits_are_reported_apart_from_strength():
    records = {}

    def keep(deal, seat, record):
        records[deal, seat] = record

    agent = TextAgent(lambda p: "No." if "Your hand: AS" in p else highest(p))
    found = evaluate(agent, "greedy", deals=40, on_game=keep, **TWELVE)
    plain = evaluate(Highest(), "greedy", deals=40, **TWELVE).games
    faults = found.games["fault"] > 0
    assert 0 < found.forfeits == faults.sum() < 30 and found.opponent_forfeits == 0
    assert np.array_equal(found.games[~faults], plain[~faults])
    clean = plain.reshape(40, 2)[~faults.reshape(40, 2).any(axis=1)]
    assert found.without_forfeits.margin == (clean["tricks"] - clean["opponent_tricks"]).mean()
    assert [not records[key].is_over for key in sorted(records)] == faults.tolist()


def broken(seed):
    return TextAgent(lambda prompt: 1 / 0)


def test_a_failure_stops_a_tournament(monkeypatch):
    with pytest.raises(OSError, match="ZeroDivisionError"):
        tournament([f"{__name__}:broken", "greedy"], deals=2)


def test_a_stored_name_never_calls_a_server(run, tmp_path):
    assert run("tournament", "random", "greedy", "--deals", 2, "--out", "t").exit_code == 0
    file = tmp_path / "t/tournament.json"
    manifest = json.loads(file.read_text())
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        manifest["agents"].append(f"1*random+1*llm,model=m,base_url={address},timeout=1,retries=0")
        file.write_text(json.dumps(manifest))
        result = run("tournament", "--out", "t", "--resume")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):  # No connection is waiting.
            server.accept()
    assert result.exit_code == 2 and "is not called" in result.stderr


def played_out(env, seed, cards=99):
    """Play up to `cards` cards. Returns the last text and the reward."""
    text = env.reset(seed=seed, prompt="ignored")
    while cards and "legal cards are" in text:
        assert len(legal_in(text)) > 1
        text = env.play(legal_in(text)[0])
        cards -= 1
    return text, env.get_reward()


def test_the_text_env_shares_a_deal_and_pays_the_result():
    text, margin = played_out(TextEnv("random"), 3)
    again = played_out(TextEnv("random"), 3)
    own, other = map(int, re.findall(r"\d+", text))
    assert (text, margin) == again and margin == own - other
    assert played_out(TextEnv("random", reward="win"), 3)[1] == np.sign(margin)
    with pytest.raises(ValueError, match="column `seed`"):
        TextEnv().reset(prompt="")


def test_in_the_text_env_stopping_or_two_bad_cards_forfeit():
    env = TextEnv()
    text, reward = played_out(env, 0, cards=0)
    assert reward == -14
    assert "last try" in env.play("no")
    assert "forfeit" in env.play("no")
    assert env.play(legal_in(text)[0]) == "The round is over." and env.get_reward() == -14


def test_the_text_env_can_pay_minus_the_tricks_lost():
    env = TextEnv(reward="loss", judge="search,network=quick-2,budget=4,depth=1", **TWELVE)
    finished = [played_out(env, seed)[1] for seed in range(6)]
    stopped = [played_out(env, seed, cards=0)[1] for seed in range(6)]
    assert np.mean(stopped) < np.mean(finished) < 0 and max(finished) <= 0
