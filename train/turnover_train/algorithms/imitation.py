"""Behaviour cloning, from a `turnover data` file or from a teacher agent."""

from typing import Any, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from turnover_agents.core.seat import Seat
from turnover_agents.core.validation import policy_of
from turnover_agents.networks.network import OUTCOMES
from turnover_agents.transition_file import TransitionFile, file_checksum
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
    """Minimizes the cross-entropy to a teacher's play. The critic learns too, for PPO to go on."""

    unread_keys = "clip", "entropy", "final_entropy", "kl", "final_kl"

    class Options(AlgorithmOptions):
        teacher: str = "champion"
        """The agent that plays the games, unless `data` is given."""
        data: str = ""
        """A file from `turnover data`, which is read a little at a time."""
        seat: Literal[0, 1] | None = None
        """The one seat in that file to learn from; by default both."""
        temperature: float = Field(default=0.0, ge=0)
        """If above 0, the targets are the softmax of the teacher's `action_values` over this many
        tricks. They say how good every legal card is, and not only which one was played."""

        @model_validator(mode="after")
        def _fits_the_source(self) -> Self:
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
            self.file_checksum = self._checksum = file_checksum(self.options.data)
        elif self.config.compile:
            raise InputError("imitation of a teacher cannot be compiled: set compile = false")
        else:
            name = self.options.teacher
            teacher: Any = self.agents[name]
            self._ask = policy_of(Seat(teacher, name), self.config.game)
            if self.options.temperature:
                if not hasattr(teacher, "action_values"):
                    raise InputError(f"a temperature needs action_values, and {name} has none")
                self._ask = teacher.action_values

    def act(self, turn: Turn) -> Output:
        """The teacher's policy, with the network's values."""
        answer = self._ask(turn.observations.cpu().numpy(), turn.action_masks.char().cpu().numpy())
        scores = torch.as_tensor(answer, dtype=torch.float32, device=self.device)
        if temperature := self.options.temperature:
            logits = (scores / temperature).where(turn.action_masks, -torch.inf)
        else:
            logits = scores.log()
        return self.predict(turn.features, turn.action_masks)._replace(logits=logits)

    def targets(self, rollout: Rollout) -> Batch:
        critic = rollout.critic_targets(self.config.gamma, self.config.gae_lambda)
        return rollout.batch(policy=rollout.log_probs.softmax(dim=2), **critic)

    def update_offline(self, rows: int) -> Metrics:
        if self.file_checksum != self._checksum:
            raise InputError(f"{self.options.data} is not the file that this run began with")
        arrays = self._file.sample(rows, self.rng, self.options.seat, self.config.gamma)
        drawn = {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}
        batch = {
            "features": self.features(drawn["observations"]),
            "action_masks": drawn["action_masks"] != 0,
            "actions": drawn["actions"],
            "policy": torch.eye(52, device=self.device)[drawn["actions"]],
            "returns": drawn["returns"] / self.config.reward_unit,
            "margins": drawn["margins"].float(),
        }
        if self.config.outcome_weight:
            batch["outcomes"] = torch.eye(OUTCOMES, device=self.device)[
                drawn["margins"] + OUTCOMES // 2
            ]
        return self.fit(batch)

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        output = self.predict(batch["features"], batch["action_masks"])
        log_probs = log_policy(output.logits, batch["action_masks"])
        loss, metrics = self.critic_loss(output, batch)
        metrics["loss/policy"] = -(batch["policy"] * log_probs).sum(1).mean()
        metrics["accuracy"] = (log_probs.argmax(1) == batch["policy"].argmax(1)).float().mean()
        return loss + metrics["loss/policy"], metrics
