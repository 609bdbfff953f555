"""Fits `expert`'s weights by an evolution strategy: python -m benchmarks.tune_expert"""

from dataclasses import asdict, astuple

import numpy as np
from tqdm import trange

from turnover_agents.evaluation.arena import play_pairs
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.heuristics.expert import ExpertAgent, Weights
from turnover_env.engine.dealing import derive_seed

GENERATIONS, DIRECTIONS, DEALS = 40, 12, 1000


def expert(vector: np.ndarray) -> ExpertAgent:
    return ExpertAgent(Weights(*vector.tolist()))


def main() -> None:
    rng = np.random.default_rng(0)
    centre = np.array(astuple(Weights()))
    # These two multiply a difference in suit length, so they move in smaller steps.
    spread = np.array(
        [0.02 if k in ("draw_trumps", "lead_length") else 0.08 for k in asdict(Weights())]
    )
    for generation in trange(GENERATIONS):
        # Playing itself half the time prevents overfitting to greedy.
        opponent = "greedy" if generation % 2 else expert(centre)
        gradient = np.zeros_like(centre)
        for index, direction in enumerate(rng.normal(size=(DIRECTIONS, len(centre))) * spread):
            stream = derive_seed("tuning", generation, index)
            ahead, behind = (
                play_pairs(
                    expert(v), opponent, deals=DEALS, conditions=Conditions.of(), stream=stream
                ).margin
                for v in (centre + direction, centre - direction)
            )
            gradient += (ahead - behind) * direction / DIRECTIONS
        centre += 2.5 * (1 - generation / GENERATIONS) * gradient
    for name, value in zip(asdict(Weights()), centre, strict=True):
        print(f"{name} = {value:.3f}")


if __name__ == "__main__":
    main()
