"""Every training setting: its default, its limits and its one description."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PrivateAttr,
    create_model,
    model_validator,
)

from turnover_agents.core.kinds import BASELINES
from turnover_agents.core.user_code import IMPORT_NAME
from turnover_agents.evaluation.arena import MAX_DEALS
from turnover_env.errors import whole_number
from turnover_env.options import GameOptions
from turnover_env.size import FULL, LIMITS, Size, with_whole_layout
from turnover_train.config.objects import name_objects, with_objects

MAX_STEPS = 10**13
MAX_ROLLOUT = 1 << 21
MAX_NESTING = 100
# The shipped algorithms: each one's module in `algorithms`, and its class.
ALGORITHMS = {"ppo": "PPO", "dmc": "DMC", "nfsp": "NFSP", "imitation": "Imitation", "td": "TD"}


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _import_name(name: str) -> str:
    if name and not IMPORT_NAME.fullmatch(name):
        raise ValueError("should have the form module:name, as in my_file:MyClass")
    return name


def _algorithm_name(name: str) -> str:
    if name not in ALGORITHMS and not IMPORT_NAME.fullmatch(name):
        raise ValueError(f"should be {', '.join(ALGORITHMS)}, or your own as my_file:MyClass")
    return name


def _whole(value: Any) -> Any:
    """Let a quoted "1e6" be a count, as a bare 1e6 is."""
    return whole_number(value) if isinstance(value, str) else _not_boolean(value)


def _storable(value: Any, path: str = "", depth: int = 0) -> Any:
    """Refuse the options that a run's config.toml could not hold."""
    if value is None and depth:
        raise ValueError(f"has None at {path[1:]}, which TOML cannot hold: make that the default")
    if isinstance(value, dict | list):
        if depth >= MAX_NESTING:
            raise ValueError(f"nests more than {MAX_NESTING} tables or lists")
        for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
            _storable(entry, f"{path}.{key}", depth + 1)
    return value


