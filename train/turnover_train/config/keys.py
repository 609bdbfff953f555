"""Every training setting, with its default, its limits and its description.

The docstrings of the keys are the manual's table, which `config_reference` prints.
"""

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
from turnover_env.options import LIMITS, STANDARD_SETUP, GameOptions, Setup, with_whole_layout
from turnover_train.config.objects import name_objects, with_objects

MAX_STEPS = 10**13
MAX_ROLLOUT = 1 << 21  # decisions in one update
MAX_NESTING = 100  # levels of tables and lists in an option
# The class of each shipped algorithm, by its name, which is also the name of its module.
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
    """Accept a quoted "1e6" as a count, just as a bare 1e6 is accepted."""
    return whole_number(value) if isinstance(value, str) else _not_boolean(value)


def _storable(value: Any, path: str = "", depth: int = 0) -> Any:
    """Refuse options that a run's config.toml could not hold. `path` leads to `value`."""
    if value is None and depth > 0:
        raise ValueError(f"has None at {path[1:]}, which TOML cannot hold: make that the default")
    if isinstance(value, dict | list):
        if depth >= MAX_NESTING:
            raise ValueError(f"nests more than {MAX_NESTING} tables or lists")
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        for key, entry in entries:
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
    """The first keys. They are in a base class so that they are listed before the game's keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    format_version: Literal[1] = 1
    """The version of the config file's format."""
    seed: Count = Field(default=0, ge=0, le=2**63 - 1)
    """The random seed, which fixes the deals, the initial weights and every random choice."""
    steps: Count = Field(default=3_000_000, ge=1, le=MAX_STEPS)
    """The length of the run, in cards played by all its processes together. The run ends with the
    update that reaches this number."""


# The game's keys are the fields of `GameOptions`. These have another default or description here.
_GAME_KEY_CHANGES: dict[str, dict[str, Any]] = {
    "episode": {
        "default": "round",
        "description": "Whether an episode is one round or a whole match. Only a network that is "
        "trained on matches sees the score.",
    },
    "reward": {
        "default": "tricks",
        "description": "The reward that training maximizes. Learning is fastest with `tricks`.",
    },
    "stake": {
        "description": "What a round pays under the `stake` reward. Learning does not depend on "
        "its size."
    },
    "suits": {
        "description": "The number of suits in the deck. With `ranks`, `piles` and `hand_cards`, "
        "it sets the size of the game."
    },
    "piles": {"default": STANDARD_SETUP.piles},
    "hand_cards": {"default": STANDARD_SETUP.hand_cards},
}


def _game_key(option: Any) -> Any:
    """The pydantic type and field for a field of `GameOptions`."""
    changes = _GAME_KEY_CHANGES.get(option.name, {})
    arguments = {"default": option.default, **option.metadata, **changes}
    choices = arguments.pop("choices", None)
    if choices:
        # Literal drops repeats, so this moves the default to the front of the choices.
        return Literal[arguments["default"], *choices], Field(**arguments)
    number_type = Count if option.type is int else Number
    return number_type, Field(**arguments)


# Training plays only legal cards, so the option `illegal` is not a config key.
_GAME_KEYS = {
    option.name: _game_key(option) for option in fields(GameOptions) if option.name != "illegal"
}

if TYPE_CHECKING:  # type checkers cannot follow `create_model`

    class _GameKeys(_RunKeys, GameOptions): ...  # type: ignore[misc]

else:
    _GameKeys = create_model("_GameKeys", __base__=_RunKeys, **_GAME_KEYS)


