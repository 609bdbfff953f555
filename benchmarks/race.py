"""CPU time to train to a margin of +2.0 against `greedy`: our presets and sb3-contrib's PPO.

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
        self.seconds, self.margin = 0.0, -math.inf
        self._due, self._resumed = 1.0, process_time()

    def is_met(self, agent: Agent) -> bool:
        self.seconds += process_time() - self._resumed
        if self.seconds >= self._due:
            deals = derive_seed("race")
            self.margin = play_pairs(
                agent, "greedy", deals=1000, conditions=Conditions.of(), stream=deals
            ).margin
            self._due = min(1.1 * self.seconds, LIMIT_SECONDS)
        self._resumed = process_time()
        return self.margin >= GOAL or self.seconds >= LIMIT_SECONDS


def ours(preset: str, seed: int) -> tuple[float, int, float]:
    """CPU seconds, cards played and the margin reached."""
    from turnover_agents.networks.network_agent import NetworkAgent

    trainer = new_trainer(preset, seed=seed)
    agent, stop = NetworkAgent(trainer.network, deterministic=True), StopCondition()
    while not stop.is_met(agent):
        trainer.update()
    return stop.seconds, trainer.step, stop.margin


def maskable_ppo(seed: int) -> tuple[float, int, float]:
    """The same three figures for the peer."""
    from benchmarks import sb3_peer

    model, games = sb3_peer.make(seed)
    agent, stop = sb3_peer.Player(model), StopCondition()
    while not stop.is_met(agent):
        model.learn(model.n_steps * games.num_envs, reset_num_timesteps=False)
    return stop.seconds, games.cards_played, stop.margin


def report(repeats: int) -> None:
    runs = {name: [isolated(ours, name, s) for s in range(repeats)] for name in ("smoke", "quick")}
    runs["MaskablePPO"] = peer = [isolated(maskable_ppo, seed) for seed in range(repeats)]
    bound = "" if all(margin >= GOAL for _, _, margin in peer) else "more than "
    rows = []
    for name, results in runs.items():
        seconds, cards, margins = zip(*results, strict=True)
        saving = "" if results is peer else bound + ratios([run[0] for run in peer], seconds)
        rows.append([name, spread(seconds, ".1f"), spread(cards), spread(margins, "+.2f"), saving])
    print_table(["trainer", "CPU seconds", "cards played", "margin reached", "times less"], rows)
