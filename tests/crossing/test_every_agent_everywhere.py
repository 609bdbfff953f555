"""Takes every kind of agent through every place that accepts one, in three games.

A new kind in `kinds.KINDS` joins by itself. A new entry point needs a function in `places.py`, or a
mention by the one that it leads to.
"""

import copy
import inspect
import pickle
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import typer

import turnover_agents
from crossing import players
from crossing.places import PLACES, Cell
from helpers import ROOT, SIX, positions
from turnover_agents import load_agent
from turnover_agents.core import kinds
from turnover_agents.core.agent_spec import parse
from turnover_agents.core.protocol import ShippedAgent
from turnover_agents.gym_env import TurnoverGymEnv
from turnover_agents.gym_vector import TurnoverVectorEnv
from turnover_cli.app import app
from turnover_env import BatchEnv, Setup
from turnover_env.aec import TurnoverEnv

pytestmark = pytest.mark.filterwarnings("ignore:.* was trained on", "ignore:.*use of fork")
GAMES = {
    "standard": Setup(),
    "rules": Setup(follow="hand", trump="none"),
    "small": Setup(**SIX),
}
NAMES_ONLY = "tournament", "isolated_tournament", "teacher"
OBJECTS = kinds.MODULE, kinds.OBJECT
NETWORKS = kinds.POLICY, kinds.VALUE, kinds.MODULE


def refusal(kind, place, game):
    """The first two columns of the manual's row that refuses this cell, and the error's words."""
    is_large = game != "small" or place == "grade"
    if kind in OBJECTS and place in NAMES_ONLY:
        return "An object or a torch module", "A tournament, or a teacher", "save_agent"
    if place == "export" and kind != kinds.POLICY:
        return "Any but a policy network", "`export`", "cannot be exported.*imitation"
    if place == "judge" and kind not in (kinds.SEARCH, *NETWORKS):
        return "Any but `search` or one network", "The judge", "name `search` or a trained"
    if place == "exact_answers":
        row = "Any", "Exact answers, beyond about 10 cards", "exact answers are for up to.*try"
        return row if game == "standard" else None
    if kind == kinds.NASH and is_large:
        return "`nash`", "A game beyond about 10 cards", "exact answers are for up to.*try"
    if kind == kinds.MIXTURE and place in ("teacher", "inference"):
        where = "A teacher, or `opponent_hands`; or exact answers, unless it is a mixture"
        return "One with a memory", where, "Use an"
    return None


CELLS = [
    (kind, place, game)
    for kind in kinds.KINDS
    for place, function in PLACES.items()
    for game in GAMES
    if function.takes_objects or kind not in OBJECTS
]


@pytest.fixture(autouse=True)
def repeatable_agents(monkeypatch):
    monkeypatch.setattr("openai.OpenAI", players.FakeOpenAI)
    monkeypatch.setattr("openai.DefaultHttpxClient", dict)
    monkeypatch.setattr(players.Other, "plays", Counter())
    for kind in kinds.KINDS:
        if kind.factory:
            players._shipped_factory(kind)  # so that its class exists
    waiting = [ShippedAgent]
    while waiting:
        waiting += (cls := waiting.pop()).__subclasses__()
        act = vars(cls).get("act")
        if act and hasattr(cls, "seed") and "games" not in inspect.signature(act).parameters:
            monkeypatch.setattr(cls, "act", players.seeded_by_observation(act))


def note_plays(monkeypatch, plays):
    """Adds each card that an env is given to `plays`."""
    batch_step, single_step = BatchEnv.step, TurnoverEnv.step

    def step_batch(env, actions, where=None):
        now = env.current()
        for game in np.flatnonzero(
            now.action_mask.any(axis=1) & (True if where is None else where)
        ):
            seen, mask = now.observation[game].copy(), now.action_mask[game].copy()
            plays.append((env.num_games, game, now.player[game], seen, mask, int(actions[game])))
        return batch_step(env, actions, where=where)

    def step_single(env, action):
        seen, seat = env.observe(env.agent_selection), int(env.agent_selection[-1])
        plays.append((1, 0, seat, seen["observation"], seen["action_mask"], int(action)))
        return single_step(env, action)

    monkeypatch.setattr(BatchEnv, "step", step_batch)
    monkeypatch.setattr(TurnoverEnv, "step", step_single)


