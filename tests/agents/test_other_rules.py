import json

import numpy as np
import pytest
import torch

import reference
from helpers import SIX, TINY, VARIANTS, position_text, positions, random_record, settings
from turnover_agents import (
    FeatureEncoder,
    TextAgent,
    TextEnv,
    analyze,
    evaluate,
    load_agent,
    sample_deals,
)
from turnover_agents.core.validation import reseed
from turnover_agents.gym_vector import TurnoverVectorEnv
from turnover_agents.networks import features
from turnover_env import (
    LAYOUT,
    RULE_FLAGS,
    BatchEnv,
    Setup,
    decode_observation,
    format_record,
    upgrade_observations,
)
from turnover_train import Config, train

pytestmark = pytest.mark.filterwarnings("ignore:.* was trained on")
OTHER_RULES = VARIANTS[:2]


@pytest.mark.parametrize("game", VARIANTS, ids=str)
@pytest.mark.slow
def test_the_baselines_keep_their_order(game):
    assert evaluate("greedy", "random", deals=100, **game).margin_ci[0] > 0
    assert evaluate("expert", "greedy", deals=200, **game).margin_ci[0] > 0
    for name in "rollout,budget=8", "ismcts,budget=60":
        assert evaluate(name, "random", deals=15, **game).margin_ci[0] > 0


def test_greedy_knows_that_there_is_no_trump():
    seen, masks = positions(games=8, trump="none")
    cards = load_agent("greedy").act(seen, masks)
    for row, mask, card in zip(seen, masks, cards, strict=True):
        led = decode_observation(row).led
        assert card == reference.greedy(np.flatnonzero(mask).tolist(), led, trump=None)


@pytest.mark.parametrize("game", OTHER_RULES, ids=str)
@pytest.mark.parametrize("name", ["expert", "rollout,budget=16"])
@pytest.mark.slow
def test_knowing_the_rules_helps(name, game):
    class Untold:
        agent = load_agent(name, seed=0)

        def act(self, observations, masks):
            standard = observations.copy()
            standard[:, list(RULE_FLAGS.values())] = 1
            return self.agent.act(standard, masks)

    deals = 1500 if name == "expert" else 150
    assert evaluate(name, Untold(), deals=deals, **game).margin_ci[0] > 0


@pytest.mark.parametrize("game", VARIANTS, ids=str)
def test_sampled_deals_fit_the_observation_and_the_rules(game):
    seen, masks = positions(games=4, steps=40, **game)
    env = sample_deals(seen, 2, seed=0)
    assert env.options.setup == Setup(**game)
    assert np.array_equal(env.current().observation, seen.repeat(2, 0))
    assert np.array_equal(env.current().action_mask, masks.repeat(2, 0))


