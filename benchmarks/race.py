"""Measures the CPU time that our presets and sb3-contrib's PPO need to beat `greedy` by +2.0.

Both are scored by their likeliest card on the same deals, with the clock stopped, each time their
training time has grown by a tenth. Imports are not timed.
"""

import math
from time import process_time

from benchmarks.harness import isolated, ratios, spread
from benchmarks.training import new_trainer
from turnover_agents import Agent
from turnover_agents.evaluation.arena import play_pairs
from turnover_agents.evaluation.conditions import Conditions
from turnover_cli.output.tables import print_table
from turnover_env.engine.dealing import derive_seed

GOAL = 2.0
LIMIT_SECONDS = 1800


class StopCondition:
    """Measures training time without the evaluations, and decides when to stop."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.margin = -math.inf
        self._next_evaluation = 1.0  # in seconds of training
        self._resumed = process_time()

    def is_met(self, agent: Agent) -> bool:
        self.seconds += process_time() - self._resumed
        if self.seconds >= self._next_evaluation:
            stream = derive_seed("race")
            self.margin = play_pairs(
                agent, "greedy", deals=1000, conditions=Conditions.of(), stream=stream
            ).margin
            self._next_evaluation = min(1.1 * self.seconds, LIMIT_SECONDS)
        self._resumed = process_time()
        return self.margin >= GOAL or self.seconds >= LIMIT_SECONDS


def ours(preset: str, seed: int) -> tuple[float, int, float]:
    """Train a preset. Return the CPU seconds, the cards played and the margin reached."""
    from turnover_agents.networks.network_agent import NetworkAgent

    trainer = new_trainer(preset, seed=seed)
    agent = NetworkAgent(trainer.network, deterministic=True)
    stop = StopCondition()
    while not stop.is_met(agent):
        trainer.update()
    return stop.seconds, trainer.step, stop.margin


def maskable_ppo(seed: int) -> tuple[float, int, float]:
    """Train the peer. Return the same three figures as `ours`."""
    from benchmarks import sb3_peer

    model, games = sb3_peer.make(seed)
    agent = sb3_peer.Player(model)
    stop = StopCondition()
    while not stop.is_met(agent):
        model.learn(model.n_steps * games.num_envs, reset_num_timesteps=False)
    return stop.seconds, games.cards_played, stop.margin


def report(repeats: int) -> None:
    runs = {}
    for preset in ("smoke", "quick"):
        runs[preset] = [isolated(ours, preset, seed) for seed in range(repeats)]
    peer = [isolated(maskable_ppo, seed) for seed in range(repeats)]
    runs["MaskablePPO"] = peer
    peer_seconds, _, peer_margins = zip(*peer, strict=True)
    # If the peer ran out of time, its seconds are only a lower bound.
    bound = "" if all(margin >= GOAL for margin in peer_margins) else "more than "
    rows = []
    for name, results in runs.items():
        seconds, cards, margins = zip(*results, strict=True)
        saving = "" if results is peer else bound + ratios(peer_seconds, seconds)
        rows.append([name, spread(seconds, ".1f"), spread(cards), spread(margins, "+.2f"), saving])
    print_table(["trainer", "CPU seconds", "cards played", "margin reached", "times less"], rows)
