"""Which agents may play in other processes, and how many deals make one piece of work.

A piece is the unit of work that is given to one process.
"""

from collections.abc import Iterable

from turnover_agents.core import kinds
from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.core.mixture import Mixture
from turnover_agents.core.seat import has_memory
from turnover_agents.text.text_agent import TextAgent
from turnover_env.options import GameOptions


def can_run_in_worker(player: object, agent: object) -> bool:
    """Whether `player` can be loaded again in another process, and play some of its games there.

    If not, one instance plays all of its games, in the calling process.

    Args:
        player: The agent's record. Anything else cannot be loaded again.
        agent: That player, as loaded in this process.
    """
    if not isinstance(player, AgentRecord):
        return False
    for leaf in player.spec.leaves():
        is_python_object = leaf.target is not None
        if is_python_object or any(code.startswith("__main__:") for code in leaf.code_names()):
            return False  # Another process could not import it.
        if leaf.options.get("device", "cpu") != "cpu":
            return False  # Each process would take its own share of a GPU's memory.
    members = [seat.agent for seat in agent.members] if isinstance(agent, Mixture) else [agent]
    return not any(isinstance(member, TextAgent) or has_memory(member) for member in members)


def deals_in_a_piece(players: Iterable[AgentRecord], options: GameOptions) -> int:
    """The number of deals that the slowest of `players` plays at a time.

    Each piece has its own seeds for the agents, so results depend on this number.
    """
    deals = min(leaf.kind.piece_deals for player in players for leaf in player.spec.leaves())
    is_slow = deals < kinds.LARGEST_PIECE
    if options.is_match and is_slow:
        # A match has about eight rounds, but a piece that small would make the batches too costly.
        return deals // 2
    return deals