Count = Annotated[int, BeforeValidator(_whole)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Share = Annotated[Number, Field(ge=0, le=1)]
Table = Annotated[dict[str, JsonValue], Field(max_length=64), BeforeValidator(_storable)]


class Schedule(NamedTuple):
    """The settings that change during a run: floats, or tensors () for the torch engine."""

    learning_rate: Any
    entropy: Any
    kl: Any


class _RunKeys(BaseModel):
    """The keys that come before the game's options."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    format_version: Literal[1] = 1
    """Version of this file format."""
    seed: Count = Field(default=0, ge=0, le=2**63 - 1)
    """Fixes the deals, the first weights and every random choice."""
    steps: Count = Field(default=3_000_000, ge=1, le=MAX_STEPS)
    """Cards played in training, over all ranks. The run ends with the update that reaches it."""


# Where training has its own default or description for an option of the game.
_GAME_KEY_CHANGES: dict[str, dict[str, Any]] = {
    "episode": {
        "default": "round",
        "description": "The episode kind. Only a network trained on matches sees the score.",
    },
    "reward": {
        "default": "tricks",
        "description": "The reward to maximize. `tricks` learns fastest.",
    },
    "stake": {
        "description": "What a round pays under the `stake` reward. Learning does not depend on "
        "its size."
    },
    "suits": {"description": "Suits in the deck. The next three keys set the rest of the layout."},
    "piles": {"default": FULL.piles},
    "hand_cards": {"default": FULL.hand_cards},
}


def _game_key(option: Any) -> Any:
    """The pydantic type and field for a field of `GameOptions`."""
    key = {"default": option.default, **option.metadata, **_GAME_KEY_CHANGES.get(option.name, {})}
    if choices := key.pop("choices", None):
        return Literal[key["default"], *choices], Field(**key)  # lists the default first
    return Count if option.type is int else Number, Field(**key)


# Training plays only legal cards, so `illegal` is no key.
_GAME_KEYS = {each.name: _game_key(each) for each in fields(GameOptions) if each.name != "illegal"}

if TYPE_CHECKING:  # type checkers cannot follow `create_model`

    class _GameKeys(_RunKeys, GameOptions): ...  # type: ignore[misc]

else:
    _GameKeys = create_model("_GameKeys", __base__=_RunKeys, **_GAME_KEYS)


class Config(_GameKeys):  # type: ignore[misc]
    """A training run's settings. A step is one card played."""

    width: Count = Field(default=64, ge=1, le=1024)
    """Units that describe each suit."""
    context: Count = Field(default=64, ge=1, le=2048)
    """Units that describe the whole table."""
    blocks: Count = Field(default=2, ge=1, le=16)
    """Exchanges between the suits and the table."""
    module: Annotated[str, AfterValidator(_import_name)] = ""
    """Your own torch module, as `file:Class`, in place of the network that the last three keys
    describe."""
    module_options: Table = Field(default={})
    """Keyword arguments for that module: `{ width = 256 }`. Without a module, any options that you
    have added to the built-in network."""
    start_from: str = ""
    """A checkpoint, run folder or shipped network to take the first weights from. Its shape
    replaces `width`, `context`, `blocks` and `module_options`."""

    algorithm: Annotated[str, AfterValidator(_algorithm_name)] = "ppo"
    """`ppo`, `dmc`, `nfsp`, `imitation`, `td`, or your own as `file:Class`."""
    algorithm_options: Table = Field(default={})
    """That algorithm's own options: `{ epsilon = 0.1 }`."""
    games: Count = Field(default=2048, ge=1, le=1 << 17)
    """Games played side by side, shared out among the ranks."""
    horizon: Count = Field(default=12, ge=1, le=4096)
    """The learner's decisions in each game between updates."""
    epochs: Count = Field(default=1, ge=1, le=100)
    """Passes over each update's decisions."""
    minibatch: Count = Field(default=4096, ge=1, le=1 << 16)
    """Decisions in a gradient step, shared out among the ranks."""
    gamma: Share = 1.0
    """Discount per decision."""
    gae_lambda: Share = 0.9
    """GAE's λ: 0 trusts the critic, and 1 the rewards."""
    hindsight: bool = True
    """The critic also sees the hidden cards, which takes luck out of the advantages. The policy
    never does."""
    clip: Number = Field(default=0.4, gt=0, le=1000)
    """PPO's limit on the change in a card's probability ratio."""
    value_weight: Number = Field(default=1.0, ge=0, le=1000)
    """Weight of the critic's loss."""
    margin_weight: Number = Field(default=1.0, ge=0, le=1000)
    """Weight of the loss that trains `expected_margin`."""
    outcome_weight: Number = Field(default=0.0, ge=0, le=1000)
    """Weight of the loss that trains `outcome_probabilities`; 0 for a network without that head."""

    optimizer: Literal["muon", "adam"] = "muon"
    """`muon` orthogonalizes the updates of the hidden layers, and leaves the rest to Adam."""
    learning_rate: Number = Field(default=0.02, gt=0, le=1)
    """Step size at the start."""
    final_learning_rate: Number = Field(default=0.0, ge=0, le=1)
    """Step size at the end. Every schedule runs in a straight line."""
    weight_decay: Share = 0.05
    """Each gradient step shrinks the hidden layers by this times the learning rate."""
    max_grad_norm: Number = Field(default=1.0, gt=0, le=1e9)
    """Longer gradients are scaled down to this norm."""
    entropy: Number = Field(default=0.08, ge=0, le=100)
    """Weight of the entropy bonus at the start: a pull toward uniform play."""
    final_entropy: Number = Field(default=0.015, ge=0, le=100)
    """Its weight at the end."""
    kl: Number = Field(default=0.0, ge=0, le=100)
    """Weight at the start of KL(new ‖ old), a pull toward the policy that played the games."""
    final_kl: Number = Field(default=0.0, ge=0, le=100)
    """Its weight at the end."""

    opponents: dict[str, Share] = Field(default={}, max_length=64)
    """Agents to train against, each with its share of the games: `{ expert = 0.2 }`."""
    pool_share: Share = 0.0
    """Share of the games played against past snapshots. The games left over are self-play."""
    pool_size: Count = Field(default=4, ge=1, le=64)
    """Snapshots in the pool. A new one replaces the oldest."""
    pool_every: Count = Field(default=500_000, ge=1, le=MAX_STEPS)
    """Steps between snapshots."""
    opponents_from: Count = Field(default=0, ge=0, le=MAX_STEPS)
    """The step at which `opponents` and the pool take their seats. Until then all is self-play."""

    eval_opponents: list[str] = Field(default=list(BASELINES), max_length=64)
    """Agents that strength is measured against."""
    eval_every: Count = Field(default=500_000, ge=0, le=MAX_STEPS)
    """Steps between measurements, with one more at the end; 0 for none."""
    eval_deals: Count = Field(default=250, ge=1, le=MAX_DEALS)
    """Paired deals in each measurement. Matches to more than 100 get fewer, in proportion."""
    eval_deterministic: bool = False
    """Whether a network that would sample plays its likeliest card in those measurements, and in
    the final table. That compares it fairly with agents that always play their best card."""
    report_deals: Count = Field(default=2000, ge=0, le=MAX_DEALS)
    """The same for the table that `turnover train` ends with, in the run's game; 0 for no table."""
    checkpoint_every: Count = Field(default=500_000, ge=1, le=MAX_STEPS)
    """Steps between checkpoints, with one more at the start, the end and any interruption."""
    keep_checkpoints: Count = Field(default=3, ge=1, le=10_000)
    """How many of the latest checkpoints are kept."""
    milestone_every: Count = Field(default=0, ge=0, le=MAX_STEPS)
    """Steps between agents that are kept for good; 0 for none."""
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d{1,3})?)$")
    """`cpu`, `cuda`, `cuda:N`, or `auto` for CUDA when it is there."""
    engine: Literal["auto", "numpy", "torch"] = "auto"
    """Where the games run: in `numpy` on the CPU, or in `torch` on the device. `auto` takes
    `torch` on a GPU."""
    compile: bool = False
    """Runs the `torch` engine, the network and the loss through `torch.compile`. That is faster on
    a GPU, after a minute or two of compiling."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The arithmetic of the hidden layers in training; weights and play stay in float32.
    `bfloat16` is faster on hardware that has it, and much slower on any other. `auto` takes it on
    such hardware, except for your own `module`, and for a `ValueNetwork` on a CPU."""
    threads: Count = Field(default=0, ge=0, le=1024)
    """Threads for each rank. 0 chooses them from the sizes of the network and the minibatch, within
    `OMP_NUM_THREADS` or else the rank's part of the allowed CPUs."""

    # The classes and agents that were given from Python, by the names that stand for them above.
    _objects: dict[str, Any] = PrivateAttr(default_factory=dict)
    _preset_keys: frozenset[str] = PrivateAttr(default=frozenset())

    @model_validator(mode="wrap")
    @classmethod
    def _complete(cls, settings: Any, check: Callable[[Any], Self]) -> Self:
        if not isinstance(settings, Mapping):
            return check(settings)
        named, objects = name_objects(settings)
        if ("piles" in named) != ("hand_cards" in named):
            named |= with_whole_layout({key: _whole(named[key]) for key in LIMITS if key in named})
        config = check(named)
        config._objects = objects
        return config

    def __eq__(self, other: object) -> bool:
        """An object counts by its name, which is all that a stored config has of it."""
        return isinstance(other, Config) and self.model_dump() == other.model_dump()

    @property
    def preset_keys(self) -> frozenset[str]:
        """The keys whose values come from a shipped preset, and not from the user."""
        return self._preset_keys

    def given(self, name: str) -> Any:
        """The class or the agent that `name` stands for, if it came from Python, or else `name`."""
        return self._objects.get(name, name)

    def settings(self) -> dict[str, Any]:
        """Every key, with those objects in the place of their names. They make an equal config."""
        return with_objects(self.model_dump(), self._objects)

    def __repr_args__(self) -> list[tuple[str, Any]]:
        """Only the keys that differ from their defaults."""
        return [(k, v) for k, v in self if v != type(self).model_fields[k].default]

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.games * self.horizon > MAX_ROLLOUT:
            raise ValueError(f"games * horizon must be at most {MAX_ROLLOUT:,}")
        if self.pool_share + sum(self.opponents.values()) > 1 + 1e-9:
            raise ValueError("pool_share and the shares of opponents must add up to at most 1")
        if self.outcome_weight and self.module:
            raise ValueError("outcome_weight needs the built-in network, not a module")
        _ = self.game
        return self

    @property
    def game(self) -> GameOptions:
        """The options of the game that the run trains on."""
        return GameOptions(**{name: getattr(self, name) for name in _GAME_KEYS})

    @property
    def size(self) -> Size:
        """The size of that game."""
        return self.game.size

    @property
    def reward_unit(self) -> float:
        """The game's reward that counts as 1 in training: a win, the stake, or four tricks."""
        return {"win": 1, "tricks": 4, "stake": self.stake}[self.reward]

    def scheduled(self, name: str, step: int) -> float:
        """The value at `step` of a setting that has a `final_` twin."""
        start, end = getattr(self, name), getattr(self, f"final_{name}")
        return start + (end - start) * min(step / self.steps, 1.0)

    def schedule(self, step: int) -> Schedule:
        """All those values."""
        return Schedule(*(self.scheduled(name, step) for name in Schedule._fields))


# These leave the method as it is. Some change the rounding or the random choices.
BOOKKEEPING = frozenset(
    {
        "eval_opponents", "eval_every", "eval_deals", "report_deals", "checkpoint_every",
        "keep_checkpoints", "milestone_every", "device", "engine", "compile", "precision",
        "threads",
    }
)  # fmt: skip
CHANGEABLE_ON_RESUME = BOOKKEEPING | {"steps"}  # which stretches the schedules
