"""Complete deals that are consistent with observations, as a BatchEnv."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from turnover_agents.core.validation import observation_rows
from turnover_agents.search.legal_cards import card_sets
from turnover_env import LAYOUT, BatchEnv, errors, rules
from turnover_env.batch import env_from_games
from turnover_env.cards import CARDS
from turnover_env.engine.bits import size
from turnover_env.engine.episodes import MAX_GAMES
from turnover_env.engine.games import Games
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import read
from turnover_env.engine.sampling import ANY_HAND, sample_worlds
from turnover_env.errors import InputError
from turnover_env.observation import TIMES
from turnover_env.options import GameOptions, Setup
from turnover_env.view import View, by_setup, decode_observation, require_shown

_DEFAULT_TARGET = 100


@compiled
def _first_unplayable(observations: np.ndarray) -> int:
    """The index of the first observation that is not of a round in progress, or -1."""
    beneath = np.empty(CARDS, np.int8)
    times = np.empty(TIMES, np.uint8)
    for row in range(len(observations)):
        known = read(observations[row], beneath, times)
        is_over = rules.round_over(known.position.tricks0, known.position.tricks1, known.length)
        # Each unseen card is either face down or in the opponent's hand.
        cards_add_up = size(known.unseen) == size(known.covers) + known.secret_size
        hand_is_possible = size(known.maybe_secret) >= known.secret_size
        if is_over or not cards_add_up or not hand_is_possible:
            return row
    return -1


def playable_rows(observations: ArrayLike) -> np.ndarray:
    """`observations` as contiguous float32 (N, D), for compiled code, which checks no bounds.

    Raises InputError unless each is from a round in progress.
    """
    rows = np.require(observation_rows(observations), requirements=["C", "W"])
    row = _first_unplayable(rows)
    if row >= 0:
        raise InputError(f"observation {row} is not of a round in progress")
    return rows


@compiled
def _first_impossible_hand(observations: np.ndarray, hands: np.ndarray) -> int:
    """The index of the first of the sets `hands` (N,) that the opponent cannot hold, or -1."""
    beneath = np.empty(CARDS, np.int8)
    times = np.empty(TIMES, np.uint8)
    for row in range(len(observations)):
        known = read(observations[row], beneath, times)
        impossible_cards = hands[row] & ~known.maybe_secret
        if impossible_cards or size(hands[row]) != known.secret_size:
            return row
    return -1


def _checked_hands(rows: np.ndarray, hands: ArrayLike) -> np.ndarray:
    """The masks `hands` (N, 52) as sets (N,), if each is possible for its row of `rows` (N, D)."""
    masks = np.atleast_2d(hands)
    if masks.shape != (len(rows), CARDS):
        raise InputError(f"hands must have shape ({len(rows)}, {CARDS}), not {masks.shape}")
    sets = card_sets(masks)
    row = _first_impossible_hand(rows, sets)
    if row >= 0:
        raise InputError(
            f"hand {row} is not possible: it must have as many cards as the opponent's hand, all "
            "unseen, and none of a suit that the opponent has failed to follow"
        )
    return sets


def _has_the_turn(view: View) -> bool:
    """Whether the plays so far leave the observer to move."""
    if not view.plays:
        return not view.dealer
    if view.led is not None:
        return not view.plays[-1].own
    lead, reply = view.plays[-2:]
    variant = Setup(follow=view.follow, trump=view.trump).variant
    reply_wins = (rules.beaters(lead.card, variant) >> reply.card) & 1
    return reply.own if reply_wins else lead.own


def _refuse_forfeits(rows: np.ndarray) -> None:
    """Raise InputError if an observer should be to move and is not, as happens after a forfeit."""
    not_to_move = np.flatnonzero(rows[:, LAYOUT["to_move"].start] == 0)
    for row in not_to_move:
        if _has_the_turn(decode_observation(rows[row])):
            raise InputError(f"observation {row} is of an episode that has ended by a forfeit")


def _as_env(worlds: Games, options: dict[str, Any], rng: np.random.Generator) -> BatchEnv:
    """A `BatchEnv` of `worlds`. Raises InputError if the user's `options` contradict them."""
    # The target of a single round is 0.
    is_match = bool(worlds.target.any())
    if is_match and not worlds.target.all():
        raise InputError("the observations must be all of matches or all of single rounds")
    require_shown(worlds.setup, options)

    # An observation shows only the points needed, so the scores follow from the choice of target.
    needed = worlds.target[:, None] - worlds.score
    defaults = {"target": int(needed.max(initial=_DEFAULT_TARGET)), "autoreset": False}
    settings = defaults | options | asdict(worlds.setup)
    target = GameOptions(target=settings["target"]).target
    if needed.max() > target:
        raise InputError(f"target must be at least the {needed.max()} points still needed")
    scores = target - needed if is_match else np.zeros_like(needed)

    episode = "match" if is_match else "round"
    requested_episode = settings.pop("episode", episode)
    if requested_episode != episode:
        raise InputError(f"the observation is of a {episode}, not a {requested_episode}")
    return env_from_games(worlds, scores, int(rng.integers(2**63)), episode=episode, **settings)


def sample_deals(
    observations: ArrayLike,
    count: int,
    *,
    hands: ArrayLike | None = None,
    seed: int | None = None,
    **options: Any,
) -> BatchEnv:
    """Sample the hidden cards of observations, uniformly among the deals that fit them.

    The size of the game, its rules, the episode kind and the points needed come from the
    observations.

    Args:
        observations: float32 (D,) or (N, D), from rounds in progress.
        count: The number of deals for each observation.
        hands: Masks (N, 52) of the opponent's hand for each observation, such as those of
            `opponent_hands`. Only the face-down cards are then sampled.
        seed: Fixes the deals, and the decks of any later rounds.
        **options: Passed to `BatchEnv`. `autoreset` is False by default.

    Returns:
        A `BatchEnv` of N * count games, with the observer in seat 0. Game `i` belongs to
        observation `i // count`. Its `current()` gives the step to play from.

    Raises:
        ValueError: An observation is not from a round in progress, the observations differ in their
            game or episode kind, an option contradicts them, N * count is not in 1..2**20, a hand
            is not possible, or `target` is below the points needed.
    """
    rows = playable_rows(np.atleast_2d(observations))
    if len(list(by_setup(rows))) != 1:
        raise InputError(
            "there must be at least one observation, and all must share one size of game and one "
            "rule set"
        )
    _refuse_forfeits(rows)
    count = errors.count("count", count, 1, MAX_GAMES // len(rows))
    rng = np.random.default_rng(seed)
    hand_sets = np.full(len(rows), ANY_HAND) if hands is None else _checked_hands(rows, hands)
    worlds = sample_worlds(rows, hand_sets[:, None].repeat(count, axis=1), rng)
    return _as_env(worlds, options, rng)
