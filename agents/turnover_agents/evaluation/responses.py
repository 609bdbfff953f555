"""Exact best responses to an agent, in one round of a small game."""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.core.kinds import LARGEST_PIECE
from turnover_agents.core.mixture import Mixture
from turnover_agents.core.protocol import Agent
from turnover_agents.core.seat import Seat
from turnover_agents.core.validation import policy_of, states_policy
from turnover_agents.evaluation.lineups import pinned
from turnover_agents.evaluation.pairing import agent_seed
from turnover_agents.exact.cfr import exact_options
from turnover_agents.exact.limits import is_quick, require_small
from turnover_agents.exact.nash import Table, TableAgent
from turnover_agents.exact.sequence_form import reach, respond
from turnover_agents.exact.tree import Rows, Subgame, all_rows, build_subgame
from turnover_agents.loading import Player, take_seat
from turnover_agents.parallel.pieces import can_run_in_worker, deals_in_a_piece
from turnover_agents.parallel.workers import Jobs, Report, workers_for
from turnover_env.errors import InputError, count
from turnover_env.options import GameOptions, Setup

MAX_SAMPLES = 10_000
# A best response exploits the noise in sampled frequencies too, so few samples overestimate.
ENOUGH_SAMPLES = 100
# To notice an agent that plays at random, this many positions of each batch are asked twice.
_ASKED_AGAIN = 128
# This share of the repeated answers may differ, since rounding can decide a near tie.
_TOLERATED_SHARE = 1e-3
_PIECES = 16  # the most pieces that the work is cut into

# From observations (N, 560) and masks (N, 52) to the probabilities (N, 52) of the cards.
Policy = Callable[[np.ndarray, np.ndarray], np.ndarray]
# From a subgame to an agent's realization plan: each sequence's reach probability (S,).
Plan = Callable[[Subgame], np.ndarray]


def exploitability(
    agent: Player,
    *,
    reward: str = "win",
    samples: int = 1,
    seed: int = 0,
    progress: Callable[[float], object] | None = None,
    jobs: Jobs = 1,
    **setup: Any,
) -> float:
    """What a best response wins against an agent in one round of a small game, exactly.

    Args:
        agent: An agent, a mixture, or a name that `load_agent` accepts.
        reward: "win", with a win as 1 and a loss as -1, or "tricks" for the margin.
        samples: How often an agent without `probabilities`, or a deterministic one, is asked at
            each information state, from 1 to 10,000. Its policy is the frequency of its answers.
            One that plays at random needs 100 or more, and the result is then a little too high.
        seed: Seeds the agent's random choices.
        progress: Called with each further share of the work that is done.
        jobs: As in `evaluate`.
        **setup: `suits`, `ranks`, `piles`, `hand_cards`, `follow` and `trump`.

    Returns:
        NashConv / 2. It is 0 at an equilibrium.

    Raises:
        ValueError: The game is invalid or too large, or the agent has a memory, or gives an illegal
            card or invalid probabilities.
    """
    options = exact_options(reward, setup)
    samples = count("samples", samples, 1, MAX_SAMPLES)
    player = pinned(agent, options)
    seat = _seat_in_small_game(player, options, seed)
    subgames = all_rows(options.setup)

    def report(finished: int) -> None:
        if progress:
            progress(finished / len(subgames))

    with workers_for(jobs) as workers:
        if isinstance(player, AgentRecord) and can_run_in_worker(player, seat.agent):
            pieces = _cut_into_pieces(subgames, player, options)
            work = partial(_gains_of_piece, player, options, samples, seed)
            gains = list(chain.from_iterable(workers.map(work, pieces, report)))
        else:
            gains = _gains(seat, options, samples, subgames, report)
    return float(sum(gains) / len(subgames))


def _cut_into_pieces(
    subgames: list[Rows], player: AgentRecord, options: GameOptions
) -> list[tuple[int, list[Rows]]]:
    """For each piece of the work, the index of its first subgame and its subgames."""
    # An agent's answers are reused only within a piece, so quick work is left whole.
    is_fast_agent = deals_in_a_piece([player], options) == LARGEST_PIECE
    if is_fast_agent and is_quick(options.setup):
        return [(0, subgames)]
    length = math.ceil(len(subgames) / _PIECES)
    return [(start, subgames[start : start + length]) for start in range(0, len(subgames), length)]


def _gains_of_piece(
    player: AgentRecord,
    options: GameOptions,
    samples: int,
    seed: int,
    piece: tuple[int, list[Rows]],
    report: Report,
) -> list[float]:
    start, subgames = piece
    seat = take_seat(player, options, agent_seed(seed, start) if start else seed)
    return _gains(seat, options, samples, subgames, report)


def _gains(
    seat: Seat, options: GameOptions, samples: int, subgames: list[Rows], report: Report
) -> list[float]:
    """What a best response wins in each of `subgames`, averaged over the two seats."""
    plan = _plan_of(seat, options, samples)
    gains = []
    for rows in subgames:
        subgame = build_subgame(options.setup, rows, options.reward)
        values, _ = respond(subgame.tree, plan(subgame))
        gains.append(values.mean())
        report(1)
    return gains


