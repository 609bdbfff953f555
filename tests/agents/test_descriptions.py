"""An agent is the same as a name, a loaded object, a torch module and a member of a mixture."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from helpers import SIX, TINY, needs_any_file_name, positions, settings
from turnover_agents import analyze, evaluate, exploitability, load_agent, mixture, sequential_test
from turnover_agents.core.agent_record import describe_agent
from turnover_agents.core.agent_spec import parse
from turnover_agents.gym_env import TurnoverGymEnv
from turnover_agents.gym_vector import TurnoverVectorEnv
from turnover_train import load_config, train
from turnover_train.config.files import parse_overrides

FORMS = {
    "name": lambda: "quick",
    "object": lambda: load_agent("quick"),
    "module": lambda: load_agent("quick").network,
    "member": lambda: "1*greedy+1e-9*quick",
    "member object": lambda: mixture(["greedy", load_agent("quick").network], [1, 1e-9]),
    "prior": lambda: "expectimax,budget=1,prior=quick",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_network_warns_in_a_game_that_it_was_not_trained_for(form):
    uses = [
        lambda agent, game: evaluate("greedy", agent, deals=1, **game),
        lambda agent, game: TurnoverGymEnv(opponent=agent, **game),
        lambda agent, game: TurnoverVectorEnv(2, opponent=agent, **game),
    ]
    if form in ("name", "object", "module"):
        uses.append(lambda agent, game: analyze(positions(1, 0, **game)[0], agent))
    for use in uses:
        with pytest.warns(UserWarning, match="quick-2 was trained on 52 cards, and here plays 6"):
            use(FORMS[form](), SIX)
    with warnings.catch_warnings(action="error"):
        for use in uses[:3]:
            use(FORMS[form](), {})


def test_a_teacher_and_an_opponent_at_the_table_warn(run):
    words = (
        "train",
        "imitation",
        *settings(steps=1, **SIX),
        "--set",
        "algorithm_options.teacher=quick",
    )
    assert "quick-2 was trained on 52 cards" in run(*words).stderr
    assert "quick-2 was trained on 52" in run("play", "quick", "--terminal", "--piles", 7).stderr


def test_the_network_for_every_game_warns_in_none():
    with warnings.catch_warnings(action="error"):
        evaluate("expectimax,budget=1", "search,budget=1", deals=1, trump="none", **SIX)


@pytest.mark.parametrize("form", FORMS)
def test_a_result_says_which_networks_played(form):
    expected = "expectimax-2+quick-2" if form == "prior" else "quick-2"
    assert evaluate(FORMS[form](), "greedy", deals=1).agent_network == expected


def test_a_result_names_a_mixtures_networks_and_no_weights_that_have_changed(tiny_run):
    result = evaluate("0.5*quick+0.5*champion", load_agent(tiny_run), deals=1)
    assert (result.agent_network, result.opponent_network) == ("quick-2+champion-2", str(tiny_run))
    agent = load_agent("quick")
    with torch.no_grad():
        next(agent.network.parameters()).add_(1)
    result = evaluate(agent, agent.network, deals=1)
    assert (result.agent_network, result.opponent_network) == (None, None)


@pytest.mark.parametrize(
    ("name", "lasting"),
    [
        ("quick,deterministic=true", "quick-2,deterministic=true"),
        ("search,network=quick,budget=4", "search,budget=4,network=quick-2"),
        ("search,network=quick-1,budget=4", "search,network=quick-1,budget=4"),
        ("expectimax,prior=champion", "expectimax-2,prior=champion-2"),
        (".5*search + 1e-1*greedy", ".5*search,network=champion-2+1e-1*greedy"),
    ],
)
def test_a_lasting_name_has_every_number(name, lasting):
    assert describe_agent(name).lasting_name == describe_agent(lasting).lasting_name == lasting


@pytest.mark.parametrize("activation", [nn.ReLU(), torch.relu, "method"])
def test_a_module_with_an_activation_named_act_is_a_module(activation):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(560, 53)

        def forward(self, observations):
            return self.act(self.layer(observations)).split([52, 1], dim=1)

    if activation == "method":
        Net.act = lambda self, x: x.relu()
    net = Net()
    if activation != "method":
        net.act = activation
    assert evaluate(net, "random", deals=2).deals == 2
    TurnoverVectorEnv(2, opponent=mixture([net], [1])).reset(seed=0)


@pytest.mark.parametrize(
    "folder",
    [
        "2026-01-31",
        "1e-3",
        "1.10",
        "true",
        "lr=1,gamma=2",
        "a,b",
        *(pytest.param(name, marks=needs_any_file_name) for name in ("2*big", "a+0.5*b", "x:y")),
        "Quick",
    ],
)
def test_any_path_works_wherever_an_agent_is_named(folder, tiny_run, run):
    shutil.copytree(tiny_run, folder)
    names = [
        folder,
        f"{folder},deterministic=true",
        f"search,network={folder},budget=1",
        f"expectimax,prior={folder},budget=1",
        f"0.5*{folder}+0.5*search,network={folder}",
    ]
    for name in names:
        assert folder in parse(name).networks(load_config("smoke").setup)
    load_agent(names[3]), load_agent(f"1*{names[1]}+1*greedy")
    words = [
        f"opponents.{folder}=0.5",
        f"eval_opponents={folder},greedy,{names[2]}",
        f"start_from={folder}",
        f"algorithm_options.teacher={folder}",
    ]
    config = load_config("imitation", **TINY | {"steps": 1} | parse_overrides(words))
    assert config.eval_opponents == [folder, "greedy", names[2]]
    train(config, "out", eval_opponents=[folder])
    assert list(json.loads(Path("out/run.json").read_text())["agents"]) == [folder]


def test_a_path_object_is_never_a_shipped_name(tiny_run, run):
    shutil.copytree(tiny_run, "quick")
    weights = describe_agent(Path("quick")).weights
    assert weights == describe_agent(tiny_run).weights != describe_agent("quick").weights
    assert load_config("smoke", start_from=Path("quick")).start_from == "./quick"


def test_a_prior_adds_its_log_probabilities():
    seen, masks = positions(2, 3)
    alone, guided = (
        load_agent("expectimax,budget=4", seed=0, **options).action_values(seen, masks)
        for options in ({}, {"prior": load_agent("quick")})
    )
    with np.errstate(divide="ignore"):
        expected = alone + 0.04 * np.log(load_agent("quick").probabilities(seen, masks))
    np.testing.assert_allclose(guided, expected, atol=2e-4)
    with pytest.raises(ValueError, match="a policy network is needed"):
        load_agent("expectimax,prior=expectimax")
    with pytest.raises(ValueError, match="leave out the prior"):
        analyze(seen, "expectimax,prior=quick")


@pytest.mark.parametrize(
    ("terms", "reward"),
    [({}, "tricks"), ({"episode": "match", "target": 9}, "tricks"), ({"stake": 2}, "win")],
)
def test_nash_plays_for_the_figure_that_is_reported(terms, reward):
    def play(agent):
        return evaluate(agent, "random", deals=60, **terms, **SIX)

    chosen = play("nash")
    assert np.array_equal(chosen.games, play(f"nash,reward={reward}").games)
    for result in chosen, play(load_agent("nash")), play("1*nash+1*greedy"):
        assert (result.agent_nash_reward, result.opponent_nash_reward) == (reward, None)


def test_the_equilibrium_that_an_evaluation_seats_gives_up_no_tricks(run):
    assert exploitability("nash", reward="tricks", **SIX) < 1e-3
    assert exploitability("nash,reward=win", reward="tricks", **SIX) > 1e-2
    verdict = sequential_test("nash", "random", share=0.6, deals=2, **SIX)
    assert verdict.result.agent_nash_reward == "win"
    done = run("eval", "nash", "greedy", "--deals", 2, "--suits", 2, "--ranks", 3, "--piles", 1)
    assert done.stdout.endswith("nash has reward=tricks\n")
