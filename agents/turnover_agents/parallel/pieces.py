"""Which agents may play in other processes, and how much work one piece holds."""

from collections.abc import Iterable

from turnover_agents.core import kinds
from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.core.mixture import Mixture
from turnover_agents.core.seat import has_memory
from turnover_agents.text.text_agent import TextAgent
from turnover_env.options import GameOptions

_ROUNDS_IN_A_MATCH = 8  # about; a power of two, so that pieces divide a batch


def can_travel(player: object, agent: object) -> bool:
    """Whether another process may load the `pinned` player again. `agent` is it, as loaded here.

    Any other player keeps one instance for all of its games, in the calling process.
    """
    if not isinstance(player, AgentRecord):
        return False
    for leaf in player.spec.leaves():
        is_only_here = leaf.target is not None or any(
            code.startswith("__main__:") for code in leaf.code_names()
        )
        # Each process would take its own share of a GPU's memory.
        if is_only_here or leaf.options.get("device", "cpu") != "cpu":
            return False
    members = [seat.agent for seat in agent.members] if isinstance(agent, Mixture) else [agent]
    return not any(isinstance(each, TextAgent) or has_memory(each) for each in members)


def deals_in_a_piece(players: Iterable[AgentRecord], options: GameOptions) -> int:
    """A few seconds of play for the slowest of `players`. Results depend on this number."""
    deals = min(leaf.kind.piece_deals for player in players for leaf in player.spec.leaves())
    is_slow = deals < kinds.LARGEST_PIECE
    return max(deals // _ROUNDS_IN_A_MATCH, 1) if options.is_match and is_slow else deals
