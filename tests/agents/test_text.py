import json
import re
import threading

import numpy as np
import pytest

from helpers import SIX, positions, random_cards
from turnover_agents import FORFEIT, TextAgent, TextEnv, evaluate, load_agent, tournament
from turnover_agents.text.replies import read_card
from turnover_env import BatchEnv, card_name, describe, describe_rules, parse_card

TWELVE = {"suits": 4, "ranks": 3, "piles": 2, "hand_cards": 2}


def legal_in(prompt):
    return re.findall(r"legal cards are (.*)", prompt)[-1].split()


def highest(prompt):
    return f"Answer: {legal_in(prompt)[0]}"


class Highest:
    def act(self, observations, action_masks):
        return 51 - action_masks[:, ::-1].argmax(axis=1)


@pytest.mark.parametrize(
    ("reply", "card"),
    [
        ("AS", "AS"), ("as", "AS"), ("As.", "AS"), (" a♠️\n", "AS"), ("♥10", "TH"), ("10h", "TH"),
        ("I play the ace of spades", "AS"), ("The Ten of Hearts.", "TH"), ("9 of clubs", "9C"),
        ("**AS**", "AS"), ("`KH*`", "KH"), ('{"reason": "beats QH", "card": "KH"}', "KH"),
        ("As the opponent has trumps, 2C seems right", "2C"),
        ("The KH is gone, so **QH** wins", "QH"),
        ("If I play KH they take it with AH. I'll play 2C, and keep the KH.", "2C"),
        ("I play the ace of spades. That draws out the KS.", "AS"),
        ("I play KH. Wait, AH beats it.\n\n**Final answer:** 2C", "2C"),
        ("Answer: KH\nOn second thought, my answer is the 3 of diamonds.", "3D"),
        ("KH loses, and QH too.\n\n2C", "2C"), (r"KH or QH? $\boxed{\text{QH}}$", "QH"),
        ("<think>Answer: KH? No.</think>\nMy pick would be 4D", "4D"),
        ("Answer: 2C (keeping AS and KS)", "2C"),
        ("", None), ("Ah, I am not sure", None), ("AS or KS", None), ("Answer: AS or KS", None),
        ("If I play KH, they win with AH.", None), ("<think>I play KH, unless", None),
        ("My legal cards are AS KS QS", None), ("**AS** beats **KS**", None), ("GAS 12C", None),
    ],
)  # fmt: skip
def test_replies_are_read_as_meant_or_not_at_all(reply, card):
    if card:
        assert card_name(read_card(reply, list(range(52)))) == card
    else:
        with pytest.raises(ValueError, match="it names"):
            read_card(reply, [51])


def test_a_description_has_the_legal_cards_and_depends_on_no_hidden_card(rng):
    env = BatchEnv(3, episode="match")
    step = env.reset(seed=0)
    for _ in range(60):
        other = env.branch([0, 1, 2]).redraw(0, hands=True)
        for seen, twin, mask in zip(
            step.observation, other.observation, step.action_mask, strict=True
        ):
            assert describe(seen) == describe(twin)
            assert (
                sorted(map(parse_card, legal_in(describe(seen)))) == np.flatnonzero(mask).tolist()
            )
        step = env.step(random_cards(step.action_mask, rng))
    assert "legal" not in describe(env.observe(1 - step.player[0])[0])
    assert "reached 7" in describe_rules(target=7) and "only AS KS QS AH KH QH." in describe_rules(
        **SIX
    )


def test_calls_run_together_and_forced_cards_cost_none(tmp_path):
    seen, masks = positions(4, 3)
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
    illegal, prompts = card_name(masks[0].argmin()), []
    assert TextAgent(lambda p: prompts.append(p) or illegal).act(seen, masks) == FORFEIT
    assert len(prompts) == 2 and f"{illegal} is not one of your legal cards" in prompts[1]
    second_try = TextAgent(lambda p: highest(p) if "names no card" in p else "Hmm.")
    assert second_try.act(seen, masks) == Highest().act(seen, masks)