@pytest.mark.parametrize("kernel", [False, True])
def test_without_a_trump_the_features_treat_all_suits_alike(kernel, monkeypatch):
    monkeypatch.setattr(features._WORK, "wants_numba", lambda rows: kernel)
    seen = torch.from_numpy(positions(games=8, steps=20, trump="none")[0])
    swapped = seen.clone()
    for part in LAYOUT.values():
        if (length := part.stop - part.start) in (4, 52):
            swapped[:, part] = seen[:, part].view(len(seen), 4, length // 4).flip(1).flatten(1)
    for trump, is_alike in ("none", True), ("spades", False):
        for rows in seen, swapped:
            rows[:, LAYOUT["deck_suits"]] = torch.tensor([1, 1, 1, trump == "spades"])
        (_, suits, cards), (_, other_suits, other_cards) = map(FeatureEncoder(), (seen, swapped))
        assert torch.equal(suits, other_suits.flip(1)) == is_alike
        other_cards = other_cards.unflatten(1, (4, 13)).flip(1).flatten(1, 2)
        assert torch.equal(cards, other_cards) == is_alike


@pytest.mark.parametrize("engine", ["numpy", "torch"])
@pytest.mark.slow
def test_a_run_trains_by_its_rules_and_warns_under_others(engine, tmp_path):
    game = {"piles": 7, "hand_cards": 12, "follow": "hand", "trump": "none"}
    keys = {"opponents": {"quick": 0.25, "expert": 0.25}, "pool_share": 0.25, "engine": engine}
    train(Config(**TINY, **game, **keys), tmp_path)
    with pytest.warns(UserWarning, match=r"trained on 52 cards \(.*trump none\), and here plays"):
        evaluate(tmp_path, "greedy", deals=1, **game | {"trump": "spades"})


def test_two_flags_show_the_rules_and_change_nothing_else():
    assert dict(RULE_FLAGS) == {"trump": 434, "follow": 447}
    standard = BatchEnv(3).reset(seed=0).observation
    assert standard[:, [434, 447]].all()
    for game in OTHER_RULES:
        seen = BatchEnv(3, **game).reset(seed=0).observation
        assert np.flatnonzero((seen != standard).any(axis=0)).tolist() == [
            RULE_FLAGS[k] for k in game
        ]
        assert np.array_equal(upgrade_observations(standard, **game), seen)


@pytest.mark.parametrize("name", ["greedy", "expert", "quick,deterministic=true"])
def test_one_batch_may_hold_games_of_every_kind(name):
    agent, games = load_agent(name), [positions(2, 10, **game) for game in [{}, *VARIANTS, SIX]]
    together = agent.act(*map(np.concatenate, zip(*games, strict=True)))
    assert np.array_equal(together, np.concatenate([agent.act(*game) for game in games]))


@pytest.mark.parametrize("name", ["expert", "nash", "0.5*nash+0.5*expert"])
def test_one_opponent_object_serves_two_envs_at_once(name):
    def cards(opponent, disturbed):
        game = {"episode": "round", "suits": 4, "ranks": 2, "piles": 1, "opponent": opponent}
        env = TurnoverVectorEnv(30, reward="tricks", **game)
        seen = [env.reset(seed=0)[0]]
        if disturbed:
            TurnoverVectorEnv(30, reward="win", trump="none", **game).reset(seed=1)
        reseed(env._opponent.agent, "again")
        for _ in range(3):
            seen.append(env.step(seen[-1]["action_mask"].argmax(axis=1))[0])
        return seen[-1]["observation"]

    assert np.array_equal(*(cards(load_agent(name), disturbed) for disturbed in (False, True)))


@pytest.mark.parametrize("game", [*OTHER_RULES, {"hand_cards": 12}], ids=str)
@pytest.mark.parametrize("name", ["search,budget=4", "expectimax,budget=4"])
@pytest.mark.slow
def test_the_searchers_play_well_in_every_game(name, game):
    result = evaluate(name, "random", deals=4, **game)
    assert result.margin > 3 and result.agent_network == "expectimax-2"


def test_the_judge_reads_the_game_of_each_observation():
    games = [positions(1, 7, **game) for game in [{}, *OTHER_RULES]]
    seen, masks = map(np.concatenate, zip(*games, strict=True))
    found = analyze(seen, judge := load_agent("search,budget=2"))
    assert np.array_equal(found.legal, masks != 0) and np.isfinite(found.pot[masks != 0]).all()
    assert masks[np.arange(len(masks)), found.best].all()
    champion = load_agent("champion").probabilities(*games[0])
    assert found.policy[: len(champion)] == pytest.approx(champion, abs=1e-5)
    with pytest.raises(ValueError, match="with follow = hand, not playable"):
        analyze(games[1][0], judge, follow="playable")


@pytest.mark.parametrize("game", OTHER_RULES, ids=str)
def test_a_text_env_judges_losses_under_other_rules(game):
    env = TextEnv(reward="loss", judge="search,budget=2", **game)
    env.reset(seed=0)
    assert env.options.setup == Setup(**game) and env.get_reward() < -5  # stopping is a forfeit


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

    setup = Setup(trump="none")
    (tmp_path / "game.txt").write_text(format_record(random_record(0, 9, setup)))
    (tmp_path / "position.txt").write_text(position_text(positions(1, 0, trump="none")[0][0]))
    for file in "game.txt", "position.txt":
        done = run("analyze", file, "--agent", "search,budget=2")
        assert done.stdout.endswith("= expectimax-2\n") and not done.stderr
