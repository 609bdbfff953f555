"""The one table of the kinds of agent."""

from dataclasses import dataclass
from typing import Any

from turnover_agents.core.checkpoint_files import shipped_checkpoints
from turnover_env.options import GameOptions

LARGEST_PIECE = 2048
BARE_NETWORK = "network"  # as the option `agent`: the network without a user's agent around it


@dataclass(frozen=True)
class Kind:
    """What is known of an agent before it is loaded."""

    name: str
    # `module:attribute` in this package. It is imported late, since many load torch or numba.
    factory: str = ""
    is_named_so: bool = False  # whether `name` is also the name of its agent
    network_options: tuple[str, ...] = ()  # the factory's arguments that are networks
    text_options: tuple[str, ...] = ()  # other options whose values are never numbers or dates
    runs_code: bool = False  # whether loading it imports a user's code
    calls_server: bool = False
    # The paired deals that one process plays at a time. Each piece has its own seeds.
    piece_deals: int = LARGEST_PIECE


def _shipped(name: str, factory: str, **more: Any) -> Kind:
    return Kind(name, factory, is_named_so=True, **more)


RANDOM = _shipped("random", "heuristics.baselines:RandomAgent")
GREEDY = _shipped("greedy", "heuristics.baselines:GreedyAgent")
EXPERT = _shipped("expert", "heuristics.expert:ExpertAgent")
ROLLOUT = _shipped("rollout", "search.classic:RolloutAgent", piece_deals=16)
ISMCTS = _shipped("ismcts", "search.classic:IsmctsAgent", piece_deals=16)
SEARCH = _shipped(
    "search", "search.guided:SearchAgent", network_options=("network",), piece_deals=8
)
NASH = _shipped("nash", "exact.nash:NashAgent")
LLM = Kind(
    "llm",
    "text.llm:ServedModel",
    is_named_so=True,
    text_options=("model", "log", "system", "key_variable"),
    calls_server=True,
)
# The source of these three is their `network`.
POLICY = Kind("policy network", "networks.network_agent:policy_agent", network_options=("network",))
VALUE = Kind(
    "value network",
    "search.expectimax:ExpectimaxAgent",
    network_options=("network", "prior"),
    piece_deals=64,
)
# A user's agent, which its option `agent` names, around that network.
OWN_AGENT = Kind(
    "network in a user's agent",
    network_options=("network",),
    text_options=("agent",),
    piece_deals=32,
)
FACTORY = Kind("factory", runs_code=True, piece_deals=128)  # a user's `module:factory`
MIXTURE = Kind("mixture")
MODULE = Kind("torch module")  # given from Python
OBJECT = Kind("agent object")  # likewise

KINDS = (
    RANDOM, GREEDY, EXPERT, ROLLOUT, ISMCTS, SEARCH, NASH, LLM, POLICY, VALUE, OWN_AGENT, FACTORY,
    MIXTURE, MODULE, OBJECT,
)  # fmt: skip
NAMED_KINDS = {kind.name: kind for kind in KINDS if kind.is_named_so}
BASELINES = RANDOM.name, GREEDY.name, EXPERT.name


def shipped_names() -> list[str]:
    """Every name that loads an agent without options."""
    local = [name for name, kind in NAMED_KINDS.items() if not kind.calls_server]
    return [*local, *shipped_checkpoints()]


def distinct_names() -> list[str]:
    """One name for each shipped player of the full game. The latest networks have no number."""
    networks = shipped_checkpoints()
    shortest = {file: name for name, file in reversed(networks.items())}
    others = [name for name in shipped_names() if name not in (*networks, NASH.name)]
    return [*others, *sorted(shortest.values())]


def round_reward(options: GameOptions) -> str:
    """What a round of this game is best played for: "tricks" or "win".

    A match is won on tricks, and a stake by winning the round.
    """
    if options.reward == "stake":
        return "win"
    return "tricks" if options.is_match else options.reward
