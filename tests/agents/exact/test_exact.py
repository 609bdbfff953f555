import copy
import pickle
from collections import defaultdict
from itertools import islice, permutations

import numpy as np
import pytest

import turnover_env
from helpers import SIX, positions, random_cards
from turnover_agents import (
    best_response,
    cfr_plus,
    evaluate,
    exploitability,
    game_value,
    load_agent,
    mixture,
    sample_deals,
)
from turnover_agents.exact.limits import estimate
from turnover_agents.exact.tree import all_rows, build_subgame
from turnover_env import Setup


def best_response_by_recursion(agent, seat, setup, reward="win"):
    """What the best reply in `seat` wins, by a walk over the PettingZoo env that shares no code."""
    env = turnover_env.env(episode="round", **setup)
    decks = permutations(Setup(**setup).cards.tolist())

    def value(histories):
        """Each history is (deck, cards played, weight), and `seat` cannot tell them apart."""
        total, choices = 0.0, defaultdict(list)
        while histories:
            deck, cards, weight = history = histories.pop()
            env.reset(options={"dealer": 1, "decks": [deck]})
            for card in cards:
                env.step(card)
            seen, mask = env.last()[0].values()
            if not mask.any():
                info = env.infos[f"player_{seat}"]
                margin = info["last_tricks"] - info["opponent_last_tricks"]
                total += weight * (np.sign(margin) if reward == "win" else margin)
            elif env.agent_selection == f"player_{seat}":
                choices[seen.tobytes(), tuple(np.flatnonzero(mask))].append(history)
            else:
                card = agent.act(seen[None], mask[None])[0]
                histories.append((deck, (*cards, card), weight))
        for (_, legal), alike in choices.items():
            total += max(value(after(alike, card)) for card in legal)
        return total

    def after(histories, card):
        return [(deck, (*cards, card), weight) for deck, cards, weight in histories]

    return value([(deck, (), 1 / 720) for deck in decks])


def test_uniform_play_has_the_known_exploitability():
    assert exploitability("random", **SIX) == pytest.approx(0.1139, abs=5e-5)
    eight = {"suits": 4, "ranks": 2, "piles": 1, "hand_cards": 2}
    assert exploitability("random", **eight) == pytest.approx(0.2942, abs=5e-5)


@pytest.mark.parametrize(
    ("reward", "rules"), [("win", {}), ("tricks", {"follow": "hand", "trump": "none"})]
)
@pytest.mark.slow
def test_a_plain_recursion_finds_the_same_best_response(reward, rules):
    game, agent = SIX | rules, load_agent("greedy")
    agent.start_games(np.zeros(1), turnover_env.env(**game).options)
    replies = [best_response_by_recursion(agent, seat, game, reward) for seat in (0, 1)]
    assert exploitability("greedy", reward=reward, **game) == pytest.approx(np.mean(replies))
    assert np.mean(replies) > 0.01


def test_cfr_plus_goes_from_uniform_play_to_an_equilibrium():
    curve = list(islice(cfr_plus(**SIX), 200))
    assert curve[0] == pytest.approx(0.1139, abs=5e-5)
    assert -1e-12 < curve[-1] < 1e-4


def test_samples_stand_in_for_probabilities():
    class Hidden:
        act = load_agent("random", seed=0).act

    for samples in 1, 20:
        with pytest.raises(ValueError, match="set samples to 100 or more"):
            exploitability(Hidden(), samples=samples, **SIX)
    assert exploitability(Hidden(), samples=400, **SIX) == pytest.approx(0.1139, abs=0.004)


def test_false_probabilities_and_large_games_are_refused():
    class Sloppy:
        act = load_agent("random").act

        def probabilities(self, observations, masks):
            return np.full(masks.shape, 1 / 52)

    with pytest.raises(ValueError, match="over its legal cards"):
        exploitability(Sloppy(), **SIX)
    with pytest.raises(ValueError, match=r"52 cards has about \de\+8\d information states"):
        exploitability("random")
    with pytest.raises(ValueError, match=r"about \de\+09 information states"):
        evaluate("nash", "random", suits=4, ranks=3, piles=1, hand_cards=4)


@pytest.mark.parametrize("name", ["expert", "quick", "ismcts,budget=100", "search,budget=16"])
def test_shipped_players_beat_random_in_a_small_game(name):
    setup = {"suits": 4, "ranks": 3, "piles": 2, "hand_cards": 2}
    assert evaluate(name, "random", deals=60, **setup).margin_ci[0] > 0


def test_sampled_deals_fit_a_small_game():
    seen, _ = positions(games=8, steps=8, **SIX)
    assert np.array_equal(sample_deals(seen, 3, seed=0).current().observation, seen.repeat(3, 0))


