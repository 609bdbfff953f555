from collections import defaultdict
from itertools import islice, permutations

import numpy as np
import pytest

import turnover_env
from helpers import SIX, positions
from turnover_agents import cfr_plus, evaluate, exploitability, load_agent, sample_deals
from turnover_env.size import Size


def best_response_by_recursion(agent, seat, size):
    """What the best reply in `seat` wins, by a walk over the PettingZoo env that shares no code."""
    env, decks = (
        turnover_env.env(episode="round", **size),
        permutations(Size(**size).cards.tolist()),
    )

    def value(histories):  # (deck, cards played, weight), all alike to `seat` so far
        total, choices = 0.0, defaultdict(list)
        while histories:
            deck, cards, weight = history = histories.pop()
            env.reset(options={"dealer": 1, "decks": [deck]})
            for card in cards:
                env.step(card)
            seen, mask = env.last()[0].values()
            if not mask.any():
                total += weight * env.rewards[f"player_{seat}"]
            elif env.agent_selection == f"player_{seat}":
                choices[seen.tobytes(), tuple(np.flatnonzero(mask))].append(history)
            else:
                card = agent.act(seen[None], mask[None])[0]
                histories.append((deck, (*cards, card), weight))
        return total + sum(
            max(value([(deck, (*cards, card), w) for deck, cards, w in alike]) for card in legal)
            for (_, legal), alike in choices.items()
        )

    return value([(deck, (), 1 / 720) for deck in decks])


def test_uniform_play_has_the_known_exploitability():
    assert exploitability("random", **SIX) == pytest.approx(0.1139, abs=5e-5)
    eight = {"suits": 4, "ranks": 2, "piles": 1, "hand_cards": 2}
    assert exploitability("random", **eight) == pytest.approx(0.2942, abs=5e-5)


def test_a_plain_recursion_finds_the_same_best_response():
    replies = [best_response_by_recursion(load_agent("greedy"), seat, SIX) for seat in (0, 1)]
    assert exploitability("greedy", **SIX) == pytest.approx(np.mean(replies))
    assert np.mean(replies) > 0.01


def test_cfr_plus_goes_from_uniform_play_to_an_equilibrium():
    curve = list(islice(cfr_plus(**SIX), 200))
    assert curve[0] == pytest.approx(0.1139, abs=5e-5)
    assert -1e-12 < curve[-1] < 1e-4


def test_samples_stand_in_for_probabilities():
    class Hidden:
        act = load_agent("random", seed=0).act

    assert exploitability(Hidden(), samples=400, **SIX) == pytest.approx(0.1139, abs=0.004)


def test_false_probabilities_and_large_games_are_refused():
    class Sloppy:
        act = load_agent("random").act

        def probabilities(self, observations, masks):
            return np.full(masks.shape, 1 / 52)

    with pytest.raises(ValueError, match="over its legal cards"):
        exploitability(Sloppy(), **SIX)
    with pytest.raises(ValueError, match="up to 8 cards, and this has 52"):
        exploitability("random")


@pytest.mark.parametrize("name", ["expert", "quick", "ismcts,budget=100", "search,budget=16"])
def test_shipped_players_beat_random_in_a_small_game(name):
    size = {"suits": 4, "ranks": 3, "piles": 2, "hand_cards": 2}
    assert evaluate(name, "random", deals=60, **size).margin_ci[0] > 0


def test_sampled_deals_fit_a_small_game():
    seen, _ = positions(games=8, steps=8, **SIX)
    assert np.array_equal(sample_deals(seen, 3, seed=0).current().observation, seen.repeat(3, 0))
