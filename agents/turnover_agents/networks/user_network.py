"""A user's torch module as a network. docs/extending.md gives its side of the contract."""

from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from turnover_agents.core.user_code import import_named, signature_error
from turnover_agents.networks.features import Features
from turnover_agents.networks.layout_1 import Layout1Caller, in_layout_1
from turnover_agents.networks.network import MARGIN_SCALE, Network, Output
from turnover_agents.networks.suit_network import SuitNetwork
from turnover_agents.networks.torch_state import seeded
from turnover_env import LAYOUT, OBSERVATION_SIZE, OBSERVATION_VERSION, BatchEnv, TorchBatchEnv
from turnover_env.cards import CARDS
from turnover_env.errors import InputError
from turnover_env.rules import TRICKS_TO_WIN

_TRICKS, _OPPONENT_TRICKS, _TO_MOVE = (
    LAYOUT[name].start for name in ("tricks", "opponent_tricks", "to_move")
)


@dataclass(frozen=True, kw_only=True)
class UserNetworkConfig:
    """All that is needed to rebuild a user's network around its weights."""

    module: str  # module:attribute
    options: dict[str, Any]
    deterministic: bool = False
    observation_version: int = OBSERVATION_VERSION  # the layout that its weights were trained on
    # The class, if it was given from Python. It may not be importable, and no file stores it.
    factory: Callable[..., Any] | None = field(default=None, compare=False)

    def continuing(self, stored: "UserNetworkConfig") -> "UserNetworkConfig":
        """This shape, for the layout that the first network, `stored`, was trained on."""
        return replace(self, observation_version=stored.observation_version)


class Inputs(NamedTuple):
    observations: Tensor  # (N, D)
    states: Tensor  # (N, S), or (N, 0) when none were given


# Flat, since a trainer expects a tuple of tensors.
SuitInputs = namedtuple("SuitInputs", Inputs._fields + Features._fields)  # type: ignore[misc]


def make_module(config: UserNetworkConfig) -> nn.Module:
    """A new module. This imports `config.module`, so that name must be one that the user gave."""
    factory = config.factory or import_named(config.module)
    if reason := signature_error(factory, config.options):
        raise InputError(f"{config.module} {reason}")
    module = factory(**config.options)
    if not isinstance(module, nn.Module):
        raise InputError(f"{config.module} gave a {type(module).__name__}, not a nn.Module")
    return module


