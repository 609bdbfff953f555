"""Writes the files that a release must go on opening: python make_fixtures.py NEW_FOLDER

Run it with the release's own code on the path. The folder `1` comes from commit 849bde4, and is
never written again.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import interface
import numpy as np

from turnover_agents import load_agent
from turnover_env import BatchEnv, load_record
from turnover_train import Config, train

SMALL = {
    "steps": 1400, "width": 4, "context": 4, "blocks": 1, "games": 8, "horizon": 16,
    "minibatch": 64, "eval_every": 600, "eval_deals": 4, "eval_opponents": ["greedy"],
    "report_deals": 0, "checkpoint_every": 10_000, "keep_checkpoints": 1, "threads": 1,
    "device": "cpu", "learning_rate": 0.003,
}  # fmt: skip
RUNS = {
    "pool-run": {
        **SMALL, "episode": "match", "target": 20, "kl": 0.1, "opponents": {"random": 0.25},
        "pool_share": 0.5, "pool_size": 2, "pool_every": 300,
    },
    "module-run": {**SMALL, "module": "release_net:Net", "module_options": {"width": 2}},
}  # fmt: skip
MODULE = '''"""A user's module, as it was written for release 1."""

from torch import nn

from turnover_env import OBSERVATION_SIZE, STATE_SIZE


class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(OBSERVATION_SIZE, width), nn.Tanh())
        self.policy, self.value = nn.Linear(width, 52), nn.Linear(width, 1)
        self.oracle = nn.Linear(STATE_SIZE, 1)

    def forward(self, observations):
        hidden = self.body(observations)
        return self.policy(hidden), self.value(hidden)

    def critic(self, states):
        return self.oracle(states)

    def extra_loss(self, batch):
        return (self.value(self.body(batch.observations))[:, 0] - batch.returns).square().mean()
'''
EXPLOITER = "width=4 context=4 blocks=1 games=8 horizon=16 minibatch=64 eval_deals=4 threads=1"
COMMANDS = {
    "eval": "eval expert greedy random --deals 40 --seed 3 --json",
    "eval-match": "eval greedy random --deals 6 --episode match --json",
    "eval-sprt": "eval expert greedy --sprt --json",
    "exploitability": "exploitability greedy --json",
    "tournament": "tournament random greedy expert --deals 20 --out tournament --json",
    "exploit": "exploit greedy --start-from scratch --steps 300 --deals 20 --out exploit --json "
    + " ".join(f"--set {setting}" for setting in f"{EXPLOITER} device=cpu".split()),
    "compare": "compare pool-run module-run --metric ppo/entropy --out compare --json",
    "data": "data expert greedy --games 3 --seed 5 --out data.h5",
    "record": "eval expert greedy --deals 1 --episode match --save-games saved",
}


def turnover(words):
    command = [sys.executable, "-m", "turnover_cli", *words.split()]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def write_json(path, value):
    Path(path).write_text(json.dumps(value, indent=1) + "\n")


def write_snapshot():
    """Games in progress, then the cards played next and all that each step returned."""
    env = BatchEnv(4, target=20, reward="tricks")
    decks = np.random.default_rng(0).permuted(np.tile(np.arange(52), (4, 2, 1)), axis=2)
    step = env.reset(seed=1, options={"decks": decks})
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


def stop_midway(progress):
    if progress.step > 700:
        signal.raise_signal(signal.SIGINT)


def main(folder):
    Path(folder).mkdir()
    os.chdir(folder)
    write_json("interface.json", interface.describe())
    Path("release_net.py").write_text(MODULE)
    seen, masks = write_snapshot()
    answers = {"observations": seen, "masks": masks}

    def ask(label, name, **options):
        agent = load_agent(name, **options)
        answers[f"{label}/policy"] = agent.probabilities(seen, masks)
        answers[f"{label}/margin"] = agent.expected_margin(seen)

    ask("champion", "champion")
    for name, settings in RUNS.items():
        config = Config(**settings)
        with suppress(KeyboardInterrupt):
            train(config, name, callback=stop_midway)
        train(None, shutil.copytree(name, "finished"), resume=True)
        ask(name, name, module=config.module)
        ask(f"{name}/finished", "finished", module=config.module)
        shutil.copy("finished/metrics.jsonl", f"{name}-finished.jsonl")
        shutil.rmtree("finished")
    np.savez_compressed("answers.npz", **answers)

    outputs = {}
    for name, words in COMMANDS.items():
        text = turnover(words)
        outputs[name] = {"words": words, "json": json.loads(text) if "--json" in words else None}
    write_json("outputs.json", outputs)
    min(Path("saved").iterdir()).rename("record.txt")
    write_json("record.json", [[r.deck, r.cards] for r in load_record("record.txt").rounds])
    for scratch in ("saved", "compare", "exploit", "__pycache__"):
        shutil.rmtree(scratch, ignore_errors=True)
    for lock in Path().rglob(".lock"):
        lock.unlink()


if __name__ == "__main__":
    main(sys.argv[1])
