import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import turnover_env
from turnover_agents import load_agent
from turnover_env import BatchEnv
from turnover_env.options import STANDARD_SETUP
from turnover_env.records.record import seeded_record
from turnover_env.view import setup_of

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
AGENTS = ["player_0", "player_1"]
KINDS = list(product(["round", "match"], ["win", "tricks", "stake"]))
SIX = {"suits": 2, "ranks": 3, "piles": 1, "hand_cards": 1}
VARIANTS = [
    {"follow": "hand"},
    {"trump": "none"},
    {"piles": 13, "hand_cards": 0},
    {"piles": 7, "hand_cards": 12},
    {"piles": 10, "hand_cards": 6, "follow": "hand", "trump": "none"},
]
QUICK_JUDGE = "search,network=quick-2,budget=4,depth=1"
TURNOVER = [sys.executable, "-m", "turnover_cli"]

needs_posix = pytest.mark.skipif(
    os.name != "posix", reason="Windows cannot send a process a signal that it can handle"
)
needs_ranks = pytest.mark.skipif(
    os.name != "posix",
    reason="on Windows, torchrun lacks libuv, and gloo cannot be kept to the loopback by name",
)
needs_any_file_name = pytest.mark.skipif(
    os.name != "posix", reason="Windows has no file names with *, : or control characters"
)
needs_size_limit = pytest.mark.skipif(
    os.name != "posix", reason="Windows cannot limit the size of a process's files"
)

# A run of a few tiny updates, 128 steps each.
TINY = {
    "steps": 512, "width": 8, "context": 8, "blocks": 1, "games": 16, "horizon": 8,
    "minibatch": 64, "eval_every": 0, "report_deals": 0, "checkpoint_every": 256, "threads": 1,
    "device": "cpu", "precision": "float32",
}  # fmt: skip


def random_cards(masks, rng):
    return (masks * (1 + rng.random(masks.shape))).argmax(axis=-1)


def random_move(env, rng):
    return random_cards(env.observe(env.agent_selection)["action_mask"], rng)


def play_randomly(env, rng, cards):
    moves = []
    while len(moves) < cards and not env.terminations["player_0"]:
        moves.append(random_move(env, rng))
        env.step(moves[-1])
    return moves


def positions(games=32, steps=60, seed=0, **options):
    """Observations and masks from all stages of random rounds."""
    env, rng = BatchEnv(games, **{"episode": "round", **options}), np.random.default_rng(seed)
    seen = [env.reset(seed=seed)]
    for _ in range(steps):
        seen.append(env.step(random_cards(seen[-1].action_mask, rng)))
    return tuple(
        np.concatenate([getattr(s, f) for s in seen]) for f in ("observation", "action_mask")
    )


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def settings(**changes):
    return [word for k, v in {**TINY, **changes}.items() for word in ("--set", f"{k}={v}")]


def turnover(*words, **options):
    command = [*TURNOVER, *map(str, words)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)


def slashed(text):
    """`text` with Windows's paths written as on other systems."""
    return text.replace(os.sep, "/")


def shell_words(line):
    """The words of a command that the program has printed."""
    return shlex.split(slashed(line))


def file_size_limit(size):
    """A `preexec_fn` after which the disk seems full at that size."""

    def limit():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit


def random_record(seed=0, cards=10_000, setup=STANDARD_SETUP, **terms):
    """The record of a game of random cards, stopped after `cards` of them."""
    env = turnover_env.env(**seeded_record(seed, [()], setup, **terms).env_options())
    env.reset(seed=seed)
    rng, rounds = np.random.default_rng(seed), [[]]
    while cards and not env.terminations["player_0"]:
        score = env.infos["player_0"]["score"] + env.infos["player_1"]["score"]
        rounds[-1] += map(int, play_randomly(env, rng, 1))
        cards -= 1
        if env.infos["player_0"]["score"] + env.infos["player_1"]["score"] > score:
            rounds += [[]] * (not env.terminations["player_0"])
    return seeded_record(seed, rounds, setup, **terms)


def weights(run, **options):
    return load_agent(run, **options).network.state_dict()


def stop_after(update):
    """A callback that interrupts training, as Ctrl-C does."""
    return lambda progress: (
        progress.metrics["update"] == update and signal.raise_signal(signal.SIGINT)
    )


def loopback():
    """A free port, and an environment that keeps gloo on the loopback interface."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    interface = "lo0" if sys.platform == "darwin" else "lo"
    return port, {**os.environ, "GLOO_SOCKET_IFNAME": interface}


def two_ranks():
    """The environments that a launcher would give two ranks."""
    port, variables = loopback()
    variables |= {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    return [{**variables, "RANK": rank} for rank in "01"]


def trainer_of(**changes):
    """A tiny trainer on the CPU, with no run folder."""
    from turnover_train import Config
    from turnover_train.runtime.cluster import Cluster
    from turnover_train.runtime.hardware import pick_device
    from turnover_train.trainer import Trainer

    return Trainer(Config(**{**TINY, **changes}), Cluster(), pick_device("cpu"))


def position_text(seen, listed="Unseen"):
    """An observation as a person would type it. A match is written as one to 1,000."""
    view = turnover_env.decode_observation(seen)
    setup, led = setup_of(seen), [view.led] * (view.led is not None)
    played = [play.card for play in view.plays]
    visible = {*view.hand, *view.row, *view.opponent_row, *played}
    covering = [*view.covering, *led * view.led_uncovered]
    cards = {
        "Hand": view.hand, "Row": view.row, "Opponent row": view.opponent_row, "Led": led,
        listed: played if listed == "Played" else set(setup.cards) - visible,
    }  # fmt: skip
    facts = {
        key: " ".join(
            turnover_env.card_name(c) + "*" * (c in covering and key != listed) for c in each
        )
        for key, each in cards.items()
    }
    facts |= {
        "Opponent hand": view.opponent_hand_size,
        "Tricks": f"{view.tricks} {view.opponent_tricks}",
        "Voids": " ".join("CDHS"[suit] for suit in view.voids),
        "Opponent voids": " ".join("CDHS"[suit] for suit in view.opponent_voids),
        "Dealer": "me" if view.dealer else "opponent",
        **{key.replace("_", " "): value for key, value in asdict(setup).items()},
    }
    if view.match:
        facts["Scores"] = f"{1000 - view.points_needed} {1000 - view.opponent_points_needed}"
        facts["Target"] = 1000
    return "\n".join(["Turnover Bridge position 1", *(f"{k}: {v}" for k, v in facts.items())])


def wait_until(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the wait timed out"
        time.sleep(0.2)
