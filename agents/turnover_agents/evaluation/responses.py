"""Exact best responses to an agent, in one round of a small game."""

from collections.abc import Callable
from typing import Any

import numpy as np

from turnover_agents.core.mixture import Mixture
from turnover_agents.core.protocol import Agent
from turnover_agents.core.seat import Seat
from turnover_agents.core.validation import policy_of
from turnover_agents.exact.cfr import exact_options
from turnover_agents.exact.limits import require_small
from turnover_agents.exact.nash import Table, TableAgent
from turnover_agents.exact.sequence_form import reach, respond
from turnover_agents.exact.tree import Rows, Subgame, all_rows, build_subgame
from turnover_agents.loading import Player, take_seat
from turnover_env.errors import InputError, count
from turnover_env.options import GameOptions
from turnover_env.size import Size

MAX_SAMPLES = 10_000
Plan = Callable[[Subgame], np.ndarray]  # gives each sequence's reach probability (S,)


def exploitability(
    agent: Player,
    *,
    reward: str = "win",
    samples: int = 1,
    seed: int = 0,
    progress: Callable[[float], object] | None = None,
    **size: Any,
) -> float:
    """What a best response wins against an agent in one round of a small game, exactly.

    Args:
        agent: An agent, a mixture, or a name that `load_agent` accepts.
        reward: "win", with a win as 1 and a loss as -1, or "tricks" for the margin.
        samples: How often an agent without `probabilities`, or a deterministic one, is asked at
            each information state, from 1 to 10,000. Its policy is the frequency of its answers.
        seed: Seeds the agent's random choices.
        progress: Called with each further share of the work that is done.
        **size: `suits`, `ranks`, `piles`, `hand_cards`, `follow` and `trump`.

    Returns:
        NashConv / 2. It is 0 at an equilibrium.

    Raises:
        ValueError: The game is invalid or too large, or the agent has a memory, or gives an illegal
            card or invalid probabilities.
    """
    options = exact_options(reward, size)
    plan, total = _checked_plan(agent, options, samples, seed), 0.0
    for rows in (every := all_rows(options.size)):
        subgame = build_subgame(options.size, rows, reward)
        total += respond(subgame.tree, plan(subgame))[0].mean()
        if progress:
            progress(1 / len(every))
    return float(total / len(every))


def best_response(
    agent: Player, *, reward: str = "win", samples: int = 1, seed: int = 0, **size: Any
) -> Agent:
    """The deterministic agent that wins the `exploitability` of `agent`, for the same arguments.

    It asks `agent` as it meets each pair of rows, so an agent object must not change meanwhile.
    """
    options = exact_options(reward, size)
    return _BestResponse(_checked_plan(agent, options, samples, seed), options, seed)


class _BestResponse(TableAgent):
    def __init__(self, plan: Plan, options: GameOptions, seed: int) -> None:
        self._plan, self._options = plan, options
        self._tables: dict[Rows, Table] = {}
        self.seed(seed)

    def check_game(self, size: Size) -> None:
        if size != self._options.size:
            raise InputError(f"this best response is for {self._options.size}, and not for {size}")

    def table(self, size: Size, rows: Rows) -> Table:
        self.check_game(size)
        if rows not in self._tables:
            subgame = build_subgame(size, rows, self._options.reward)
            self._tables[rows] = Table.of(subgame, respond(subgame.tree, self._plan(subgame))[1])
        return self._tables[rows]


def _checked_plan(player: Player, options: GameOptions, samples: int, seed: int) -> Plan:
    require_small(options.size)
    samples = count("samples", samples, 1, MAX_SAMPLES)
    return _plan(take_seat(player, options, seed), options, samples)


def _plan(seat: Seat, options: GameOptions, samples: int) -> Plan:
    agent = seat.agent
    if isinstance(agent, Mixture):
        # A member plays a whole round, so it is the reach probabilities that are averaged.
        plans = [_plan(member, options, samples) for member in agent.members]
        return lambda subgame: agent.weights @ [plan(subgame) for plan in plans]
    chances = policy_of(seat, options, samples)
    known: dict[int, int] = {}  # by position: its row in `policies`
    policies = np.empty((0, len(options.size.cards)))

    def ask(subgame: Subgame, infosets: np.ndarray) -> np.ndarray:
        """The probabilities (K, C) of the deck's cards, with NaN for those that are not legal."""
        parts = (
            np.where(masks, chances(seen, masks), np.nan)[:, options.size.cards]
            for seen, masks in subgame.observations(infosets)
        )
        return np.concatenate([policies[:0], *parts])

    def ask_once(subgame: Subgame) -> np.ndarray:
        """The same for every infoset. Most share their position with one that was asked before."""
        nonlocal policies
        positions, firsts, copies = np.unique(
            subgame.positions, return_index=True, return_inverse=True
        )
        old = len(known)
        rows = np.array([known.setdefault(each, len(known)) for each in positions.tolist()], int)
        if len(known) > len(policies):
            policies = np.resize(policies, (2 * len(known), policies.shape[1]))
        policies[old : len(known)] = ask(subgame, firsts[rows >= old])
        return policies[rows[copies]]

    def plan(subgame: Subgame) -> np.ndarray:
        if getattr(agent, "ignores_history", False):
            policy = ask_once(subgame)
        else:
            policy = ask(subgame, np.arange(len(subgame.keys)))
        return reach(subgame.tree, np.concatenate([np.ones(2), policy[~np.isnan(policy)]]))

    return plan