class Config(_GameKeys):  # type: ignore[misc]
    """A training run's settings.

    A step is one card played. An update plays a batch of games for a while, and then learns from
    them. A rank is one of the processes of a run that `torchrun` starts; other runs have one rank.
    """

    width: Count = Field(default=64, ge=1, le=1024)
    """The number of hidden units with which the built-in network represents each suit."""
    context: Count = Field(default=64, ge=1, le=2048)
    """The number of hidden units with which the built-in network represents the position as a
    whole."""
    blocks: Count = Field(default=2, ge=1, le=16)
    """The depth of the built-in network. Each block passes information between the suits and the
    position as a whole."""
    module: Annotated[str, AfterValidator(_import_name)] = ""
    """Your own torch module, named as `file:Class`. It replaces the built-in network, so `width`,
    `context` and `blocks` do not apply."""
    module_options: Table = Field(default={})
    """Keyword arguments for your `module`, such as `{ width = 256 }`. Without a module, this sets
    any options that you have added to the built-in network."""
    start_from: str = ""
    """A checkpoint, run folder or shipped network from which to take the initial weights. Its shape
    replaces `width`, `context`, `blocks` and `module_options`."""

    algorithm: Annotated[str, AfterValidator(_algorithm_name)] = "ppo"
    """The learning algorithm: `ppo`, `dmc`, `nfsp`, `imitation`, `td`, or your own, named as
    `file:Class`."""
    algorithm_options: Table = Field(default={})
    """Options that belong to the chosen algorithm, such as `{ epsilon = 0.1 }`."""
    games: Count = Field(default=2048, ge=1, le=1 << 17)
    """The number of games that are played in parallel. A run with several processes divides the
    games among them."""
    horizon: Count = Field(default=12, ge=1, le=4096)
    """The number of decisions that the learner makes in each game between two updates."""
    epochs: Count = Field(default=1, ge=1, le=100)
    """The number of passes that an update makes over its decisions."""
    minibatch: Count = Field(default=4096, ge=1, le=1 << 16)
    """The number of decisions in one gradient step. A run with several processes divides the
    decisions among them."""
    gamma: Share = 1.0
    """The discount factor, which is applied once for each decision."""
    gae_lambda: Share = 0.9
    """The λ of generalized advantage estimation. At 0 the estimates rely on the critic, which
    predicts the rewards to come, and at 1 on the rewards that really followed."""
    hindsight: bool = True
    """Whether the critic also sees the hidden cards, which takes luck out of the advantages. The
    policy never sees them."""
    clip: Number = Field(default=0.4, gt=0, le=1000)
    """PPO's clipping range: how far from 1 the ratio of a card's new probability to its old one may
    move before the loss stops rewarding the change."""
    value_weight: Number = Field(default=1.0, ge=0, le=1000)
    """The weight of the critic's loss in the total loss."""
    margin_weight: Number = Field(default=1.0, ge=0, le=1000)
    """The weight of the loss that trains `expected_margin`, the network's prediction of the round's
    final difference in tricks."""
    outcome_weight: Number = Field(default=0.0, ge=0, le=1000)
    """The weight of the loss that trains `outcome_probabilities`, the network's prediction of the
    chance of each final margin. At 0 the network is built without that head."""

    optimizer: Literal["muon", "adam"] = "muon"
    """`muon` trains the hidden layers with Muon, which orthogonalizes their updates, and the other
    weights with Adam. `adam` trains all the weights with Adam."""
    learning_rate: Number = Field(default=0.02, gt=0, le=1)
    """The learning rate at the start of the run."""
    final_learning_rate: Number = Field(default=0.0, ge=0, le=1)
    """The learning rate at the end of the run. Like every setting that has a `final_` value, it
    changes linearly from the start to the end."""
    weight_decay: Share = 0.05
    """Each gradient step shrinks the weights of the hidden layers by a fraction, which is this
    number times the learning rate."""
    max_grad_norm: Number = Field(default=1.0, gt=0, le=1e9)
    """A gradient with a larger norm than this is scaled down to it."""
    entropy: Number = Field(default=0.08, ge=0, le=100)
    """The weight of the entropy bonus at the start of the run. The bonus pulls the policy toward
    uniformly random play, which keeps it exploring."""
    final_entropy: Number = Field(default=0.015, ge=0, le=100)
    """The weight of the entropy bonus at the end of the run."""
    kl: Number = Field(default=0.0, ge=0, le=100)
    """The weight of the penalty KL(new ‖ old) at the start of the run. The penalty keeps the policy
    near the one that played the update's games."""
    final_kl: Number = Field(default=0.0, ge=0, le=100)
    """The weight of the KL penalty at the end of the run."""

    opponents: dict[str, Share] = Field(default={}, max_length=64)
    """Fixed agents to train against, each with its share of the games, such as
    `{ expert = 0.2 }`."""
    pool_share: Share = 0.0
    """The share of the games that is played against a pool of snapshots, which are earlier copies
    of the learner. Games that go to neither the pool nor `opponents` are self-play."""
    pool_size: Count = Field(default=4, ge=1, le=64)
    """The number of snapshots in the pool. Once it is full, a new snapshot replaces the oldest."""
    pool_every: Count = Field(default=500_000, ge=1, le=MAX_STEPS)
    """The number of steps between two snapshots."""
    opponents_from: Count = Field(default=0, ge=0, le=MAX_STEPS)
    """The step at which `opponents` and the pool begin to play. Until then, every game is
    self-play."""

    eval_opponents: list[str] = Field(default=list(BASELINES), max_length=64)
    """The agents against which the learner's strength is measured during the run."""
    eval_every: Count = Field(default=500_000, ge=0, le=MAX_STEPS)
    """The number of steps between two measurements of strength. There is one more at the end of the
    run. 0 turns them off."""
    eval_deals: Count = Field(default=250, ge=1, le=MAX_DEALS)
    """The number of deals in each measurement. Each is played twice, with the seats swapped.
    Matches with a `target` above 100 get proportionally fewer deals."""
    eval_deterministic: bool = False
    """Whether the network plays its likeliest card, instead of sampling one, in the measurements
    and in the final table. That compares it fairly with agents that always play their best card."""
    report_deals: Count = Field(default=2000, ge=0, le=MAX_DEALS)
    """The number of deals for the table of results that `turnover train` prints at the end. They
    are played in the run's own game, and counted as `eval_deals` are. 0 turns the table off."""
    checkpoint_every: Count = Field(default=500_000, ge=1, le=MAX_STEPS)
    """The number of steps between two checkpoints. One is also saved at the start, at the end, and
    when the run is interrupted."""
    keep_checkpoints: Count = Field(default=3, ge=1, le=10_000)
    """The number of checkpoints to keep. Older ones are deleted."""
    milestone_every: Count = Field(default=0, ge=0, le=MAX_STEPS)
    """The number of steps between two milestones, which are copies of the agent that are never
    deleted. 0 turns them off."""
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d{1,3})?)$")
    """The device to train on: `cpu`, `cuda` or `cuda:N`. `auto` chooses CUDA if it is available."""
    engine: Literal["auto", "numpy", "torch"] = "auto"
    """What runs the games: `numpy` on the CPU, or `torch` on the training device. `auto` chooses
    `torch` on a GPU, and `numpy` otherwise."""
    compile: bool = False
    """Whether to run the `torch` engine, the network and the loss through `torch.compile`. That is
    faster on a GPU, after a minute or two of compiling."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The number format in which the hidden layers compute during training. The weights stay in
    float32, and so does play outside training. `bfloat16` is faster on hardware that supports it,
    and much slower on any other. `auto` chooses it on such hardware, except for your own `module`
    and for a `ValueNetwork` on a CPU."""
    threads: Count = Field(default=0, ge=0, le=1024)
    """The number of CPU threads for each process. At 0, the number is chosen from the sizes of the
    network and the minibatch, up to `OMP_NUM_THREADS` if that is set, and otherwise up to the
    process's share of the allowed CPUs."""

    # The classes and agents that were given from Python, by the names that stand for them above.
    _objects: dict[str, Any] = PrivateAttr(default_factory=dict)
    _preset_keys: frozenset[str] = PrivateAttr(default=frozenset())

    @model_validator(mode="wrap")
    @classmethod
    def _complete(cls, settings: Any, check: Callable[[Any], Self]) -> Self:
        """Name any Python objects, and fill in `piles` or `hand_cards` from the other one."""
        if not isinstance(settings, Mapping):
            return check(settings)
        named, objects = name_objects(settings)
        if ("piles" in named) != ("hand_cards" in named):
            layout = {key: _whole(named[key]) for key in LIMITS if key in named}
            named |= with_whole_layout(layout)
        config = check(named)
        config._objects = objects
        return config

    def __eq__(self, other: object) -> bool:
        """Python objects are compared by name, since a stored config has only their names."""
        return isinstance(other, Config) and self.model_dump() == other.model_dump()

    @property
    def preset_keys(self) -> frozenset[str]:
        """The keys whose values come from a shipped preset, and not from the user."""
        return self._preset_keys

    def given(self, name: str) -> Any:
        """The class or the agent that `name` stands for, if it came from Python, or else `name`."""
        return self._objects.get(name, name)

    def settings(self) -> dict[str, Any]:
        """Every key's value, with any Python objects in place of their names.

        A config that is made from these settings equals this one.
        """
        return with_objects(self.model_dump(), self._objects)

    def __repr_args__(self) -> list[tuple[str, Any]]:
        """Only the keys that differ from their defaults."""
        keys = type(self).model_fields
        return [(key, value) for key, value in self if value != keys[key].default]

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        """Refuse values that are valid alone but not together."""
        if self.games * self.horizon > MAX_ROLLOUT:
            raise ValueError(f"games * horizon must be at most {MAX_ROLLOUT:,}")
        if self.pool_share + sum(self.opponents.values()) > 1 + 1e-9:
            raise ValueError("pool_share and the shares of opponents must add up to at most 1")
        if self.outcome_weight and self.module:
            raise ValueError("outcome_weight needs the built-in network, not a module")
        _ = self.game  # building the game's options checks them
        return self

    @property
    def game(self) -> GameOptions:
        """The options of the game that the run trains on."""
        return GameOptions(**{name: getattr(self, name) for name in _GAME_KEYS})

    @property
    def setup(self) -> Setup:
        """The deck, layout and rules of the game that the run trains on."""
        return self.game.setup

    @property
    def reward_unit(self) -> float:
        """The game's reward that counts as 1 in training: a win, the stake, or four tricks."""
        return {"win": 1, "tricks": 4, "stake": self.stake}[self.reward]

    def scheduled(self, name: str, step: int) -> float:
        """The value at `step` of the setting `name`, which moves linearly to `final_<name>`."""
        start, end = getattr(self, name), getattr(self, f"final_{name}")
        return start + (end - start) * min(step / self.steps, 1.0)

    def schedule(self, step: int) -> Schedule:
        """The values at `step` of all the settings that change during a run."""
        return Schedule(*(self.scheduled(name, step) for name in Schedule._fields))


# These keys do not change the learning method, though some change the rounding or the random draws.
BOOKKEEPING = frozenset(
    {
        "eval_opponents", "eval_every", "eval_deals", "report_deals", "checkpoint_every",
        "keep_checkpoints", "milestone_every", "device", "engine", "compile", "precision",
        "threads",
    }
)  # fmt: skip
# Changing `steps` stretches or shortens the schedules for the rest of the run.
CHANGEABLE_ON_RESUME = BOOKKEEPING | {"steps"}
