"""Every place that takes an agent. Each function uses one in a game, and checks its cards."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnxruntime
import pytest

import turnover_agents
from crossing.players import Other, plain_loops
from helpers import QUICK_JUDGE, TINY, positions, settings
from turnover_agents import opponent_hands
from turnover_agents.analysis.exam import last_observations, load_exam
from turnover_agents.evaluation import isolation, worker
from turnover_agents.gym_env import TurnoverGymEnv
from turnover_agents.gym_vector import TurnoverVectorEnv
from turnover_agents.sb3 import TurnoverVecEnv
from turnover_cli.table.coach import Coach
from turnover_cli.table.human_game import HumanGame
from turnover_cli.table.opponents import Opponent, movers_view
from turnover_env import Setup, card_name
from turnover_env.cards import card_label
from turnover_env.errors import InputError
from turnover_env.records.record import seeded_record
from turnover_train import Config, train
from turnover_train.algorithms.imitation import Imitation
from turnover_train.experiments import references
from turnover_train.runs.manifest import Inputs

OTHER = "crossing.players:Other"
TRAINING = TINY | {"steps": 1, "games": 4, "horizon": 6, "minibatch": 24}
PLACES = {}
_EXPORTED = {}  # by agent: its model, which serves every game


@dataclass
class Cell:
    """One kind of agent in one game."""

    kind: Any
    player: Any  # a name, an agent or a torch module
    setup: Setup
    run: Any
    monkeypatch: Any
    # For each card that an env was given: the env's number of games, the game's index, the seat,
    # and the observation, the mask and the card.
    plays: list = field(default_factory=list)

    @property
    def game(self):
        return asdict(self.setup)

    @property
    def flags(self):
        return [w for k, v in self.game.items() for w in (f"--{k.replace('_', '-')}", v)]

    def command(self, *words):
        done = self.run(*words)
        if done.exit_code == 2:
            raise InputError(done.stderr)
        assert done.exit_code == 0, done.stderr
        return done.stdout

    def check_cards(self, plays=None, reward="tricks"):
        """Each card that `Other` did not play must be the plain loop's, or that of a member's."""
        own, others = [], Other.plays.copy()
        for *_, seen, mask, card in self.plays if plays is None else plays:
            others[seen.tobytes(), card] -= 1
            if others[seen.tobytes(), card] < 0:
                own.append((seen, mask, card))
        seen, masks, cards = map(np.array, zip(*own, strict=True))
        expected = [loop.act(seen, masks) for loop in plain_loops(self.kind, reward)]
        assert (np.array(expected) == cards).any(axis=0).all()


def place(*entry_points, takes_objects=True):
    """Registers a place, with the public names, commands and config keys that lead to it."""

    def register(function):
        function.entry_points, function.takes_objects = entry_points, takes_objects
        PLACES[function.__name__] = function
        return function

    return register


@place("evaluate", "load_agent")
def evaluation(cell):
    turnover_agents.evaluate(cell.player, Other(), deals=1, **cell.game)
    cell.check_cards()


@place("sequential_test", "mixture")
def member_in_a_sequential_test(cell):
    member = turnover_agents.mixture([cell.player, "random"], [1, 0])
    turnover_agents.sequential_test(Other(), member, deals=1, **cell.game)
    cell.check_cards()


@place("turnover eval", takes_objects=False)
def eval_command(cell):
    cell.command("eval", OTHER, cell.player, "--deals", 1, *cell.flags)
    cell.check_cards()


@place("tournament", "turnover tournament")
def tournament(cell):
    standings = turnover_agents.tournament([cell.player, OTHER], "t", deals=2, **cell.game)
    assert not any(any(entry.faults.values()) for entry in standings.entries)
    cell.check_cards()


class ForkedWorker:
    """A worker that has this process's patches and imports, in place of a new interpreter."""

    def __init__(self, command, **settings):
        (child_in, stdin), (stdout, child_out) = os.pipe(), os.pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                os.setsid()
                os.dup2(child_in, 0)
                os.dup2(child_out, 1)
                worker.main(*command[-4:])
            finally:
                os._exit(1)
        os.close(child_in)
        os.close(child_out)
        self.stdin, self.stdout = os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb")

    def wait(self):
        os.waitpid(self.pid, 0)


