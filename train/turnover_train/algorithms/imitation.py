"""Behaviour cloning, from a `turnover data` file or from a teacher agent."""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from turnover_agents.core.seat import Seat
from turnover_agents.core.validation import policy_of
from turnover_agents.networks.network import OUTCOMES
from turnover_agents.transition_file import TransitionFile, file_checksum
from turnover_env.cards import CARDS
from turnover_env.errors import InputError
from turnover_train import (
    Algorithm,
    AlgorithmOptions,
    Batch,
    Metrics,
    Output,
    Rollout,
    Turn,
    log_policy,
)


class Imitation(Algorithm):
    """Minimizes the cross-entropy between the network's policy and a teacher's play.

    The critic is trained too, so that a PPO run can start from the result.
    """

    unread_keys = "clip", "entropy", "final_entropy", "kl", "final_kl"

    class Options(AlgorithmOptions):
        teacher: str = "champion"
        """The agent that plays the games, unless `data` is given."""
        data: str = ""
        """A file from `turnover data`, which is read a little at a time."""
        seat: Literal[0, 1] | None = None
        """The seat in that file to learn from. By default, both seats are used."""
        temperature: float = Field(default=0.0, ge=0)
        """If above 0, the targets are the softmax of the teacher's `action_values` divided by this
        number of tricks. Such targets say how good each legal card is, not just which is played."""

        @model_validator(mode="after")
        def _check_source(self) -> Self:
            if self.seat is not None and not self.data:
                raise ValueError("has a seat, which needs data")
            if self.temperature and self.data:
                raise ValueError("has a temperature, which needs a teacher and not data")
            if self.data and self.teacher != type(self).model_fields["teacher"].default:
                raise ValueError("has both a teacher and data: choose one")
            return self

        def agent_names(self) -> list[str]:
            return [] if self.data else [self.teacher]

        def input_checksums(self) -> dict[str, str]:
            return {self.data: str(file_checksum(self.data))} if self.data else {}

    @property
    def offline(self) -> bool:
        return bool(self.options.data)

    def setup(self) -> None:
        if self.offline:
            self._file = TransitionFile(self.options.data, self.config.game)
            self._current_checksum = file_checksum(self.options.data)
            # Checkpoints store this attribute, so a resumed run gets the original file's checksum.
            self.file_checksum = self._current_checksum
        elif self.config.compile:
            raise InputError("imitation of a teacher cannot be compiled: set compile = false")
        else:
            self._ask_teacher = self._teacher_function()

    def _teacher_function(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """A function from observations and masks to the teacher's policy or values (N, 52)."""
        name = self.options.teacher
        teacher: Any = self.agents[name]
        policy = policy_of(Seat(teacher, name), self.config.game)
        if not self.options.temperature:
            return policy
        if not hasattr(teacher, "action_values"):
            raise InputError(f"a temperature needs action_values, and {name} has none")
        return teacher.action_values

    def act(self, turn: Turn) -> Output:
        """The teacher's policy, with the network's values."""
        observations = turn.observations.cpu().numpy()
        masks = turn.action_masks.to(torch.int8).cpu().numpy()
        answer = self._ask_teacher(observations, masks)
        scores = torch.as_tensor(answer, dtype=torch.float32, device=self.device)
        if self.options.temperature:
            logits = (scores / self.options.temperature).where(turn.action_masks, -torch.inf)
        else:
            logits = scores.log()
        return self.predict(turn.features, turn.action_masks)._replace(logits=logits)

    def targets(self, rollout: Rollout) -> Batch:
        """The teacher's policy, which played the games, and the critic's targets."""
        critic = rollout.critic_targets(self.config.gamma, self.config.gae_lambda)
        return rollout.batch(policy=rollout.log_probs.softmax(dim=2), **critic)

    def update_offline(self, rows: int) -> Metrics:
        """Learn from `rows` decisions that are drawn from the file."""
        if self.file_checksum != self._current_checksum:
            raise InputError(f"{self.options.data} is not the file that this run began with")
        arrays = self._file.sample(rows, self.rng, self.options.seat, self.config.gamma)
        drawn = {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}
        batch = {
            "features": self.features(drawn["observations"]),
            "action_masks": drawn["action_masks"] != 0,
            "actions": drawn["actions"],
            "policy": torch.eye(CARDS, device=self.device)[drawn["actions"]],
            "returns": drawn["returns"] / self.config.reward_unit,
            "margins": drawn["margins"].float(),
        }
        if self.config.outcome_weight:
            classes = drawn["margins"] + OUTCOMES // 2
            batch["outcomes"] = torch.eye(OUTCOMES, device=self.device)[classes]
        return self.fit(batch)

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        """The cross-entropy to the teacher's policy, and the losses of the value heads."""
        output = self.predict(batch["features"], batch["action_masks"])
        log_probs = log_policy(output.logits, batch["action_masks"])
        loss, metrics = self.critic_loss(output, batch)
        metrics["loss/policy"] = -(batch["policy"] * log_probs).sum(1).mean()
        metrics["accuracy"] = (log_probs.argmax(1) == batch["policy"].argmax(1)).float().mean()
        return loss + metrics["loss/policy"], metrics
