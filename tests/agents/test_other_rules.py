import json

import numpy as np
import pytest
import torch

import reference
from helpers import TINY, VARIANTS, position_text, positions, random_record, settings
from turnover_agents import (
    FeatureEncoder,
    TextAgent,
    TextEnv,
    analyze,
    evaluate,
    load_agent,
    sample_deals,
    tournament,
)
from turnover_agents.networks import features
from turnover_env import decode_observation, format_record
from turnover_env.options import GameOptions
from turnover_env.size import Size
from turnover_train import Config, train

pytestmark = pytest.mark.filterwarnings("ignore:.* was trained on")
OTHER_RULES = VARIANTS[:2]


def told(name, **game):
    agent = load_agent(name, seed=0)
    agent.start_games(np.zeros(1, np.int64), GameOptions(**game))
    return agent


@pytest.mark.parametrize("game", VARIANTS, ids=str)
def test_the_baselines_keep_their_order(game):
    assert evaluate("greedy", "random", deals=100, **game).margin_ci[0] > 0
    assert evaluate("expert", "greedy", deals=200, **game).margin_ci[0] > 0
    for name in "rollout,budget=8", "ismcts,budget=60":
        assert evaluate(name, "random", deals=15, **game).margin_ci[0] > 0


def test_greedy_knows_that_there_is_no_trump():
    seen, masks = positions(games=8, trump="none")
    cards = told("greedy", trump="none").act(seen, masks)
    for row, mask, card in zip(seen, masks, cards, strict=True):
        led = decode_observation(row).led
        assert card == reference.greedy(np.flatnonzero(mask).tolist(), led, trump=None)


@pytest.mark.parametrize("game", OTHER_RULES, ids=str)
@pytest.mark.parametrize("name", ["expert", "rollout,budget=16"])
def test_knowing_the_rules_helps(name, game):
    class Untold:
        act = load_agent(name, seed=0).act

    deals = 1500 if name == "expert" else 150
    assert evaluate(name, Untold(), deals=deals, **game).margin_ci[0] > 0


@pytest.mark.parametrize("game", VARIANTS, ids=str)
def test_sampled_deals_fit_the_observation_and_the_rules(game):
    seen, masks = positions(games=4, steps=40, **game)
    rules = {key: game[key] for key in game.keys() & {"follow", "trump"}}
    env = sample_deals(seen, 2, seed=0, **rules)
    assert env.options.size == Size(**game)
    assert np.array_equal(env.current().observation, seen.repeat(2, 0))
    assert np.array_equal(env.current().action_mask, masks.repeat(2, 0))


@pytest.mark.parametrize("kernel", [False, True])
def test_without_a_trump_the_features_treat_all_suits_alike(kernel, monkeypatch):
    monkeypatch.setattr(features._WORK, "wants_numba", lambda rows: kernel)
    seen = torch.from_numpy(positions(games=8, steps=20, trump="none")[0])
    swapped = seen.clone()
    for part in features.LAYOUT.values():
        if (length := part.stop - part.start) in (4, 52):
            swapped[:, part] = seen[:, part].view(len(seen), 4, length // 4).flip(1).flatten(1)
    for trump, is_alike in ("none", True), ("spades", False):
        (_, suits, cards), (_, other_suits, other_cards) = map(
            FeatureEncoder(trump=trump), (seen, swapped)
        )
        assert torch.equal(suits, other_suits.flip(1)) == is_alike
        other_cards = other_cards.unflatten(1, (4, 13)).flip(1).flatten(1, 2)
        assert torch.equal(cards, other_cards) == is_alike


@pytest.mark.parametrize("engine", ["numpy", "torch"])
def test_a_run_trains_by_its_rules_and_warns_under_others(engine, tmp_path):
    game = {"piles": 7, "hand_cards": 12, "follow": "hand", "trump": "none"}
    keys = {"opponents": {"quick": 0.25, "expert": 0.25}, "pool_share": 0.25, "engine": engine}
    train(Config(**TINY, **game, **keys), tmp_path)
    assert load_agent(tmp_path).network.features.variant == Size(**game).variant
    with pytest.warns(UserWarning, match=r"trained on 52 cards \(.*trump none\), and here plays"):
        evaluate(tmp_path, "greedy", deals=1, **game | {"trump": "spades"})


@pytest.mark.parametrize("name", ["search,budget=4,depth=1", "expectimax,budget=4"])
def test_the_searchers_play_with_large_hands(name):
    assert evaluate(name, "random", deals=6, piles=7, hand_cards=12).margin > 2


@pytest.mark.parametrize("game", OTHER_RULES, ids=str)
def test_what_knows_only_the_standard_rules_refuses_by_name(game, tmp_path):
    ((key, value),) = game.items()
    attempts = [
        ("search", lambda: evaluate("greedy", "search,budget=4", deals=1, **game)),
        ("expectimax", lambda: evaluate("expectimax", "greedy", deals=1, **game)),
        ("expectimax", lambda: tournament(["greedy", "1e-9*expectimax+1*random"], **game)),
        ("expectimax", lambda: train(Config(**TINY, **game, eval_opponents=["expectimax"]), out)),
        ("td", lambda: train(Config(**TINY, **game, algorithm="td"), tmp_path / "td")),
        ("the judge", lambda: analyze(positions(1, 1)[0], **game)),
        ("the judge", lambda: TextEnv(reward="loss", **game)),
    ]
    out = tmp_path / "run"
    for name, attempt in attempts:
        with pytest.raises(ValueError, match=f"{name} knows only the standard .* {key} = {value}"):
            attempt()
    assert not out.exists()


def test_a_text_agent_is_told_the_rules_and_the_legal_cards():
    def model(prompt):
        assert "even if the row" in prompt
        return "Answer: " + prompt.split("legal cards are ")[1][:2]

    assert evaluate(TextAgent(model), "random", deals=2, follow="hand").forfeits == 0


def test_the_commands_take_and_store_the_rules(run, tmp_path):
    flags = "--follow", "hand", "--trump", "none"
    report = json.loads(run("eval", "expert", "greedy", "--deals", 9, "--json", *flags).stdout)
    wanted = evaluate("expert", "greedy", deals=9, follow="hand", trump="none").margin
    assert (report["trump"], report["results"][0]["margin"]) == ("none", wanted)

    assert run("tournament", "expert", "greedy", "--deals", 9, "--out", "t", *flags).exit_code == 0
    again = json.loads(run("tournament", "random", "--out", "t", "--resume", "--json").stdout)
    assert (again["follow"], again["results"][0]["margin"]) == ("hand", wanted)
    assert (
        "has trump none" in run("tournament", "--out", "t", "--resume", "--trump", "spades").stderr
    )

    assert run("data", "expert", "greedy", "--games", 4, "--out", "d.h5", *flags).exit_code == 0
    words = "train", "imitation", "--set", "algorithm_options.data=d.h5"
    assert "has follow = hand" in run(*words, *settings()).stderr

    size = Size(trump="none")
    (tmp_path / "game.txt").write_text(format_record(random_record(0, 9, size)))
    (tmp_path / "position.txt").write_text(position_text(positions(1, 0)[0][0], size=size))
    for file in "game.txt", "position.txt":
        assert "the judge knows only the standard rules" in run("analyze", file).stderr
