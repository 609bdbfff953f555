"""The table of the kinds of agent, with what is known of each before it is loaded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnover_agents.core.checkpoint_files import shipped_checkpoints
from turnover_env.options import GameOptions

LARGEST_PIECE = 2048  # paired deals in one piece of an evaluation, for a fast agent
# The option `agent=network` loads a checkpoint's network without the user's agent around it.
BARE_NETWORK = "network"


@dataclass(frozen=True)
class Kind:
    """One kind of agent: how it is created, which options it takes, and what it needs."""

    name: str
    # `module:attribute` in this package. It is imported late, since many load torch or numba.
    factory: str = ""
    loads_by_name: bool = False  # whether `load_agent(name)` loads this kind
    network_options: tuple[str, ...] = ()  # the factory's arguments that are networks
    text_options: tuple[str, ...] = ()  # other options whose values are never numbers or dates
    runs_code: bool = False  # whether loading it imports a user's code
    calls_server: bool = False  # whether it sends requests to a server as it plays
    # The paired deals that one process plays at a time. Each piece has its own seeds. A smaller
    # piece lets more cores share a job, but gives a network smaller batches, which cost more.
    piece_deals: int = LARGEST_PIECE


def _shipped(name: str, factory: str, **more: Any) -> Kind:
    return Kind(name, factory, loads_by_name=True, **more)


RANDOM = _shipped("random", "heuristics.baselines:RandomAgent")
GREEDY = _shipped("greedy", "heuristics.baselines:GreedyAgent")
EXPERT = _shipped("expert", "heuristics.expert:ExpertAgent")
ROLLOUT = _shipped("rollout", "search.classic:RolloutAgent", piece_deals=16)
ISMCTS = _shipped("ismcts", "search.classic:IsmctsAgent", piece_deals=16)
SEARCH = _shipped(
    "search", "search.guided:SearchAgent", network_options=("network",), piece_deals=32
)
NASH = _shipped("nash", "exact.nash:NashAgent")
LLM = Kind(
    "llm",
    "text.llm:ServedModel",
    loads_by_name=True,
    text_options=("model", "log", "system", "key_variable"),
    calls_server=True,
)
# The next three are named by a checkpoint, which becomes their option `network`.
POLICY = Kind("policy network", "networks.network_agent:policy_agent", network_options=("network",))
VALUE = Kind(
    "value network",
    "search.expectimax:ExpectimaxAgent",
    network_options=("network", "prior"),
    piece_deals=128,
)
# A user's agent that plays with a checkpoint's network. The option `agent` names its class.
OWN_AGENT = Kind(
    "network in a user's agent",
    network_options=("network",),
    text_options=("agent",),
    piece_deals=128,
)
FACTORY = Kind("factory", runs_code=True, piece_deals=128)  # a user's `module:factory`
MIXTURE = Kind("mixture")
# The last two have no name. They are objects that are passed from Python.
MODULE = Kind("torch module")
OBJECT = Kind("agent object")

KINDS = (
    RANDOM, GREEDY, EXPERT, ROLLOUT, ISMCTS, SEARCH, NASH, LLM, POLICY, VALUE, OWN_AGENT, FACTORY,
    MIXTURE, MODULE, OBJECT,
)  # fmt: skip
NAMED_KINDS = {kind.name: kind for kind in KINDS if kind.loads_by_name}
BASELINES = RANDOM.name, GREEDY.name, EXPERT.name


def shipped_names() -> list[str]:
    """Every name that loads an agent without options."""
    local = [name for name, kind in NAMED_KINDS.items() if not kind.calls_server]
    return [*local, *shipped_checkpoints()]


def distinct_names() -> list[str]:
    """One name for each shipped player of the full game. The latest networks have no number."""
    networks = shipped_checkpoints()
    shortest: dict[Path, str] = {}
    for name, file in networks.items():  # the names without a number come first
        shortest.setdefault(file, name)
    others = [name for name in shipped_names() if name not in (*networks, NASH.name)]
    return [*others, *sorted(shortest.values())]


def round_reward(options: GameOptions) -> str:
    """What a player should maximize in one round of this game: "tricks" or "win".

    A match is won on tricks, and a stake by winning the round.
    """
    if options.reward == "stake":
        return "win"
    return "tricks" if options.is_match else options.reward
