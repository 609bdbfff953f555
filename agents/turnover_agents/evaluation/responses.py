"""Exact best responses to an agent, in one round of a small game."""

from collections.abc import Callable
from typing import Any

import numpy as np

from turnover_agents.core.mixture import Mixture
from turnover_agents.core.protocol import Agent
from turnover_agents.core.seat import Seat
from turnover_agents.core.validation import policy_of, states_policy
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
# A best response exploits the noise in sampled frequencies too, so few samples overestimate.
ENOUGH_SAMPLES = 100
_ASKED_AGAIN = 128  # of each batch of positions, to notice an agent that plays at random
_TOLERATED_SHARE = 1e-3  # of those that may differ, since rounding can decide a near tie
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
            One that plays at random needs 100 or more, and the result is then a little too high.
        seed: Seeds the agent's random choices.
        progress: Called with each further share of the work that is done.
        **size: `suits`, `ranks`, `piles`, `hand_cards`, `follow` and `trump`.

    Returns:
        NashConv / 2. It is 0 at an equilibrium.

    Raises:
        ValueError: The game is invalid or too large, or the agent has a memory, or gives an illegal
            card or invalid probabilities.
    """
    options, samples = exact_options(reward, size), count("samples", samples, 1, MAX_SAMPLES)
    plan, total = _plan(_checked_seat(agent, options, seed), options, samples), 0.0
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
