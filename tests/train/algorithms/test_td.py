import numpy as np
import pytest
import torch

from helpers import SIX, TINY, metrics, stop_after, trainer_of, weights
from turnover_agents import exploitability, load_agent
from turnover_env import BatchEnv
from turnover_train import Config, load_config, train
from turnover_train.runtime.stopwatch import Stopwatch

TD = {**TINY, "algorithm": "td", "games": 4, "steps": 700, "outcome_weight": 0.1}
del TD["horizon"]


@pytest.mark.parametrize(
    "changes", [{}, {"algorithm_options": {"hands": 2}, "engine": "torch", "precision": "bfloat16"}]
)
@pytest.mark.slow
def test_a_run_resumes_exactly_and_counts_its_cards(changes, tmp_path):
    config = Config(
        **TD | changes | {"eval_every": 10_000, "eval_deals": 2, "eval_opponents": ["random"]}
    )
    train(config, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "parts", callback=stop_after(2))
    train(config, tmp_path / "parts", resume=True)
    torch.testing.assert_close(
        weights(tmp_path / "parts"), weights(tmp_path / "whole"), atol=0, rtol=0
    )
    rows = metrics(tmp_path / "whole")
    assert 4 * 28 <= rows[0]["step"] <= 4 * 52 and "margin/random" in rows[-1]
    assert load_agent(tmp_path / "whole").network.trained_heads == ("margin", "outcome")


@pytest.mark.slow
def test_it_learns_the_exact_values_of_a_small_game(tmp_path):
    keys = {"width": 32, "context": 32, "games": 256, "minibatch": 256, "learning_rate": 0.04}
    unmeasured = {"eval_every": 0, "report_deals": 0}
    train(load_config("td", steps=40_000, threads=1, **keys, **unmeasured, **SIX), tmp_path)
    env = BatchEnv(200, episode="round", **SIX)
    env.reset(seed=0)
    openings = env.positions().shown()

    def value(now):
        """Seat 0's margin with best play, for one position."""
        if now.is_over[0]:
            return now.tricks[0] @ [1, -1]
        if now.must_turn[0]:
            turned = now[[0] * 30].turn(np.random.default_rng(0))
            distinct = np.unique(turned.fields, axis=1, return_index=True)[1]
            return sum(value(turned[n]) for n in distinct) / len(distinct)
        children = now.children().positions
        best = max if now.player[0] == 0 else min
        return best(value(children[n]) for n in range(len(children)))

    exact = [value(openings[n]) for n in range(30)]
    learned = load_agent(tmp_path).network.margins(openings[:30], 0)
    assert torch.tensor(exact).float().std() > 1  # so a constant could not pass
    assert abs(learned - exact).mean() < 0.15
    assert exploitability(tmp_path, **SIX) < exploitability("greedy", **SIX) / 2


@pytest.mark.parametrize(
    "changes",
    [
        {"episode": "match"},
        {"reward": "win"},
        {"opponents": {"greedy": 0.5}},
        {"module": "torch.nn:Linear"},
    ],
)
def test_it_refuses_what_it_would_ignore(changes):
    with pytest.raises(ValueError, match="td "):
        trainer_of(algorithm="td", **changes)


def test_imitation_learns_from_the_values_of_all_legal_cards():
    class Teacher:
        def act(self, observations, action_masks):
            raise AssertionError

        def action_values(self, observations, action_masks):
            return torch.arange(52.0).where(torch.as_tensor(action_masks) != 0, torch.nan).numpy()

    trainer = trainer_of(algorithm="imitation", algorithm_options={"teacher": "greedy"})
    with pytest.raises(ValueError, match="greedy has none"):
        trainer_of(algorithm="imitation", algorithm_options={"teacher": "greedy", "temperature": 8})
    batches = []

    def record_batch(batch):
        batches.append(batch)
        return {}

    algorithm = trainer.algorithm
    algorithm.agents = {"greedy": Teacher()}
    algorithm.options = algorithm.options.model_copy(update={"temperature": 8})
    algorithm.setup()
    algorithm.fit = record_batch
    trainer.play_and_learn(Stopwatch(algorithm.device))
    expected = (torch.arange(52) / 8).exp() * batches[0]["action_masks"]
    torch.testing.assert_close(batches[0]["policy"], expected / expected.sum(1, keepdim=True))


@pytest.mark.slow
def test_one_network_learns_every_game_and_keeps_its_weights_for_other_rules(tmp_path):
    keys = TD | {"steps": 1, "games": 80}
    keys |= {"start_from": "expectimax-1", "algorithm_options": {"every_game": True}}
    train(Config(**keys), tmp_path / "all")
    learned = weights(tmp_path / "all")
    assert all(learned[f"side_suits.rules.{rule}"].any() for rule in ("no_trump", "hand_follows"))
    keys |= {"start_from": tmp_path / "all", "algorithm_options": {}, "trump": "none"}
    train(Config(**keys), tmp_path / "one")
    assert weights(tmp_path / "one").keys() == learned.keys()
