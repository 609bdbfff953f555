"""A user's torch module as a network. docs/extending.md gives its side of the contract."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from turnover_agents.core.user_code import import_named, signature_error
from turnover_agents.networks.network import MARGIN_SCALE, Network, Output
from turnover_env import LAYOUT, BatchEnv, TorchBatchEnv
from turnover_env.cards import CARDS
from turnover_env.errors import InputError
from turnover_env.rules import TRICKS_TO_WIN

_TRICKS, _OPPONENT_TRICKS, _TO_MOVE = (
    LAYOUT[name].start for name in ("tricks", "opponent_tricks", "to_move")
)


@dataclass(frozen=True, kw_only=True)
class UserNetworkConfig:
    module: str  # module:attribute
    options: dict[str, Any]


class Inputs(NamedTuple):
    observations: Tensor  # (N, D)
    states: Tensor  # (N, S), or (N, 0) when none were given


class UserNetwork(Network):
    """Imports `shape.module`, so that name must be one that the user gave."""

    def __init__(self, shape: UserNetworkConfig) -> None:
        super().__init__()
        self.config = shape
        factory = import_named(shape.module)
        if reason := signature_error(factory, shape.options):
            raise InputError(f"{shape.module} {reason}")
        self.module: Any = factory(**shape.options)
        if not isinstance(self.module, nn.Module):
            raise InputError(f"{shape.module} gave a {type(self.module).__name__}, not a nn.Module")
        self._check_weights()
        # The margin, from the lead in tricks and the value. These are exact for the tricks reward
        # in rounds, and training fits them to any other.
        self.margin_weights = nn.Parameter(torch.tensor([1.0, MARGIN_SCALE]))

    @torch.no_grad()
    def _check_weights(self) -> None:
        """Give lazy layers their shapes, and refuse weights that cannot be trained."""

        def lazy() -> list[str]:
            tensors = self.module.state_dict(keep_vars=True)
            return [name for name, tensor in tensors.items() if nn.parameter.is_lazy(tensor)]

        if lazy():
            games = BatchEnv(2)
            self.module.eval()(torch.from_numpy(games.reset(seed=0).observation))
            if hasattr(self.module, "critic"):
                self.module.critic(torch.from_numpy(games.state()))
        for name in lazy():
            raise InputError(
                f"{self.config.module}'s {name} is lazy, and neither forward nor critic uses it: "
                "give that layer its size"
            )
        for name, weight in self.module.named_parameters():
            if weight.requires_grad and weight.dtype != torch.float32:
                raise InputError(
                    f"{self.config.module}'s {name} is {weight.dtype}, and weights that train must "
                    "be float32. The config's precision sets the arithmetic"
                )

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [w for w in self.module.parameters() if w.ndim == 2 and len(w) not in (1, CARDS)]

    def critic_inputs(self, games: BatchEnv | TorchBatchEnv, hidden_cards: Any) -> Any:
        wanted = hasattr(self.module, "critic") or hasattr(self.module, "extra_loss")
        return games.state() if wanted else None

    def features(self, observations: Tensor, states: Tensor | None = None) -> Inputs:
        return Inputs(observations, observations[:, :0] if states is None else states)

    def predict(
        self, inputs: Inputs, legal: Tensor | None = None, *, fixed_shapes: bool = False
    ) -> Output:
        seen, states = inputs
        answer = self.module(seen.clone())  # a module may change its input in place
        if not (isinstance(answer, tuple | list) and len(answer) == 2):
            raise InputError(f"{self.config.module} must return a pair: logits and values")
        logits = self._checked("logits", answer[0], len(seen), CARDS)
        value = guess = self._checked("values", answer[1], len(seen))
        if states.shape[1] and hasattr(self.module, "critic"):
            for_seat0 = self._checked(
                "critic's values", self.module.critic(states.clone()), len(seen)
            )
            value = for_seat0 * (2 * states[:, _TO_MOVE] - 1)
        else:
            guess = value.detach()  # it has the reward to predict, and not the margin as well
        lead = TRICKS_TO_WIN * (seen[:, _TRICKS] - seen[:, _OPPONENT_TRICKS])
        return Output(logits, value, self.margin_weights[0] * lead + self.margin_weights[1] * guess)

    def _checked(self, what: str, tensor: Any, *shape: int) -> Tensor:
        """`tensor` as float32 of `shape`. Axes of length 1 may be missing or added."""
        found = tuple(tensor.shape) if isinstance(tensor, Tensor) else type(tensor).__name__
        wanted = tuple(length for length in shape if length != 1)
        if not isinstance(tensor, Tensor) or tensor.squeeze().shape != wanted:
            raise InputError(f"{self.config.module}'s {what} must have shape {shape}, not {found}")
        return tensor.float().reshape(shape)