def best_response(
    agent: Player, *, reward: str = "win", samples: int = 1, seed: int = 0, **setup: Any
) -> Agent:
    """The deterministic agent that wins the `exploitability` of `agent`, for the same arguments.

    It asks `agent` for its policy whenever it meets a new pair of rows, so an agent object must
    not change while its best response is in use.
    """
    options = exact_options(reward, setup)
    samples = count("samples", samples, 1, MAX_SAMPLES)
    return _BestResponse(_seat_in_small_game(agent, options, seed), options, samples, seed)


class _BestResponse(TableAgent):
    """Computes its response to `rival` in each subgame when it first plays there."""

    def __init__(self, rival: Seat, options: GameOptions, samples: int, seed: int) -> None:
        self._rival = rival
        self._options = options
        self._samples = samples
        self._plan = _plan_of(rival, options, samples)
        self._tables: dict[Rows, Table] = {}
        self.seed(seed)

    def __getstate__(self) -> dict[str, Any]:
        # The plan is a local function, which pickle cannot store.
        return {name: value for name, value in vars(self).items() if name != "_plan"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._plan = _plan_of(self._rival, self._options, self._samples)

    def check_game(self, setup: Setup) -> None:
        if setup != self._options.setup:
            raise InputError(
                f"this best response is for {self._options.setup}, and not for {setup}"
            )

    def table(self, setup: Setup, rows: Rows) -> Table:
        self.check_game(setup)
        if rows not in self._tables:
            subgame = build_subgame(setup, rows, self._options.reward)
            _, response = respond(subgame.tree, self._plan(subgame))
            self._tables[rows] = Table.of(subgame, response)
        return self._tables[rows]


def _seat_in_small_game(player: Player, options: GameOptions, seed: int) -> Seat:
    require_small(options.setup)
    return take_seat(player, options, seed)


def _plan_of(seat: Seat, options: GameOptions, samples: int) -> Plan:
    """The function that gives the agent's realization plan in any subgame."""
    agent = seat.agent
    if isinstance(agent, Mixture):
        # A member plays a whole round, so it is the reach probabilities that are averaged.
        plans = [_plan_of(member, options, samples) for member in agent.members]
        return lambda subgame: agent.weights @ [plan(subgame) for plan in plans]
    policy: Policy = policy_of(seat, options, samples)
    if samples < ENOUGH_SAMPLES and not states_policy(agent):
        policy = _refusing_randomness(policy, seat.name)
    reader = _PolicyReader(policy, options.setup)

    def plan(subgame: Subgame) -> np.ndarray:
        if getattr(agent, "ignores_history", False):
            table = reader.read_by_position(subgame)
        else:
            table = reader.read(subgame, np.arange(len(subgame.keys)))
        # The two players' empty sequences come first, and then one for each legal card.
        probabilities = np.concatenate([np.ones(2), table[~np.isnan(table)]])
        return reach(subgame.tree, probabilities)

    return plan


def _refusing_randomness(policy: Policy, name: str) -> Policy:
    """`policy`, with a check that raises an InputError once too many repeated answers differ."""
    asked = 0
    differing = 0

    def checked(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        nonlocal asked, differing
        first = policy(observations, masks)
        again = policy(observations[:_ASKED_AGAIN], masks[:_ASKED_AGAIN])
        asked += len(again)
        differing += int((first[:_ASKED_AGAIN] != again).any(axis=1).sum())
        if differing > 2 + _TOLERATED_SHARE * asked:
            raise InputError(
                f"agent {name!r} does not always play the same card in a position, and has no "
                f"probabilities(). Give it that method, or set samples to {ENOUGH_SAMPLES} or more"
            )
        return first

    return checked


class _PolicyReader:
    """Reads a policy at information sets, as a table with a row for each set.

    A row has the probabilities of the deck's C cards, with NaN for those that are not legal.
    """

    def __init__(self, policy: Policy, setup: Setup) -> None:
        self._policy = policy
        self._cards = setup.cards
        self._cache = np.empty((0, len(setup.cards)))  # it has spare rows at its end
        self._cache_rows: dict[int, int] = {}  # each known position's row in the cache

    def read(self, subgame: Subgame, infosets: np.ndarray) -> np.ndarray:
        """The table (K, C) for the information sets with the indices `infosets` (K,)."""
        parts = [np.empty((0, len(self._cards)))]  # gives the shape if `infosets` is empty
        for observations, masks in subgame.observations(infosets):
            probabilities = np.where(masks, self._policy(observations, masks), np.nan)
            parts.append(probabilities[:, self._cards])
        return np.concatenate(parts)

    def read_by_position(self, subgame: Subgame) -> np.ndarray:
        """The table for all of a subgame's information sets, if the policy ignores the history.

        Each position is asked only once. Most occur in many information sets and subgames.
        """
        positions, first_infosets, position_of_infoset = np.unique(
            subgame.positions, return_index=True, return_inverse=True
        )
        known = self._cache_rows
        known_before = len(known)
        rows = np.array([known.setdefault(each, len(known)) for each in positions.tolist()], int)
        if len(known) > len(self._cache):
            self._cache = np.resize(self._cache, (2 * len(known), len(self._cards)))
        is_new = rows >= known_before
        self._cache[known_before : len(known)] = self.read(subgame, first_infosets[is_new])
        return self._cache[rows[position_of_infoset]]