@place()
def isolated_tournament(cell):
    cell.monkeypatch.setattr(isolation.subprocess, "Popen", ForkedWorker)
    # Against itself, since `Other` could not note its plays from another process.
    twin = f"{cell.player},seed=1" if isinstance(cell.player, str) else OTHER
    turnover_agents.tournament([cell.player, twin], "t", deals=2, time_limit=100, **cell.game)
    cell.check_cards()


@place("grade", "turnover grade")
def grade(cell):
    """The exam is of the standard game, whatever the cell's."""
    found, exam = turnover_agents.grade(cell.player, positions=6), load_exam(positions=6)
    seen, masks = last_observations(exam.records), np.isfinite(exam.losses).astype(np.int8)
    expected = [exam.losses[range(6), loop.act(seen, masks)] for loop in plain_loops(cell.kind)]
    assert (np.array(expected) == found.losses).any(axis=0).all()


def _round(cell):
    return {"opponent": cell.player, "episode": "round", "reward": "tricks", **cell.game}


@place("TurnoverGymEnv")
def gymnasium_env(cell):
    env = TurnoverGymEnv(**_round(cell))
    seen, is_over = env.reset(seed=0)[0], False
    while not is_over:
        card = Other().act(seen["observation"][None], seen["action_mask"][None])[0]
        seen, _, is_over, _, _ = env.step(card)
    assert env.options.setup == cell.setup
    cell.check_cards()


def _step_many(cell, env, seen):
    for _ in range(12):
        seen = env.step(Other().act(seen["observation"], seen["action_mask"]))[0]
    assert env.options.setup == cell.setup
    cell.check_cards()


@place("TurnoverVectorEnv")
def gymnasium_vector_env(cell):
    env = TurnoverVectorEnv(2, **_round(cell))
    _step_many(cell, env, env.reset(seed=0)[0])


@place("TurnoverVecEnv")
def sb3_env(cell):
    env = TurnoverVecEnv(2, **_round(cell))
    _step_many(cell, env, env.reset())


@place("TextEnv")
def text_env(cell):
    env = turnover_agents.TextEnv(cell.player, **cell.game)
    text = env.reset(seed=0)
    while "legal cards are " in text:
        text = env.play(text.split("legal cards are ")[1][:2])
    cell.check_cards([play for play in cell.plays if play[2] == 1])


def _opponents_plays(cell):
    """In the games of training, the learner has seat 0 in those of even index."""
    return [p for p in cell.plays if p[0] == TRAINING["games"] and p[2] != p[1] % 2]


@place("opponents")
def training_opponent(cell):
    train(Config(**TRAINING, **cell.game, opponents={cell.player: 1}, eval_opponents=[]), "run")
    cell.check_cards(_opponents_plays(cell))


@place("eval_opponents")
def measured_opponent(cell):
    cell.monkeypatch.setattr("turnover_train.monitoring.strength.exact_tags", lambda config: [])
    cell.monkeypatch.setattr(
        "turnover_train.monitoring.strength.network_agent", lambda *_, **k: Other()
    )
    keys = {"eval_opponents": [cell.player], "eval_every": 1, "eval_deals": 1}
    train(Config(**TRAINING | keys, **cell.game), "run")
    cell.check_cards([play for play in cell.plays if play[0] == 1])


@place("teacher")
def teacher(cell):
    shown, act = [], Imitation.act

    def noting(self, turn):
        output = act(self, turn)
        tensors = turn.observations, turn.action_masks.char(), output.logits.exp()
        shown.append([tensor.numpy().copy() for tensor in tensors])
        return output

    cell.monkeypatch.setattr(Imitation, "act", noting)
    keys = {"algorithm": "imitation", "algorithm_options": {"teacher": cell.player}}
    train("smoke", "run", **TRAINING, **cell.game, **keys, eval_opponents=[])
    seen, masks, policy = map(np.concatenate, zip(*shown, strict=True))
    (loop,) = plain_loops(cell.kind)
    assert policy == pytest.approx(loop.probabilities(seen, masks), abs=1e-4)


@place("turnover exploit", takes_objects=False)
def exploit(cell):
    cell.monkeypatch.setattr("turnover_train.monitoring.strength.exact_tags", lambda config: [])
    cell.monkeypatch.setattr("turnover_cli.output.plots.plot_curve", lambda *_: None)
    keys = settings(**TRAINING | {"eval_deals": 1, "report_deals": 1})
    cell.command("exploit", cell.player, "--start-from", "scratch", *keys, *cell.flags)
    cell.check_cards(_opponents_plays(cell))


