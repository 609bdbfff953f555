"""Writes the files that a release must go on opening: python make_fixtures.py NEW_FOLDER

Run it with the release's own code on the path, and then move the folder here. Runs and tournaments
store absolute paths, so choose a folder such as /project. The folder `1` comes from commit 849bde4,
`2` from fb70ca5 and `3` from 37f9916. None is ever written again.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from turnover_agents import SuitNetwork, TextAgent, evaluate, load_agent, save_agent
from turnover_env import BatchEnv, GameOptions, format_record, load_record
from turnover_train import Config, sweep, train

RULES = {
    "standard": {},
    "hand": {"follow": "hand"},
    "none": {"trump": "none"},
    "both": {"follow": "hand", "trump": "none"},
}
SMALL = {
    "steps": 1400, "width": 4, "context": 4, "blocks": 1, "games": 8, "horizon": 16,
    "minibatch": 64, "eval_every": 600, "eval_deals": 4, "eval_opponents": ["greedy"],
    "report_deals": 0, "checkpoint_every": 10_000, "keep_checkpoints": 1, "threads": 1,
    "device": "cpu", "learning_rate": 0.003, "precision": "float32",
}  # fmt: skip
RUNS = {
    "pool-run": {
        **SMALL, "episode": "match", "target": 20, "kl": 0.1, "outcome_weight": 1,
        "opponents": {"0.5*quick+0.5*greedy": 0.125, "untrained.safetensors": 0.125},
        "pool_share": 0.5, "pool_size": 2, "pool_every": 300,
    },
    "suits-run": {**SMALL, **RULES["both"], "opponents": {"expert": 0.25}},
    "module-run": {
        **SMALL, **RULES["both"], "module": "release_3:Net", "module_options": {"width": 2},
        "pool_share": 0.25, "pool_size": 2, "pool_every": 300,
    },
    "encoder-run": {**SMALL, **RULES["none"], "module": "release_3:Encoded"},
    "own-run": {**SMALL, **RULES["hand"], "algorithm": "release_3:Stateful"},
    "nfsp-run": {
        **SMALL, **RULES["none"], "algorithm": "nfsp",
        "algorithm_options": {"reservoir": 32, "replay": 400},
    },
    "imitation-run": {
        **SMALL, **RULES["both"], "algorithm": "imitation",
        "algorithm_options": {"data": "data.h5"},
    },
    "td-run": {**SMALL, "algorithm": "td", "outcome_weight": 0.01},
}  # fmt: skip
CODE = '''"""A user's code, as it was written for release 3."""

import numpy as np
import torch
from torch import nn

from turnover_agents import FeatureEncoder
from turnover_env import OBSERVATION_SIZE
from turnover_train import PPO


class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(OBSERVATION_SIZE, width), nn.BatchNorm1d(width))
        self.policy, self.value = nn.Linear(width, 52), nn.Linear(width, 1)

    def forward(self, observations):
        hidden = self.body(observations).tanh()
        return self.policy(hidden), self.value(hidden)


class Encoded(nn.Module):
    """Reads both the built-in features and the observation itself."""

    def __init__(self):
        super().__init__()
        self.encoder = FeatureEncoder()
        self.suits = nn.Linear(FeatureEncoder.suit_size, 1)
        self.cards = nn.Linear(FeatureEncoder.card_size, 1)
        self.plain = nn.Linear(OBSERVATION_SIZE, 2)

    def forward(self, observations):
        _, suits, cards = self.encoder(observations)
        scale, value = self.plain(observations).unbind(1)
        logits = self.cards(cards)[..., 0] + self.suits(suits)[..., 0].repeat_interleave(13, 1)
        return logits * (1 + 4 * scale[:, None]), value


class Stateful(PPO):
    """Has state of every kind that a checkpoint holds, and all of it changes the training."""

    def setup(self):
        self.count, self.mean, self.totals = 0, torch.zeros(()), np.zeros(2)
        self.nested = {"pair": (torch.ones(2), [0.5, 1])}
        self.probe = nn.Linear(52, 1)
        self.probe_optimizer = self.new_optimizer(self.probe)

    def advantages(self, rollout):
        self.count += 1
        self.mean = 0.5 * (self.mean + rollout.rewards.mean())
        self.totals += self.rng.random(2)
        self.nested["pair"][0].mul_(0.9)
        self.nested["pair"][1][0] += 0.1
        self.fit(rollout.batch(rewards=rollout.rewards), self.probe_loss, self.probe_optimizer)
        weight = self.mean + self.totals.sum() / self.count + self.nested["pair"][0].sum()
        bonus = self.probe(rollout.action_masks[:-1].float()).detach()[..., 0]
        return super().advantages(rollout) + bonus * weight * self.nested["pair"][1][0]

    def probe_loss(self, batch):
        return (self.probe(batch["action_masks"].float())[:, 0] - batch["rewards"]).square().mean()


