"""Writes the files that a release must go on opening: python make_fixtures.py NEW_FOLDER

Run it with the release's own code on the path, and then move the folder here. Runs and tournaments
store absolute paths, so choose a folder such as /project. The folder `1` comes from commit 849bde4
and `2` from fb70ca5. Neither is ever written again.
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

from turnover_agents import SuitNetwork, load_agent, save_agent
from turnover_env import BatchEnv, format_record, load_record
from turnover_train import Config, sweep, train

SMALL = {
    "steps": 1400, "width": 4, "context": 4, "blocks": 1, "games": 8, "horizon": 16,
    "minibatch": 64, "eval_every": 600, "eval_deals": 4, "eval_opponents": ["greedy"],
    "report_deals": 0, "checkpoint_every": 10_000, "keep_checkpoints": 1, "threads": 1,
    "device": "cpu", "learning_rate": 0.003, "precision": "float32",
}  # fmt: skip
RUNS = {
    "pool-run": {
        **SMALL, "episode": "match", "target": 20, "kl": 0.1, "outcome_weight": 1,
        "opponents": {"quick": 0.125, "untrained.safetensors": 0.125}, "pool_share": 0.5,
        "pool_size": 2, "pool_every": 300,
    },
    "module-run": {**SMALL, "module": "release_2:Net", "module_options": {"width": 2}},
    "own-run": {**SMALL, "algorithm": "release_2:Stateful"},
    "policy-run": {**SMALL, "algorithm": "release_2:PolicyOnly"},
    "dmc-run": {**SMALL, "algorithm": "dmc"},
    "nfsp-run": {**SMALL, "algorithm": "nfsp", "algorithm_options": {"reservoir": 32}},
    "imitation-run": {**SMALL, "algorithm": "imitation", "algorithm_options": {"data": "data.h5"}},
}  # fmt: skip
CODE = '''"""A user's code, as it was written for release 2."""

import numpy as np
import torch
from torch import nn

from turnover_env import OBSERVATION_SIZE
from turnover_train import PPO, Algorithm, log_policy


class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(OBSERVATION_SIZE, width), nn.BatchNorm1d(width))
        self.policy, self.value = nn.Linear(width, 52), nn.Linear(width, 1)

    def forward(self, observations):
        hidden = self.body(observations).tanh()
        return self.policy(hidden), self.value(hidden)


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


class PolicyOnly(Algorithm):
    def targets(self, rollout):
        return rollout.batch(rewards=rollout.rewards)

    def loss(self, batch):
        logits = self.predict(batch["features"], batch["action_masks"]).logits
        played = log_policy(logits, batch["action_masks"]).gather(1, batch["actions"][:, None])
        return -(played[:, 0] * batch["rewards"]).mean()


class Lowest:
    def __init__(self, seed):
        pass

    def act(self, observations, action_masks):
        return action_masks.argmax(axis=1)
'''
POSITION = """Turnover Bridge position 1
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
ENTRANTS = "greedy quick untrained.safetensors release_2:Lowest ismcts,budget=30"
COMMANDS = {
    "eval": "eval quick-2,deterministic=true greedy --deals 10 --stake 2 --json",
    "tournament": f"tournament {ENTRANTS} --deals 4 --stake 2 --out tournament --json",
    "exploit": "exploit greedy --start-from scratch --steps 300 --deals 20 --out exploit --json "
    + " ".join(f"--set {setting}" for setting in f"{EXPLOITER} device=cpu".split()),
    "compare": "compare sweep --out compare --json",
    "analyze-position": f"analyze position.txt {JUDGE} --json",
    "analyze-record": f"analyze short-record.txt {JUDGE} --json",
    "export": "export pool-run --out model.onnx",
    "data": "data expert greedy --games 3 --seed 5 --episode round --reward tricks --out data.h5",
}


def turnover(words, typed=""):
    command = [sys.executable, "-m", "turnover_cli", *words.split()]
    return subprocess.run(command, check=True, capture_output=True, text=True, input=typed).stdout


def write_json(path, value):
    Path(path).write_text(json.dumps(value, indent=1) + "\n")


def write_snapshot():
    """Games in progress, then the cards played next and all that each step returned."""
    env = BatchEnv(4, target=20, reward="tricks")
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
    return arrays["observation"][::8].reshape(-1, 560), arrays["action_mask"][::8].reshape(-1, 52)


def write_records():
    """A table game against `champion`, and a match with every heading of version 2."""
    turnover("play champion --terminal --seed 1 --out table-game.txt", "quit\n")
    turnover("eval expert greedy --deals 1 --target 40 --scores 9 4 --stake 2.5 --save-games saved")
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
    Path("release_2.py").write_text(CODE)
    Path("position.txt").write_text(POSITION)
    write_records()
    turnover(COMMANDS["data"])
    seen, masks = write_snapshot()
    answers = {"observations": seen, "masks": masks}

    def ask(label, name, **options):
        agent = load_agent(name, **options)
        answers[f"{label}/policy"] = agent.probabilities(seen, masks)
        answers[f"{label}/margin"] = agent.expected_margin(seen)
        with suppress(ValueError):
            answers[f"{label}/outcome"] = agent.outcome_probabilities(seen)

    ask("champion", "champion")
    torch.manual_seed(0)
    save_agent(SuitNetwork(width=4, context=4, blocks=1), "untrained.safetensors")
    ask("untrained", "untrained.safetensors")
    for name, settings in RUNS.items():
        config = Config(**settings)
        with suppress(KeyboardInterrupt):
            train(config, name, callback=stop_midway)
        train(None, shutil.copytree(name, "finished"), resume=True)
        ask(name, name, module=config.module)
        ask(f"{name}/finished", "finished", module=config.module)
        shutil.copy("finished/metrics.jsonl", f"{name}-finished.jsonl")
        shutil.rmtree("finished")
    save_agent(load_agent("pool-run"), "copy.safetensors")
    np.savez_compressed("answers.npz", **answers)
    swept = Config(**SMALL | {"steps": 256, "eval_opponents": ["quick"]})
    sweep({"small": swept}, "sweep", seeds=2, progress=False)

    outputs = {}
    for name, words in COMMANDS.items():
        text = "" if name == "data" else turnover(words)
        outputs[name] = {"words": words, "json": json.loads(text) if "--json" in words else None}
    write_json("outputs.json", outputs)
    for scratch in ("saved", "compare", "exploit", "__pycache__"):
        shutil.rmtree(scratch, ignore_errors=True)
    for lock in Path().rglob(".lock"):
        lock.unlink()


if __name__ == "__main__":
    main(sys.argv[1])