@pytest.mark.parametrize(
    ("kind", "place", "game"), CELLS, ids=lambda value: getattr(value, "name", value)
)
def test_a_cell_plays_as_a_plain_loop_or_is_refused(kind, place, game, run, monkeypatch):
    player = players.example(kind)
    assert parse(player).kind == kind
    cell = Cell(kind, player, GAMES[game], run, monkeypatch)
    note_plays(monkeypatch, cell.plays)
    if row := refusal(kind, place, game):
        with pytest.raises(ValueError, match=row[2]):
            PLACES[place](cell)
        assert not cell.plays or place in ("judge", "inference")  # which deal positions first
        assert {path.name for path in Path().iterdir()} <= {"calls.jsonl"}
    else:
        PLACES[place](cell)


@pytest.mark.parametrize("kind", kinds.KINDS, ids=lambda kind: kind.name)
def test_an_object_is_unchanged_by_every_place(kind, run, monkeypatch):
    """One loaded object goes through them all, in two games, and then plays a third as before."""
    agent = players.example(kind)
    agent = load_agent(agent) if isinstance(agent, str) else agent
    probe = positions(2, 3, **SIX) if kind == kinds.NASH else positions(2, 3)

    def answers():
        if kind == kinds.MODULE:
            return [tensor.tolist() for tensor in agent.state_dict().values()]
        asked = [seat.agent for seat in getattr(agent, "members", [])] or [agent]
        return [each.act(*probe).tolist() for each in asked]

    before = answers()
    for game in "rules", "small":
        for place, function in PLACES.items():
            takes_names_only = place in NAMES_ONLY or not function.takes_objects
            if takes_names_only or refusal(kind, place, game):
                continue
            with monkeypatch.context() as patches:
                (folder := Path(f"{game}-{place}")).mkdir()
                patches.chdir(folder)
                players.Other.plays.clear()
                cell = Cell(kind, agent, GAMES[game], run, patches)
                note_plays(patches, cell.plays)
                function(cell)
            assert answers() == before, place


@pytest.mark.parametrize("kind", kinds.KINDS, ids=lambda kind: kind.name)
def test_an_agent_survives_pickle_and_deepcopy(kind, run):
    member = turnover_agents.mixture([players.example(kind)], [1], seed=0)
    results = []
    for each in copy.deepcopy(member), pickle.loads(pickle.dumps(member)), member:
        results.append(turnover_agents.evaluate(each, "greedy", deals=3, **SIX).games.tolist())
    assert results[0] == results[1] == results[2]


def test_the_manual_lists_exactly_the_refusals():
    page = (ROOT / "docs/players.md").read_text("utf-8")
    section = page.split("## What is refused")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (.+?) \| (.+?) \| .+ \|$", section, re.MULTILINE)[1:]
    assert set(rows) == {row[:2] for cell in CELLS if (row := refusal(*cell))}


def test_every_entry_point_has_a_place():
    public = [getattr(turnover_agents, name) for name in turnover_agents.__all__]
    found = {
        each.__name__
        for each in [*public, TurnoverGymEnv, TurnoverVectorEnv]
        if (inspect.isfunction(each) or "Env" in getattr(each, "__name__", ""))
        and {"agent", "agents", "opponent", "name", "policy"}
        & inspect.signature(each).parameters.keys()
    }
    for name, command in typer.main.get_command(app).commands.items():
        if any("AGENT" in str(each.metavar) or each.name == "agent" for each in command.params):
            found.add(f"turnover {name}")
    assert len(found) > 20
    assert found <= {name for function in PLACES.values() for name in function.entry_points}