class Lowest:
    def __init__(self, seed):
        pass

    def act(self, observations, action_masks):
        return action_masks.argmax(axis=1)
'''
POSITION = """Turnover Bridge position 2
Hand: AS 4H
Row: KH* 9C* TD 6S
Opponent row: QH* 2S* JC 8D
Opponent hand: 1
Led: 8H
Tricks: 9 9
Unseen: 3C 4D 5S QS 7H
Opponent voids: diamonds
Scores: 85 70
Dealer: me
"""
EXPLOITER = "width=4 context=4 blocks=1 games=8 horizon=16 minibatch=64 eval_deals=4 threads=1"
JUDGE = "--agent search,network=quick-2,budget=4,depth=1"
ENTRANTS = "greedy quick untrained.safetensors release_3:Lowest 0.5*expert+0.5*quick"
SEARCHERS = "expectimax,budget=2 0.5*search,budget=2+0.5*expectimax,budget=2"
OTHER_RULES = "--follow hand --trump none"
COMMANDS = {
    "eval": "eval quick-2,deterministic=true greedy --deals 10 --stake 2 --json",
    "eval-rules": f"eval expert greedy ismcts,budget=20 suits-run --deals 6 {OTHER_RULES} --json",
    "eval-value": "eval expectimax-1 search,budget=4,depth=1 --deals 2 --json",
    "grade": "grade quick-2 --positions 30 --json",
    "exploitability": "exploitability expert --follow hand --json",
    "tournament": f"tournament {ENTRANTS} --deals 4 --trump none --out tournament --json",
    "exploit": "exploit greedy --start-from scratch --steps 300 --deals 20 --out exploit --json "
    + " ".join(f"--set {setting}" for setting in f"{EXPLOITER} device=cpu".split()),
    "compare": "compare sweep --out compare --json",
    "analyze-position": f"analyze position.txt {JUDGE} --json",
    "analyze-record": f"analyze short-record.txt {JUDGE} --json",
    "nash": "tournament nash greedy --deals 40 --suits 2 --ranks 3 --piles 1 --hand-cards 1 "
    "--out nash-tournament --json",
    "searchers": f"tournament {SEARCHERS} --deals 2 --suits 2 --ranks 4 --piles 1 --hand-cards 2 "
    "--out search-tournament --json",
    "export": "export encoder-run,module=release_3:Encoded --out model.onnx",
    "data": f"data expert greedy --games 3 --seed 5 {OTHER_RULES} --out data.h5",
}


def turnover(words, typed=""):
    command = [sys.executable, "-m", "turnover_cli", *words.split()]
    return subprocess.run(command, check=True, capture_output=True, text=True, input=typed).stdout


def write_json(path, value):
    Path(path).write_text(json.dumps(value, indent=1) + "\n")


def write_snapshot():
    """Games in progress, then the cards played next and all that each step returned."""
    env = BatchEnv(4, target=20, reward="tricks", **RULES["both"])
    step = env.reset(seed=1, options={"scores": [3, 5]})
    for _ in range(21):
        step = env.step(step.action_mask.argmax(axis=1))
    np.savez_compressed("snapshot.npz", **env.snapshot())
    steps = []
    for _ in range(130):
        step = env.step(cards := step.action_mask.argmax(axis=1))
        steps.append({"cards": cards, "state": env.state(), **vars(step)})
    arrays = {name: np.array([step[name] for step in steps]) for name in steps[0]}
    np.savez_compressed("snapshot-steps.npz", **arrays)


def positions(rules):
    """Observations and masks from every stage of some rounds."""
    env = BatchEnv(2, episode="round", **rules)
    steps = [env.reset(seed=1)]
    for _ in range(60):
        steps.append(env.step(steps[-1].action_mask.argmax(axis=1)))
    return [
        np.concatenate([vars(s)[key] for s in steps[::3]]) for key in ("observation", "action_mask")
    ]


def write_answers(answers, label, name, rules, **options):
    """Asks an agent in the game `rules`. The keys are `LABEL/RULES/QUESTION`."""
    agent, (seen, masks) = load_agent(name, seed=0, **options), positions(RULES[rules])
    agent.start_games(np.arange(len(seen)), GameOptions(**RULES[rules]))
    answers[f"{rules}/observations"], answers[f"{rules}/masks"] = seen, masks
    for question in "probabilities", "action_values":
        if hasattr(agent, question):
            answers[f"{label}/{rules}/{question}"] = getattr(agent, question)(seen, masks)
    for question in "expected_margin", "outcome_probabilities":
        with suppress(AttributeError, ValueError):
            answers[f"{label}/{rules}/{question}"] = getattr(agent, question)(seen)


def write_call_log():
    """A model that plays the first of its legal cards."""
    model = TextAgent(lambda prompt: prompt.split("legal cards are ")[1][:2], log="calls.jsonl")
    game = {"suits": 4, "ranks": 2, "piles": 1, "hand_cards": 2, **RULES["both"]}
    return {"game": game, "json": evaluate(model, "greedy", deals=2, **game).to_dict()}


def write_records():
    """A table game against `champion`, and a match with every heading."""
    turnover("play champion --terminal --seed 1 --out table-game.txt", "quit\n")
    turnover("eval expert greedy --deals 1 --target 40 --scores 9 4 --stake 2.5 --save-games saved")
    turnover(f"play expert --terminal --seed 1 {OTHER_RULES} --out rules-game.txt", "quit\n")
    played = load_record(min(Path("saved").iterdir()))
    Path("short-record.txt").write_text(format_record(played.cut(0, 8)))
    takeovers = played.cut(0, 9).taken_over(("you", "greedy")).takeovers
    record = replace(played, players=("you", "greedy"), takeovers=takeovers, seed=7, notes=("♠",))
    Path("record.txt").write_text(format_record(record), "utf-8")
    write_json("record.json", [[each.deck, each.cards] for each in record.rounds])


def stop_midway(progress):
    if progress.step > 700:
        signal.raise_signal(signal.SIGINT)


def main(folder):
    Path(folder).mkdir()
    os.chdir(folder)
    Path("release_3.py").write_text(CODE)
    Path("position.txt").write_text(POSITION)
    write_records()
    turnover(COMMANDS["data"])
    Path("rules-position.txt").write_text(POSITION + "Follow: hand\nTrump: none\n")
    write_snapshot()
    answers = {}
    write_answers(answers, "expectimax", "expectimax", "standard")
    torch.manual_seed(0)
    save_agent(SuitNetwork(width=4, context=4, blocks=1), "untrained.safetensors")
    for name, settings in RUNS.items():
        config = Config(**settings)
        module = {"module": config.module} if config.module else {}
        own = next(key for key, rules in RULES.items() if rules == config.setup.stated())
        with suppress(KeyboardInterrupt):
            train(config, name, callback=stop_midway)
        train(None, shutil.copytree(name, "finished"), resume=True)
        for rules in [own] if name == "td-run" else RULES:
            write_answers(answers, name, name, rules, **module)
        write_answers(answers, f"{name}-finished", "finished", own, **module)
        shutil.copy("finished/metrics.jsonl", f"{name}-finished.jsonl")
        shutil.rmtree("finished")
    save_agent(load_agent("module-run", module="release_3:Net"), "copy.safetensors")
    for rules in RULES:
        for name in "champion", "expert", "greedy":
            write_answers(answers, name, name, rules)
    np.savez_compressed("answers.npz", **answers)
    swept = Config(**SMALL | {"steps": 256, "eval_opponents": ["quick"], **RULES["hand"]})
    sweep({"small": swept}, "sweep", seeds=2, progress=False)

    outputs = {"calls": write_call_log()}
    for name, words in COMMANDS.items():
        text = "" if name == "data" else turnover(words)
        outputs[name] = {"words": words, "json": json.loads(text) if "--json" in words else None}
    write_json("outputs.json", outputs)
    for scratch in ("saved", "compare", "exploit", "__pycache__"):
        shutil.rmtree(scratch, ignore_errors=True)
    for file in [*Path().rglob(".lock"), *Path().rglob("log.txt")]:  # a log has paths of the code
        file.unlink()


if __name__ == "__main__":
    main(sys.argv[1])