class UserNetwork(Network):
    """Calls the module's `forward`, and its `critic` if it has one.

    A subclass of `SuitNetwork` that keeps its `forward` runs as the built-in network does: only the
    legal cards are scored, and the value heads see the hidden cards.
    """

    def __init__(self, config: UserNetworkConfig, module: nn.Module) -> None:
        super().__init__()
        self.config = config
        self.module: Any = module
        # A SuitNetwork has a layer named `critic`, which does not take states.
        is_suit_network = isinstance(module, SuitNetwork)
        if is_suit_network and hasattr(type(module), "critic"):
            raise InputError(
                f"{config.module} cannot define critic(), since SuitNetwork has a layer of that "
                "name: keep the SuitNetwork in an attribute of a plain nn.Module"
            )
        self._has_critic = hasattr(module, "critic") and not is_suit_network
        self._is_built_in = type(module).forward is SuitNetwork.forward
        self.has_extra_loss = hasattr(module, "extra_loss")
        self._check_weights()
        self._layout_1 = Layout1Caller(module) if config.observation_version == 1 else None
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
            if self._has_critic:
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

    @torch.no_grad()
    def require_independent_rows(self) -> None:
        """Raises an InputError if, in evaluation mode, a row's outputs depend on other rows."""
        kept, rows = 2, 5  # a row in the middle, since a sequence may be read in either direction
        games = BatchEnv(2 * rows, compiled=False)
        games.reset(seed=0)

        def outputs(indices: list[int]) -> Tensor:
            batch = games.branch(indices)
            step, for_critic = batch.current(), self.critic_inputs(batch, batch.hidden_cards())
            arrays = [step.observation] if for_critic is None else [step.observation, for_critic]
            inputs = [torch.from_numpy(array).to(self.device) for array in arrays]
            legal = torch.from_numpy(step.action_mask != 0).to(self.device)
            with seeded(0, self.device):
                output = self.predict(self.features(*inputs), legal)
            return torch.cat([output.logits[kept, legal[kept]], output.value[kept, None]])

        def is_same(first: Tensor, second: Tensor) -> bool:
            return torch.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True)

        own = list(range(rows))
        others = [index if index == kept else rows + index for index in own]
        first, again, among_others = outputs(own), outputs(own), outputs(others)
        # Outputs that do not repeat come from a kept state, or from another library's randomness.
        is_recurrent = any(isinstance(m, nn.RNNBase | nn.RNNCellBase) for m in self.modules())
        if not is_same(first, among_others) and (is_same(first, again) or is_recurrent):
            raise InputError(
                f"the outputs of {self.config.module} for one game depend on the other rows of the "
                "batch, which are other games. An observation has the whole round, so no recurrent "
                "state is needed: to read the plays in order, use history_tokens"
            )

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The module's logits (N, 52) and values (N,), with their shapes checked."""
        answer = self._call(self.module, observations)
        if not (isinstance(answer, tuple | list) and len(answer) == 2):
            raise InputError(f"{self.config.module} must return a pair: logits and values")
        n = observations.shape[0]
        return self._checked("logits", answer[0], n, CARDS), self._checked("values", answer[1], n)

    def extra_loss(self, columns: dict[str, Any], as_batch: Callable[[Any], Any]) -> Any:
        """The module's `extra_loss` for the minibatch that `as_batch` makes of `columns`."""
        if self._layout_1 is None or "observations" not in columns:
            return self.module.extra_loss(as_batch(columns))
        old = {key: in_layout_1(columns[key]) for key in Inputs._fields if key in columns}
        batch = as_batch(columns | old)
        return self._layout_1.call(self.module.extra_loss, batch, columns["observations"])

    def _call(self, method: Callable[[Tensor], Any], rows: Tensor) -> Any:
        """One of the module's methods on a copy of `rows`, since it may change them in place."""
        if self._layout_1 is None:
            return method(rows.clone())
        return self._layout_1.call(method, in_layout_1(rows), rows)

    def hidden_matrices(self) -> list[nn.Parameter]:
        is_suit_network = isinstance(self.module, SuitNetwork)
        weights = self.module.hidden_matrices() if is_suit_network else self.module.parameters()
        return [w for w in weights if w.ndim == 2 and len(w) not in (1, CARDS)]

    def head_weights(self) -> dict[str, Tensor]:
        return self.module.head_weights() if self._is_built_in else {"margin": self.margin_weights}

    def critic_inputs(self, games: BatchEnv | TorchBatchEnv, hidden_cards: Any) -> Any:
        if self._has_critic or self.has_extra_loss:
            return games.state()
        return hidden_cards if self._is_built_in else None

    def features(self, observations: Tensor, for_critic: Tensor | None = None) -> Any:
        if self._is_built_in and not self.has_extra_loss:
            return self.module.features(observations, for_critic)
        inputs = Inputs(observations, observations[:, :0] if for_critic is None else for_critic)
        if not self._is_built_in:
            return inputs
        hidden_cards = None if for_critic is None else _hidden_cards(for_critic)
        return SuitInputs._make([*inputs, *self.module.features(observations, hidden_cards)])

    def predict(
        self, inputs: Any, legal: Tensor | None = None, *, fixed_shapes: bool = False
    ) -> Output:
        if self._is_built_in:
            return self.module.predict(inputs, legal, fixed_shapes=fixed_shapes)
        seen, states = inputs
        logits, value = self(seen)
        guess = value
        if states.shape[1] and self._has_critic:
            answer = self._call(self.module.critic, states)
            for_seat0 = self._checked("critic's values", answer, seen.shape[0])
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


def _hidden_cards(states: Tensor) -> Tensor:
    """What `BatchEnv.hidden_cards` gives (N, 3, 52) in the games that have `states` (N, S)."""
    hand1, down0, down1, _ = states[:, OBSERVATION_SIZE:].split(CARDS, dim=1)
    from_seat0 = torch.stack([hand1, down0, down1], dim=1)
    from_seat1 = torch.stack([states[:, LAYOUT["hand"]], down1, down0], dim=1)
    return torch.where(states[:, _TO_MOVE, None, None] > 0, from_seat0, from_seat1)
