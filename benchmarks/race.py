"""CPU time to train to a margin of +2.0 against `greedy`: our `quick` and sb3-contrib's PPO.

Both are scored by their likeliest card on the same deals, with the clock stopped, each time their
training time has grown by a tenth. Imports are not timed.
"""

import math
import statistics
from time import process_time

from benchmarks.harness import isolated, spread
from turnover_agents import Agent
from turnover_agents.arena import play_pairs
from turnover_cli.tables import print_table
from turnover_env.dealing import derive_seed

GOAL = 2.0
LIMIT_SECONDS = 1800


class Referee:
    """Keeps the training clock, and says when to stop."""

    def __init__(self) -> None:
        self.seconds, self.margin = 0.0, -math.inf
        self._due, self._resumed = 1.0, process_time()

    def stops(self, agent: Agent) -> bool:
        self.seconds += process_time() - self._resumed
        if self.seconds >= self._due:
            deals = derive_seed("race")
            self.margin = play_pairs(
                agent, "greedy", deals=1000, episode="round", stream=deals
            ).margin
            self._due = min(1.1 * self.seconds, LIMIT_SECONDS)
        self._resumed = process_time()
        return self.margin >= GOAL or self.seconds >= LIMIT_SECONDS


def ours(seed: int) -> tuple[float, int, float]:
    """CPU seconds, cards played and the margin reached."""
    import torch

    from turnover_agents.network_agent import NetworkAgent
    from turnover_train import load_config
    from turnover_train.cluster import Cluster
    from turnover_train.trainer import Trainer

    torch.set_num_threads(1)
    trainer = Trainer(load_config("quick", seed=seed), Cluster(), torch.device("cpu"))
    agent, referee = NetworkAgent(trainer.network, deterministic=True), Referee()
    while not referee.stops(agent):
        trainer.update()
    return referee.seconds, trainer.step, referee.margin


def maskable_ppo(seed: int) -> tuple[float, int, float]:
    """The same three figures for the peer."""
    from benchmarks import sb3_peer

    model, games = sb3_peer.make(seed)
    agent, referee = sb3_peer.Player(model), Referee()
    while not referee.stops(agent):
        model.learn(model.n_steps * games.num_envs, reset_num_timesteps=False)
    return referee.seconds, games.cards_played, referee.margin


def report(repeats: int) -> None:
    # The peer runs once, as it may take the whole half hour.
    runs = {
        "quick": [isolated(ours, seed) for seed in range(repeats)],
        "MaskablePPO": [isolated(maskable_ppo, 0)],
    }
    columns = {name: list(zip(*results, strict=True)) for name, results in runs.items()}
    print_table(
        ["trainer", "CPU seconds", "cards played", "margin reached"],
        (
            [name, spread(t, ".1f"), spread(n), spread(m, "+.2f")]
            for name, (t, n, m) in columns.items()
        ),
    )
    seconds, _, margin = runs["MaskablePPO"][0]
    bound = "" if margin >= GOAL else "more than "
    print(f"ratio: {bound}{seconds / statistics.median(columns['quick'][0]):.0f}")
