import pickle

import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy
from open_spiel.python.algorithms.exploitability import exploitability as their_exploitability

import turnover_env
import turnover_env.openspiel
from helpers import AGENTS, ROOT, SIX, VARIANTS
from turnover_agents import evaluate, exploitability, load_agent


def random_states(game, rng):
    """Each state of a random round, from the end of the deal."""
    state = game.new_initial_state()
    while not state.is_terminal():
        state = state.child(rng.choice(state.legal_actions()))
        if not state.is_chance_node():
            yield state


@pytest.mark.parametrize("parameters", [{}, {"reward": "tricks", **SIX}])
def test_openspiels_random_sim_test_passes(parameters):
    game = pyspiel.load_game("turnover_bridge", parameters)
    pyspiel.random_sim_test(game, num_sims=5, serialize=True, verbose=False)
    assert str(pickle.loads(pickle.dumps(game))) == str(game)


@pytest.mark.parametrize("parameters", [{}, {"reward": "tricks"}, *VARIANTS], ids=str)
def test_it_is_the_same_game_as_the_env(parameters, rng):
    game = pyspiel.load_game("turnover_bridge", parameters)
    env = turnover_env.env(episode="round", **parameters)
    for _ in range(3):
        paid = np.zeros(2)
        for state in random_states(game, rng):
            if len(state.history()) == 52:
                env.reset(options={"dealer": 1, "decks": [state.history()]})
            else:
                env.step(state.history()[-1])
                paid += [env.rewards[agent] for agent in AGENTS]
            for seat, agent in enumerate(AGENTS):
                seen, mask = env.observe(agent).values()
                assert np.array_equal(state.information_state_tensor(seat), seen)
                assert state.legal_actions(seat) == np.flatnonzero(mask).tolist()
        assert state.returns() == paid.tolist() and env.terminations["player_0"]


@pytest.mark.parametrize("parameters", [{}, VARIANTS[-1]], ids=str)
def test_a_resampled_state_looks_the_same_to_its_player_alone(parameters, rng):
    changed, game = [], pyspiel.load_game("turnover_bridge", parameters)
    for state in (state for _ in range(4) for state in random_states(game, rng)):
        for seat in (0, 1):
            twin = state.resample_from_infostate(seat, rng.random)
            assert twin.information_state_string(seat) == state.information_state_string(seat)
            assert twin.information_state_tensor(seat) == state.information_state_tensor(seat)
            other = 1 - seat
            changed += [
                twin.information_state_string(other) != state.information_state_string(other)
            ]
    assert np.mean(changed) > 0.2


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("random", {}),
        ("quick", {"reward": "tricks", "follow": "hand", "trump": "none"}),
        ("nash,reward=tricks", {"reward": "tricks", "follow": "hand"}),
    ],
)
def test_openspiels_best_response_agrees_with_ours(name, rules):
    game, agent = pyspiel.load_game("turnover_bridge", SIX | rules), load_agent(name)
    ours = exploitability(agent, **SIX, **rules)
    table = policy.TabularPolicy(game)
    seen = np.array([state.information_state_tensor() for state in table.states], np.float32)
    table.action_probability_array = agent.probabilities(seen, table.legal_actions_mask).astype(
        float
    )
    assert their_exploitability(game, table) == pytest.approx(ours, abs=1e-6)


def test_the_ismcts_bot_plays_our_agents(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    result = evaluate("examples.openspiel_ismcts:Player,simulations=20", "random", deals=4)
    assert result.margin > 0