@place("turnover compare", takes_objects=False)
def reference_in_a_comparison(cell):
    cell.monkeypatch.setattr(references, "DEALS", 1)
    cell.monkeypatch.setattr(references, "check_stored_names", lambda *_, **k: None)
    run = SimpleNamespace(config=Config(**cell.game), root=Path(), inputs=Inputs())
    references.measure_reference(cell.player, [f"margin/{OTHER}"], [run])
    cell.check_cards()


@place("exploitability", "best_response", "turnover exploitability")
def exact_answers(cell):
    """Other games than the standard one are cut down to four cards, under the same rules."""
    game = cell.game
    if cell.setup.stated():
        game |= {"suits": 2, "ranks": 2, "piles": 0, "hand_cards": 2}
    found = turnover_agents.exploitability(cell.player, reward="tricks", **game)
    loops = plain_loops(cell.kind)
    plain = turnover_agents.mixture(loops, [1] * len(loops))
    assert found == pytest.approx(turnover_agents.exploitability(plain, reward="tricks", **game))


@place("turnover data", takes_objects=False)
def data(cell):
    cell.command("data", OTHER, cell.player, "--games", 1, "--out", "d.h5", *cell.flags)
    cell.check_cards()


@place("turnover data", takes_objects=False)
def prompts(cell):
    judge = "--judge", "search,budget=2"
    games = 6 if cell.game["ranks"] < 13 else 2  # a small game seldom has a choice that matters
    cell.command(
        "data",
        OTHER,
        cell.player,
        "--prompts",
        *judge,
        "--games",
        games,
        "--out",
        "p.jsonl",
        *cell.flags,
    )
    cell.check_cards()


@place("opponent_hands")
def inference(cell):
    seen = positions(1, 3, **cell.game)[0][-1:]
    found = opponent_hands(seen, cell.player, limit=3, seed=0)
    assert np.array_equal(found.masks, opponent_hands(seen, limit=3, seed=0).masks)
    assert np.isclose(found.chances.sum(), 1)


@place("turnover export", takes_objects=False)
def export(cell):
    if cell.player not in _EXPORTED:
        cell.command("export", cell.player, "--out", "model.onnx")
        _EXPORTED[cell.player] = Path("model.onnx").read_bytes()
    seen, masks = positions(2, 4, **cell.game)
    logits, _ = onnxruntime.InferenceSession(_EXPORTED[cell.player]).run(
        None, {"observations": seen}
    )
    odds = np.exp(logits - logits.max(axis=1, keepdims=True)) * masks
    (loop,) = plain_loops(cell.kind)
    expected = loop.probabilities(seen, masks)
    assert odds / odds.sum(axis=1, keepdims=True) == pytest.approx(expected, abs=1e-3)


@place("analyze", "match_equity", "turnover analyze")
def judge(cell):
    seen, masks = positions(1, 1, **cell.game)
    found = turnover_agents.analyze(seen, cell.player)
    (loop,) = plain_loops(cell.kind)
    expected = turnover_agents.analyze(seen, loop.agent)
    assert np.array_equal(found.legal, masks != 0) and np.isfinite(found.margin[masks != 0]).all()
    np.testing.assert_array_equal(found.margin, expected.margin)
    if hasattr(loop.agent, "probabilities"):
        assert found.policy == pytest.approx(loop.probabilities(seen, masks), abs=1e-5)


@place("turnover play", "turnover replay", takes_objects=False)
def table(cell):
    start = seeded_record(0, [()], cell.setup, episode="round")
    game = HumanGame(start, 0, opponent := Opponent(cell.player, 0), Path("game.txt"))
    legal = np.flatnonzero(movers_view(game.record)[1])
    hint = Coach(QUICK_JUDGE).hint(game.record, opponent.name, opponent.likeliest(game.record))
    assert hint["options"][0]["card"] in map(card_name, legal)
    assert any(card_label(card) in hint["notes"][-1] for card in legal)
    while not game.record.is_over:
        game.play(int(movers_view(game.record)[1].argmax()))
    plays = [
        (*(row[0] for row in movers_view(game.record.cut(0, count))), card)
        for count, card in enumerate(game.record.rounds[0].cards)
        if game.record.positions[0][count].mover == 1
    ]
    cell.check_cards(plays, reward="win")
