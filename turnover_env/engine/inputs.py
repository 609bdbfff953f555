"""Checks on what callers pass to `reset` and `step`, made before anything is changed."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from turnover_env import rules
from turnover_env.cards import CARDS, SUIT_NAMES, card_name
from turnover_env.engine import dealing
from turnover_env.errors import InputError, integer
from turnover_env.options import MAX_TARGET, GameOptions

MAX_SCORE = 100 * MAX_TARGET


class Start(NamedTuple):
    """The `options` of a reset, for N games."""

    dealer: np.ndarray | None  # (N,), or None to draw it from the seed
    decks: np.ndarray  # int8 (N, R, C) for C cards; R may be 0
    scores: np.ndarray  # (N, 2)


def array(name: str, value: Any, kinds: str = "iu") -> np.ndarray:
    """`value` as an array whose dtype is of one of numpy's `kinds`."""
    try:
        result = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} must have rows of equal length") from None
    if result.size and result.dtype.kind not in kinds:
        wanted = "booleans" if kinds == "b" else "integers"
        raise InputError(f"{name} must hold {wanted}, not {result.dtype}")
    return result


def per_game(name: str, value: Any, games: int, kinds: str = "iu") -> np.ndarray:
    """`value` as an array (games,)."""
    result = array(name, value, kinds)
    if result.shape != (games,):
        raise InputError(f"{name} must have shape ({games},), not {result.shape}")
    return result


def game_seeds(seed: Any, games: int) -> tuple[np.ndarray, np.ndarray]:
    """One seed, or one for each game, as uint64 (games,); and which are not None, bool (games,)."""
    given = np.ones(games, bool)
    if isinstance(seed, list | tuple | range):
        # One by one, since numpy turns a list that mixes small and 64-bit seeds into floats.
        given = np.array([one is not None for one in seed])
        numbers = (0 if one is None else integer("seed", one, 0, dealing.MAX_SEED) for one in seed)
        seed = np.fromiter(numbers, np.uint64)
    if np.ndim(seed) == 0:
        return dealing.spread_seed(integer("seed", seed, 0, dealing.MAX_SEED), 0, games), given
    seeds = per_game("seed", seed, games)
    integer("seed", int(seeds.min()), 0, dealing.MAX_SEED)
    return seeds.astype(np.uint64), given


def seats(seat: Any, games: int) -> np.ndarray:
    """One seat, or one for each game, as int64 (games,)."""
    result = per_game("seat", np.full(games, seat) if np.ndim(seat) == 0 else seat, games)
    if ((result != 0) & (result != 1)).any():
        raise InputError("seat must be 0 or 1")
    return result.astype(np.int64)


def _option(name: str, value: Any, shape: tuple[int, ...], chosen: np.ndarray) -> np.ndarray:
    """The `chosen` games' rows of an option that has `shape` (-1 is free) for one game."""
    given = array(name, value)
    rows = np.broadcast_to(given, chosen.shape + given.shape) if given.ndim == len(shape) else given
    wanted = chosen.shape + shape
    if rows.ndim != len(wanted) or any(
        size not in (-1, actual) for size, actual in zip(wanted, rows.shape, strict=True)
    ):
        text = str(wanted if len(chosen) > 1 else shape).replace("-1", "rounds")
        raise InputError(f"{name} must have shape {text}, not {given.shape}")
    return rows[chosen]


def start(options: Mapping[str, Any] | None, chosen: np.ndarray, game: GameOptions) -> Start:
    """The options of the games marked in `chosen`, bool (N,).

    Unknown keys are ignored, because PettingZoo's own tests pass some.
    """
    if options is None:
        options = {}
    if not isinstance(options, Mapping):
        raise InputError(f"options must be a dict, not {type(options).__name__}")
    games, target, cards = int(chosen.sum()), game.target, game.size.cards
    dealer, decks, scores = None, np.zeros((games, 0, len(cards))), np.zeros((games, 2))
    if options.get("dealer") is not None:
        dealer = _option("dealer", options["dealer"], (), chosen).astype(np.int64)
        if ((dealer != 0) & (dealer != 1)).any():
            raise InputError("dealer must be seat 0 or 1")
    if options.get("decks") is not None and array("decks", options["decks"]).size:
        decks = _option("decks", options["decks"], (-1, len(cards)), chosen)
        if (np.sort(decks, axis=2) != cards).any():
            wanted = "0..51" if len(cards) == CARDS else cards.tolist()
            raise InputError(f"each of the decks must be a permutation of {wanted}")
    if options.get("scores") is not None:
        scores = _option("scores", options["scores"], (2,), chosen)
        if ((scores < 0) | (scores > MAX_SCORE)).any():
            raise InputError(f"scores must be in 0..{MAX_SCORE}")
        decided = rules.match_over(scores[:, 0], scores[:, 1], target)
        if decided.any():
            raise InputError(
                f"scores {scores[decided][0].tolist()} already decide a match to {target}"
            )
    return Start(dealer, decks.astype(np.int8), scores.astype(np.int64))


def starting_scores(scores: Any, game: GameOptions) -> tuple[int, int]:
    """The scores of seats 0 and 1 from which one game starts. Only a match can have any."""
    first, second = start({"scores": scores}, np.ones(1, bool), game).scores[0].tolist()
    if (first or second) and not game.is_match:
        raise InputError("starting scores need a match, and the episode is a round")
    return first, second


def rule_against(p: rules.Position, card: int, variant: int) -> str:
    """Why the mover of one game may not play `card`. The text reveals no hidden card."""
    if p.played >> card & 1:
        return "it has already been played"
    if (p.playable & p.owned) >> card & 1:
        duty = "follow suit from the hand" if variant & rules.HAND_FOLLOWS else "follow suit"
        return f"{SUIT_NAMES[rules.suit_of(p.last)]} were led, and the player must {duty}"
    return "only a player's own face-up and hand cards are playable"


def broken_rule(p: rules.Position, card: int, variant: int) -> str:
    """The error message for an illegal `card`."""
    rule = rule_against(p, card, variant)
    return f"player_{p.mover} cannot play {card_name(card)} (card {card}): {rule}"


def refuse_card(game: int, fields: list[int], card: int, variant: int) -> NoReturn:
    """Raise the error for an illegal `card` in a batch's `game`, whose position is `fields`."""
    integer(f"game {game}: a card", card, 0, CARDS - 1)
    raise InputError(f"game {game}: {broken_rule(rules.Position(*fields), card, variant)}")