def test_forfeits_are_reported_apart_from_strength():
    records = {}
    agent = TextAgent(lambda p: "No." if "Your hand: AS" in p else highest(p))
    found = evaluate(
        agent, "greedy", deals=40, on_game=lambda *g: records.update({g[:2]: g[2]}), **TWELVE
    )
    plain, faults = (
        evaluate(Highest(), "greedy", deals=40, **TWELVE).games,
        found.games["fault"] > 0,
    )
    assert 0 < found.forfeits == faults.sum() < 30 and found.opponent_forfeits == 0
    assert np.array_equal(found.games[~faults], plain[~faults])
    clean = plain.reshape(40, 2)[~faults.reshape(40, 2).any(axis=1)]
    assert found.without_forfeits.margin == (clean["tricks"] - clean["opponent_tricks"]).mean()
    assert [not records[key].is_over for key in sorted(records)] == faults.tolist()


def test_a_failure_is_no_forfeit_and_the_evaluation_goes_on_without_paying_twice(tmp_path):
    def model(limit):
        def reply(prompt):
            if len(calls) == limit:
                raise ConnectionError("down")
            calls.append(prompt)
            return highest(prompt)

        return reply

    calls, log = [], tmp_path / "calls.jsonl"
    whole = evaluate(TextAgent(model(-1)), "random", deals=5, **TWELVE)
    needed, calls = len(calls), []
    with pytest.raises(OSError, match="ConnectionError: down"):
        evaluate(TextAgent(model(needed - 3), log=log), "random", deals=5, **TWELVE)
    log.write_bytes(log.read_bytes() + b'{"format_ver')
    resumed = evaluate(TextAgent(model(-1), log=log, resume=True), "random", deals=5, **TWELVE)
    assert len(calls) == needed and np.array_equal(resumed.games, whole.games)
    evaluate(TextAgent(model(needed), log=log, resume=True), "random", deals=5, **TWELVE)


def broken(seed):
    return TextAgent(lambda prompt: 1 / 0)


def test_a_failure_stops_a_tournament(monkeypatch):
    with pytest.raises(OSError, match="ZeroDivisionError"):
        tournament([f"{__name__}:broken", "greedy"], deals=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "base_url"),
        (",base_url=localhost", "an address"),
        (",base_url=http://a:b@localhost", "put any key"),
    ],
)
def test_llm_has_no_default_host_and_stores_no_key(options, message):
    with pytest.raises(ValueError, match=message):
        load_agent(f"llm,model=m{options}")


def test_a_stored_name_never_calls_a_server(run, tmp_path):
    assert run("tournament", "random", "greedy", "--deals", 2, "--out", "t").exit_code == 0
    manifest = json.loads((file := tmp_path / "t/tournament.json").read_text())
    manifest["agents"].append("1*random+1*llm,model=m,base_url=http://127.0.0.1:9")
    file.write_text(json.dumps(manifest))
    result = run("tournament", "--out", "t", "--resume")
    assert result.exit_code == 2 and "is not called" in result.stderr


def played_out(env, seed, cards=99):
    text = env.reset(seed=seed, prompt="ignored")
    while cards and "legal cards are" in text:
        assert len(legal_in(text)) > 1
        text, cards = env.play(legal_in(text)[0]), cards - 1
    return text, env.get_reward()


def test_the_text_env_shares_a_deal_and_pays_the_result():
    (text, margin), again = (played_out(TextEnv("random"), 3) for _ in range(2))
    own, other = map(int, re.findall(r"\d+", text))
    assert (text, margin) == again and margin == own - other
    assert played_out(TextEnv("random", reward="win"), 3)[1] == np.sign(margin)
    with pytest.raises(ValueError, match="column `seed`"):
        TextEnv().reset(prompt="")


def test_in_the_text_env_stopping_or_two_bad_cards_forfeit():
    env = TextEnv()
    text, reward = played_out(env, 0, cards=0)
    assert reward == -14 and "last try" in env.play("no") and "forfeit" in env.play("no")
    assert env.play(legal_in(text)[0]) == "The round is over." and env.get_reward() == -14


def test_the_text_env_can_pay_minus_the_tricks_lost():
    env = TextEnv(reward="loss", judge="search,network=quick-2,budget=4,depth=1", **TWELVE)
    finished, stopped = ([played_out(env, seed, n)[1] for seed in range(6)] for n in (99, 0))
    assert np.mean(stopped) < np.mean(finished) < 0 and max(finished) <= 0
