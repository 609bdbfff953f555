"""Complete deals that are consistent with observations, as a BatchEnv."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from turnover_agents.core.validation import observation_rows
from turnover_env import LAYOUT, BatchEnv, errors, rules
from turnover_env.batch import env_from_games
from turnover_env.cards import CARDS, card_masks
from turnover_env.engine.bits import size
from turnover_env.engine.episodes import MAX_GAMES
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import read
from turnover_env.engine.sampling import ANY_HAND, sample_worlds
from turnover_env.errors import InputError
from turnover_env.observation import TIMES, variants
from turnover_env.options import GameOptions
from turnover_env.size import Size
from turnover_env.view import View, by_size, decode_observation, require_shown


@compiled
def _first_unplayable(observations: np.ndarray) -> int:
    beneath, times = np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8)
    for row in range(len(observations)):
        known = read(observations[row], beneath, times)
        if (
            rules.round_over(known.position.tricks0, known.position.tricks1, known.length)
            or size(known.unseen) != size(known.covers) + known.secret_size
            or size(known.maybe_secret) < known.secret_size
        ):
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


def legal_masks(rows: np.ndarray) -> np.ndarray:
    """The legal cards, bool (N, 52), of the observers of `rows` (N, D), who are to move."""
    hand, row = ((rows[:, LAYOUT[name]] != 0) @ (1 << np.arange(CARDS)) for name in ("hand", "row"))
    led = rows[:, LAYOUT["led"]]
    suit_led = rules.suit_cards(rules.suit_of(led.argmax(axis=1))) * led.any(axis=1)
    by_variant = [rules.replies(hand | row, hand, suit_led, v) for v in range(rules.VARIANTS)]
    return card_masks(np.choose(variants(rows), by_variant)) != 0


@compiled
def _first_impossible(observations: np.ndarray, hands: np.ndarray) -> int:
    beneath, times = np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8)
    for row in range(len(observations)):
        known = read(observations[row], beneath, times)
        if hands[row] & ~known.maybe_secret or size(hands[row]) != known.secret_size:
            return row
    return -1


def _checked_hands(rows: np.ndarray, hands: ArrayLike) -> np.ndarray:
    """The masks `hands` (N, 52) as sets (N,), if each is possible for its row of `rows` (N, D)."""
    masks = np.atleast_2d(hands) != 0
    if masks.shape != (len(rows), CARDS):
        raise InputError(f"hands must have shape ({len(rows)}, {CARDS}), not {masks.shape}")
    sets = masks @ (1 << np.arange(CARDS))
    if (row := _first_impossible(rows, sets)) >= 0:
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
    variant = Size(follow=view.follow, trump=view.trump).variant
    return (reply if rules.beaters(lead.card, variant) >> reply.card & 1 else lead).own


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
        **options: Go to `BatchEnv`. `autoreset` is False by default.

    Returns:
        A `BatchEnv` of N * count games, with the observer in seat 0. Game `i` belongs to
        observation `i // count`. Its `current()` gives the step to play from.

    Raises:
        ValueError: An observation is not from a round in progress, the observations differ in their
            game or episode kind, an option contradicts them, N * count is not in 1..2**20, a hand
            is not possible, or `target` is below the points needed.
    """
    rows = playable_rows(np.atleast_2d(observations))
    if len(list(by_size(rows))) != 1:
        raise InputError(
            "there must be at least one observation, and all of one size of game and one rule set"
        )
    for row in np.flatnonzero(rows[:, LAYOUT["to_move"].start] == 0):
        if _has_the_turn(decode_observation(rows[row])):
            raise InputError(f"observation {row} is of an episode that has ended by a forfeit")
    count = errors.count("count", count, 1, MAX_GAMES // len(rows))
    rng = np.random.default_rng(seed)
    held = np.full(len(rows), ANY_HAND) if hands is None else _checked_hands(rows, hands)
    worlds = sample_worlds(rows, held[:, None].repeat(count, axis=1), rng)
    if worlds.target.any() != worlds.target.all():
        raise InputError("the observations must be all of matches or all of single rounds")
    is_match = bool(worlds.target.any())
    needed = worlds.target[:, None] - worlds.score
    settings = {"target": int(needed.max(initial=100)), "autoreset": False, **options}
    require_shown(worlds.size, options)
    settings |= asdict(worlds.size)
    if needed.max() > (target := GameOptions(target=settings["target"]).target):
        raise InputError(f"target must be at least the {needed.max()} points still needed")
    episode = "match" if is_match else "round"
    if (asked := settings.pop("episode", episode)) != episode:
        raise InputError(f"the observation is of a {episode}, not a {asked}")
    score = (target - needed) * is_match
    return env_from_games(worlds, score, int(rng.integers(2**63)), episode=episode, **settings)