def every_deal(first, second, game):
    """Seat 0's mean margin and mean result, over all the decks of a game of six cards."""
    decks = np.array(list(permutations(Setup(**game).cards)))[:, None]
    env = turnover_env.BatchEnv(len(decks), episode="round", autoreset=False, **game)
    step = env.reset(options={"dealer": 1, "decks": decks})
    while step.action_mask.any():
        live = step.action_mask.any(axis=1)
        cards = np.zeros(len(decks), int)
        for seat, agent in enumerate((first, second)):
            turn = live & (step.player == seat)
            cards[turn] = agent.act(step.observation[turn], step.action_mask[turn])
        step = env.step(cards)
    margins = step.tricks @ [1, -1]
    return {"tricks": margins.mean(), "win": np.sign(margins).mean()}


@pytest.mark.parametrize("reward", ["win", "tricks"])
def test_the_best_response_wins_the_exploitability_in_real_games(reward):
    greedy, response = load_agent("greedy"), best_response("greedy", reward=reward, **SIX)
    won = every_deal(response, greedy, SIX)[reward] - every_deal(greedy, response, SIX)[reward]
    assert won / 2 == pytest.approx(exploitability("greedy", reward=reward, **SIX))
    with pytest.raises(ValueError, match="this best response is for 6 cards"):
        evaluate(response, "greedy", deals=9, trump="none", **SIX)


@pytest.mark.parametrize("reward", ["win", "tricks"])
@pytest.mark.parametrize("game", [SIX, SIX | {"follow": "hand", "trump": "none"}], ids=str)
def test_nash_cannot_be_exploited_and_earns_the_games_value(game, reward):
    assert -1e-9 < exploitability("nash", reward=reward, **game) <= 1e-4
    nash = load_agent(f"nash,reward={reward}", seed=0)
    nash.start_games(np.zeros(1), turnover_env.env(**game).options)
    value = game_value(reward=reward, **game)
    assert every_deal(nash, nash, game)[reward] == pytest.approx(value, abs=0.01)


def test_nash_plays_either_seat_of_a_match_and_reads_the_rules_from_a_position():
    assert evaluate("nash", "random", episode="match", target=9, deals=200, **SIX).share > 0.55
    seen, masks = positions(games=64, steps=6, follow="hand", **SIX)
    assert masks[range(len(masks)), load_agent("nash").act(seen, masks)].all()


def test_a_mixture_is_exploited_as_one_strategy():
    alone = [exploitability(name, **SIX) for name in ("greedy", "random")]
    assert exploitability("1*greedy+0*random", **SIX) == pytest.approx(alone[0])
    mixed = exploitability("1*greedy+1*random", **SIX)
    assert 0 < mixed < np.mean(alone) - 1e-4
    response = best_response("1*greedy+1*random", **SIX)
    result = evaluate(response, "1*greedy+1*random", deals=40_000, **SIX)
    assert 2 * result.share - 1 == pytest.approx(mixed, abs=0.01)


@pytest.mark.filterwarnings("ignore:.* was trained on")
@pytest.mark.parametrize("name", ["quick", "expert"])
def test_asking_once_for_each_position_changes_nothing(name):
    game, agent = {"suits": 2, "ranks": 4, "piles": 1, "hand_cards": 2}, load_agent(name)
    subgames = [build_subgame(Setup(**game), rows, "win") for rows in all_rows(Setup(**game))[::20]]
    answers = {}
    for subgame in subgames:
        parts = subgame.observations(np.arange(len(subgame.keys)))
        policies = np.concatenate([agent.probabilities(*part) for part in parts])
        for position, policy in zip(subgame.positions, policies, strict=True):
            assert abs(answers.setdefault(position, policy) - policy).max() < 1e-3
    assert len(answers) < 0.8 * sum(len(subgame.keys) for subgame in subgames)


def test_the_infosets_are_the_distinct_observations_and_their_count_is_estimated(rng):
    setup = Setup(**SIX, follow="hand")
    subgames = [build_subgame(setup, rows, "win") for rows in all_rows(setup)]
    parts = (part for each in subgames for part in each.observations(np.arange(len(each.keys))))
    listed = [row.tobytes() for seen, _ in parts for row in seen]
    env = turnover_env.BatchEnv(4096, episode="round", follow="hand", **SIX)
    step, met = env.reset(seed=0), set()
    for _ in range(150):
        met |= set(map(bytes, step.observation[step.action_mask.sum(axis=1) > 1]))
        step = env.step(random_cards(step.action_mask, rng))
    assert len(listed) == len(met) and met == set(listed)
    assert estimate(setup).infosets == pytest.approx(len(listed), rel=0.05)


def test_a_population_of_best_responses_can_be_kept():
    population = mixture([best_response("greedy", **SIX), "nash"], [2, 1], seed=0)
    response = best_response(population, **SIX)
    evaluate(response, population, deals=2, **SIX)  # so that some of it has been solved
    expected = exploitability(response, **SIX)
    for kept in copy.deepcopy(response), pickle.loads(pickle.dumps(response)):
        assert exploitability(kept, **SIX) == expected


def test_a_game_whose_one_subgame_would_fill_the_memory_is_refused():
    with pytest.raises(ValueError, match="ways to play from one pair of rows"):
        exploitability("greedy", suits=3, ranks=4, piles=0)
