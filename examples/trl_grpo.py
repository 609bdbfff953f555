"""Trains a language model by GRPO to play a small game: python examples/trl_grpo.py MODEL"""

import sys
from functools import partial
from typing import Any

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from turnover_agents import TextEnv

GAME: dict[str, Any] = {"suits": 4, "ranks": 3, "piles": 2, "hand_cards": 2}


def make_trainer(model: Any, processing_class: Any = None, **settings: Any) -> GRPOTrainer:
    """`model`'s chat template must support tools. `settings` are those of `GRPOConfig`."""
    # The env adds the rules and the position to the prompt. A row's seed decides the deal.
    rows = [{"prompt": [{"role": "user", "content": ""}], "seed": seed} for seed in range(10_000)]
    defaults = {"output_dir": "runs/grpo", "max_completion_length": 2048, "report_to": "none"}
    return GRPOTrainer(
        model,
        args=GRPOConfig(**defaults | settings),
        train_dataset=Dataset.from_list(rows),
        processing_class=processing_class,
        environment_factory=partial(TextEnv, "greedy", reward="tricks", **GAME),
    )


if __name__ == "__main__":
    make_trainer(sys.argv[1]).train()
