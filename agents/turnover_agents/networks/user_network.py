"""Adapts a user's torch module to `Network`. docs/extending.md says what the module must do."""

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

_TRICKS = LAYOUT["tricks"].start
_OPPONENT_TRICKS = LAYOUT["opponent_tricks"].start
_TO_MOVE = LAYOUT["to_move"].start


@dataclass(frozen=True, kw_only=True)
class UserNetworkConfig:
    """How to build a user's module. A checkpoint stores this beside the weights."""

    module: str  # in the form module:attribute
    options: dict[str, Any]
    deterministic: bool = False
    observation_version: int = OBSERVATION_VERSION  # the layout that its weights were trained on
    # The class, if it was given from Python. It may not be importable, and no file stores it.
    factory: Callable[..., Any] | None = field(default=None, compare=False)

    def continuing(self, stored: "UserNetworkConfig") -> "UserNetworkConfig":
        """The config for a run that starts from `stored`, whose observation layout it keeps."""
        return replace(self, observation_version=stored.observation_version)


class Inputs(NamedTuple):
    """The features for a module that has its own `forward`."""

    observations: Tensor  # (N, D)
    states: Tensor  # (N, S), or (N, 0) when none were given


# The features for a subclass of `SuitNetwork` with an `extra_loss`, which needs both kinds. They
# are not nested, since a trainer expects a tuple of tensors.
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
        self._has_suit_forward = type(module).forward is SuitNetwork.forward
        self.has_extra_loss = hasattr(module, "extra_loss")
        self._initialize_lazy_layers()
        self._require_float32()
        self._layout_1 = Layout1Caller(module) if config.observation_version == 1 else None
        # The margin is a weighted sum of the lead in tricks and the value. These weights are exact
        # for single rounds with the tricks reward, and training fits them to any other setting.
        self.margin_weights = nn.Parameter(torch.tensor([1.0, MARGIN_SCALE]))

    @torch.no_grad()
    def _initialize_lazy_layers(self) -> None:
        """Run the module once if it has lazy layers, which get their shapes on their first call."""
        if not _lazy_tensors(self.module):
            return
        games = BatchEnv(2)
        observations = games.reset(seed=0).observation
        self.module.eval()
        self.module(torch.from_numpy(observations))
        if self._has_critic:
            self.module.critic(torch.from_numpy(games.state()))
        unused = _lazy_tensors(self.module)
        if unused:
            raise InputError(
                f"{self.config.module}'s {unused[0]} is lazy, and neither forward nor critic uses "
                "it: give that layer its size"
            )

    def _require_float32(self) -> None:
        for name, weight in self.module.named_parameters():
            if weight.requires_grad and weight.dtype != torch.float32:
                raise InputError(
                    f"{self.config.module}'s {name} is {weight.dtype}, but trainable weights must "
                    "be float32. To compute in a lower precision, set precision in the config"
                )

    @torch.no_grad()
    def require_independent_rows(self) -> None:
        """Raises an InputError if, in evaluation mode, a row's outputs depend on other rows."""
        games = BatchEnv(10, compiled=False)
        games.reset(seed=0)
        # Game 2 is in the middle of both batches, since a sequence may be read in either direction.
        batch, other_batch = [0, 1, 2, 3, 4], [5, 6, 2, 8, 9]
        first = self._middle_outputs(games.branch(batch))
        again = self._middle_outputs(games.branch(batch))
        among_others = self._middle_outputs(games.branch(other_batch))
        if _is_close(first, among_others):
            return
        # If even the same batch gives other outputs, the cause is a recurrent state, or else
        # random numbers from another library, which are allowed.
        is_recurrent = any(
            isinstance(layer, nn.RNNBase | nn.RNNCellBase) for layer in self.modules()
        )
        if _is_close(first, again) or is_recurrent:
            raise InputError(
                f"the outputs of {self.config.module} for one game depend on the other rows of the "
                "batch, which are other games. An observation has the whole round, so no recurrent "
                "state is needed: to read the plays in order, use history_tokens"
            )

    def _middle_outputs(self, games: BatchEnv) -> Tensor:
        """The legal cards' logits and the value of the middle game in a batch, in one vector."""
        step = games.current()
        critic_inputs = self.critic_inputs(games, games.hidden_cards())
        inputs = [torch.from_numpy(step.observation).to(self.device)]
        if critic_inputs is not None:
            inputs.append(torch.from_numpy(critic_inputs).to(self.device))
        legal = torch.from_numpy(step.action_mask != 0).to(self.device)
        with seeded(0, self.device):
            output = self.predict(self.features(*inputs), legal)
        middle = games.num_games // 2
        return torch.cat([output.logits[middle, legal[middle]], output.value[middle, None]])

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The module's logits (N, 52) and values (N,), with their shapes checked."""
        answer = self._call(self.module, observations)
        if not (isinstance(answer, tuple | list) and len(answer) == 2):
            raise InputError(f"{self.config.module} must return a pair: logits and values")
        logits, values = answer
        n = observations.shape[0]
        return self._checked("logits", logits, (n, CARDS)), self._checked("values", values, (n,))

    def extra_loss(self, columns: dict[str, Any], as_batch: Callable[[Any], Any]) -> Any:
        """The module's `extra_loss` for the minibatch that `as_batch` makes of `columns`."""
        if self._layout_1 is None or "observations" not in columns:
            return self.module.extra_loss(as_batch(columns))
        converted = {key: in_layout_1(columns[key]) for key in Inputs._fields if key in columns}
        batch = as_batch(columns | converted)
        return self._layout_1.call(self.module.extra_loss, batch, columns["observations"])

    def _call(self, method: Callable[[Tensor], Any], rows: Tensor) -> Any:
        """Call one of the module's methods on a copy of `rows`, since it may change them."""
        if self._layout_1 is None:
            return method(rows.clone())
        return self._layout_1.call(method, in_layout_1(rows), rows)

    def hidden_matrices(self) -> list[nn.Parameter]:
        is_suit_network = isinstance(self.module, SuitNetwork)
        weights = self.module.hidden_matrices() if is_suit_network else self.module.parameters()
        # A layer with one output, or with one for each card, is taken to be a head.
        return [weight for weight in weights if weight.ndim == 2 and len(weight) not in (1, CARDS)]

    def head_weights(self) -> dict[str, Tensor]:
        if self._has_suit_forward:
            return self.module.head_weights()
        return {"margin": self.margin_weights}

    def critic_inputs(self, games: BatchEnv | TorchBatchEnv, hidden_cards: Any) -> Any:
        if self._has_critic or self.has_extra_loss:
            return games.state()
        return hidden_cards if self._has_suit_forward else None

    def features(self, observations: Tensor, for_critic: Tensor | None = None) -> Any:
        """`Features`, `Inputs` or `SuitInputs`. `for_critic` comes from `critic_inputs`."""
        if self._has_suit_forward and not self.has_extra_loss:
            return self.module.features(observations, for_critic)
        states = observations[:, :0] if for_critic is None else for_critic
        if not self._has_suit_forward:
            return Inputs(observations, states)
        hidden_cards = None if for_critic is None else _hidden_cards(states)
        features = self.module.features(observations, hidden_cards)
        return SuitInputs._make([observations, states, *features])

    def predict(
        self, inputs: Any, legal: Tensor | None = None, *, fixed_shapes: bool = False
    ) -> Output:
        if self._has_suit_forward:
            return self.module.predict(inputs, legal, fixed_shapes=fixed_shapes)
        observations, states = inputs
        logits, module_value = self(observations)
        if self._has_critic and states.shape[1] > 0:
            value = self._critic_value(states)
        else:
            value = module_value
            # This value is trained on the returns, so the margin's loss must not change it.
            module_value = module_value.detach()
        lead = TRICKS_TO_WIN * (observations[:, _TRICKS] - observations[:, _OPPONENT_TRICKS])
        margin = self.margin_weights[0] * lead + self.margin_weights[1] * module_value
        return Output(logits, value, margin)

    def _critic_value(self, states: Tensor) -> Tensor:
        """The mover's value (N,) in `states` (N, S). The module's `critic` gives seat 0's."""
        answer = self._call(self.module.critic, states)
        for_seat0 = self._checked("critic's values", answer, (states.shape[0],))
        return for_seat0 * (2 * states[:, _TO_MOVE] - 1)

    def _checked(self, what: str, tensor: Any, shape: tuple[int, ...]) -> Tensor:
        """`tensor` as float32 of `shape`. Axes of length 1 may be missing or added."""
        squeezed_shape = tuple(length for length in shape if length != 1)
        if isinstance(tensor, Tensor) and tensor.squeeze().shape == squeezed_shape:
            return tensor.float().reshape(shape)
        found = tuple(tensor.shape) if isinstance(tensor, Tensor) else type(tensor).__name__
        raise InputError(f"{self.config.module}'s {what} must have shape {shape}, not {found}")


def _lazy_tensors(module: nn.Module) -> list[str]:
    """The names of the parameters and buffers that have no shape yet."""
    tensors = module.state_dict(keep_vars=True)
    return [name for name, tensor in tensors.items() if nn.parameter.is_lazy(tensor)]


def _is_close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True)


def _hidden_cards(states: Tensor) -> Tensor:
    """What `BatchEnv.hidden_cards` gives (N, 3, 52) in the games that have `states` (N, S)."""
    # A state is seat 0's observation, followed by the cards that seat 0 cannot see.
    hand0 = states[:, LAYOUT["hand"]]
    hand1, face_down0, face_down1, _ = states[:, OBSERVATION_SIZE:].split(CARDS, dim=1)
    from_seat0 = torch.stack([hand1, face_down0, face_down1], dim=1)
    from_seat1 = torch.stack([hand0, face_down1, face_down0], dim=1)
    return torch.where(states[:, _TO_MOVE, None, None] > 0, from_seat0, from_seat1)
