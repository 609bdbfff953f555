"""Exact best responses to an agent, in one round of a small game."""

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
from turnover_agents.parallel.pieces import can_travel, deals_in_a_piece
from turnover_agents.parallel.workers import Jobs, Report, workers_for
from turnover_env.errors import InputError, count
from turnover_env.options import GameOptions
from turnover_env.size import Size

MAX_SAMPLES = 10_000
# A best response exploits the noise in sampled frequencies too, so few samples overestimate.
ENOUGH_SAMPLES = 100
_ASKED_AGAIN = 128  # of each batch of positions, to notice an agent that plays at random
_TOLERATED_SHARE = 1e-3  # of those that may differ, since rounding can decide a near tie
_PIECES = 16
Plan = Callable[[Subgame], np.ndarray]  # gives each sequence's reach probability (S,)


def exploitability(
    agent: Player,
    *,
    reward: str = "win",
    samples: int = 1,
    seed: int = 0,
    progress: Callable[[float], object] | None = None,
    jobs: Jobs = 1,
    **size: Any,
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
        **size: `suits`, `ranks`, `piles`, `hand_cards`, `follow` and `trump`.

    Returns:
        NashConv / 2. It is 0 at an equilibrium.

    Raises:
        ValueError: The game is invalid or too large, or the agent has a memory, or gives an illegal
            card or invalid probabilities.
    """
    options, samples = exact_options(reward, size), count("samples", samples, 1, MAX_SAMPLES)
    player = pinned(agent, options)
    seat, every = _checked_seat(player, options, seed), all_rows(options.size)

    def report(subgames: int) -> None:
        if progress:
            progress(subgames / len(every))

    with workers_for(jobs) as workers:
        if isinstance(player, AgentRecord) and can_travel(player, seat.agent):
            # A fast agent's answers serve many subgames of a piece, so quick work is left whole.
            is_fast = deals_in_a_piece([player], options) == LARGEST_PIECE
            length = len(every) if is_fast and is_quick(options.size) else -(-len(every) // _PIECES)
            pieces = [
                (start, every[start : start + length]) for start in range(0, len(every), length)
            ]
            work = partial(_gains_of_piece, player, options, samples, seed)
            gains = list(chain.from_iterable(workers.map(work, pieces, report)))
        else:
            gains = _gains(seat, options, samples, every, report)
    return float(sum(gains) / len(every))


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
    plan, gains = _plan(seat, options, samples), []
    for rows in subgames:
        subgame = build_subgame(options.size, rows, options.reward)
        gains.append(respond(subgame.tree, plan(subgame))[0].mean())
        report(1)
    return gains


def best_response(
    agent: Player, *, reward: str = "win", samples: int = 1, seed: int = 0, **size: Any
) -> Agent:
    """The deterministic agent that wins the `exploitability` of `agent`, for the same arguments.

    It asks `agent` as it meets each pair of rows, so an agent object must not change meanwhile.
    """
    options, samples = exact_options(reward, size), count("samples", samples, 1, MAX_SAMPLES)
    return _BestResponse(_checked_seat(agent, options, seed), options, samples, seed)


class _BestResponse(TableAgent):
    def __init__(self, rival: Seat, options: GameOptions, samples: int, seed: int) -> None:
        self._rival, self._options, self._samples = rival, options, samples
        self._plan = _plan(rival, options, samples)
        self._tables: dict[Rows, Table] = {}
        self.seed(seed)

    def __getstate__(self) -> dict[str, Any]:
        """The plan is a local function, which pickle cannot store."""
        return {name: value for name, value in vars(self).items() if name != "_plan"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._plan = _plan(self._rival, self._options, self._samples)

    def check_game(self, size: Size) -> None:
        if size != self._options.size:
            raise InputError(f"this best response is for {self._options.size}, and not for {size}")

    def table(self, size: Size, rows: Rows) -> Table:
        self.check_game(size)
        if rows not in self._tables:
            subgame = build_subgame(size, rows, self._options.reward)
            self._tables[rows] = Table.of(subgame, respond(subgame.tree, self._plan(subgame))[1])
        return self._tables[rows]


def _checked_seat(player: Player, options: GameOptions, seed: int) -> Seat:
    require_small(options.size)
    return take_seat(player, options, seed)


def _refusing_randomness(
    chances: Callable[..., np.ndarray], name: str
) -> Callable[..., np.ndarray]:
    """`chances`, which raises an InputError once its answers have failed to repeat."""
    asked = differing = 0

    def checked(seen: np.ndarray, masks: np.ndarray) -> np.ndarray:
        nonlocal asked, differing
        first, again = chances(seen, masks), chances(seen[:_ASKED_AGAIN], masks[:_ASKED_AGAIN])
        asked += len(again)
        differing += int((first[:_ASKED_AGAIN] != again).any(axis=1).sum())
        if differing > 2 + _TOLERATED_SHARE * asked:
            raise InputError(
                f"agent {name!r} does not always play the same card in a position, and has no "
                f"probabilities(). Give it that method, or set samples to {ENOUGH_SAMPLES} or more"
            )
        return first

    return checked


def _plan(seat: Seat, options: GameOptions, samples: int) -> Plan:
    agent = seat.agent
    if isinstance(agent, Mixture):
        # A member plays a whole round, so it is the reach probabilities that are averaged.
        plans = [_plan(member, options, samples) for member in agent.members]
        return lambda subgame: agent.weights @ [plan(subgame) for plan in plans]
    chances = policy_of(seat, options, samples)
    if samples < ENOUGH_SAMPLES and not states_policy(agent):
        chances = _refusing_randomness(chances, seat.name)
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
