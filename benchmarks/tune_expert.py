"""Fits the weights of `expert` with an evolution strategy.

Usage: python -m benchmarks.tune_expert
"""

from dataclasses import asdict, astuple

import numpy as np
from tqdm import trange

from turnover_agents.evaluation.arena import play_pairs
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.heuristics.expert import ExpertAgent, Weights
from turnover_env.engine.dealing import derive_seed

GENERATIONS = 40
DIRECTIONS = 12  # tried in each generation, both forwards and backwards
DEALS = 1000
# These weights multiply a difference in suit length, so they are perturbed less than the others.
_SENSITIVE = ("draw_trumps", "lead_length")


def expert(vector: np.ndarray) -> ExpertAgent:
    return ExpertAgent(Weights(*vector.tolist()))


def margin(vector: np.ndarray, opponent: str | ExpertAgent, stream: int) -> float:
    """The margin of the expert with these weights, on the deals of `stream`."""
    conditions = Conditions.of()
    result = play_pairs(expert(vector), opponent, deals=DEALS, conditions=conditions, stream=stream)
    return result.margin


def main() -> None:
    rng = np.random.default_rng(0)
    centre = np.array(astuple(Weights()))
    scales = np.array([0.02 if name in _SENSITIVE else 0.08 for name in asdict(Weights())])
    for generation in trange(GENERATIONS):
        # Playing itself half the time prevents overfitting to greedy.
        opponent = "greedy" if generation % 2 else expert(centre)
        gradient = np.zeros_like(centre)
        directions = rng.normal(size=(DIRECTIONS, len(centre))) * scales
        for index, direction in enumerate(directions):
            stream = derive_seed("tuning", generation, index)
            ahead = margin(centre + direction, opponent, stream)
            behind = margin(centre - direction, opponent, stream)
            gradient += (ahead - behind) * direction / DIRECTIONS
        learning_rate = 2.5 * (1 - generation / GENERATIONS)
        centre += learning_rate * gradient
    for name, value in zip(asdict(Weights()), centre, strict=True):
        print(f"{name} = {value:.3f}")


if __name__ == "__main__":
    main()
