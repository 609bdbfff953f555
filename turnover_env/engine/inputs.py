"""Checks on what callers pass to `reset` and `step`, made before anything is changed."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from turnover_env import rules
from turnover_env.cards import CARDS, SUIT_NAMES, card_name, has_card
from turnover_env.engine import dealing
from turnover_env.errors import InputError, integer
from turnover_env.options import MAX_TARGET, GameOptions

MAX_SCORE = 100 * MAX_TARGET
_ANY_LENGTH = -1  # in a shape, the axis that counts rounds


class Start(NamedTuple):
    """The `options` of a reset, for N games."""

    dealer: np.ndarray | None  # (N,), or None to draw it from the seed
    decks: np.ndarray  # int8 (N, R, C) for C cards; R may be 0
    scores: np.ndarray  # (N, 2)


def array(name: str, value: Any, kinds: str = "iu") -> np.ndarray:
    """`value` as an array whose dtype is of one of numpy's `kinds`: "iu" or "b"."""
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
    """Check one seed for the whole batch, or a sequence with a seed or None for each game.

    Returns:
        Each game's seed, uint64 (games,), and whether it was given one, bool (games,).
    """
    given = np.ones(games, bool)
    if isinstance(seed, list | tuple | range):
        given = np.array([each is not None for each in seed])
        # They are converted singly, since numpy turns a mix of small and 64-bit seeds into floats.
        seed = np.fromiter((0 if each is None else checked_seed(each) for each in seed), np.uint64)
    if np.ndim(seed) == 0:
        return dealing.spread_seed(checked_seed(seed), 0, games), given
    seeds = per_game("seed", seed, games)
    checked_seed(int(seeds.min()))
    return seeds.astype(np.uint64), given


def checked_seed(seed: Any) -> int:
    """`seed` as a plain int. Raises InputError unless it is an integer in 0..2**64 - 1."""
    return integer("seed", seed, 0, dealing.MAX_SEED)


def seats(seat: Any, games: int) -> np.ndarray:
    """One seat, or one for each game, as int64 (games,)."""
    if np.ndim(seat) == 0:
        seat = np.full(games, seat)
    result = per_game("seat", seat, games)
    if ((result != 0) & (result != 1)).any():
        raise InputError("seat must be 0 or 1")
    return result.astype(np.int64)


def _chosen_rows(name: str, value: Any, shape: tuple[int, ...], chosen: np.ndarray) -> np.ndarray:
    """An option's values (K, *shape) for the K games that are marked in `chosen`, bool (N,).

    `value` has `shape` if it applies to every game, and otherwise the shape (N, *shape).
    """
    given = array(name, value)
    rows = given
    if given.ndim == len(shape):
        rows = np.broadcast_to(given, chosen.shape + given.shape)
    wanted = chosen.shape + shape
    fits = rows.ndim == len(wanted) and all(
        length in (_ANY_LENGTH, actual) for length, actual in zip(wanted, rows.shape, strict=True)
    )
    if not fits:
        shown = wanted if len(chosen) > 1 else shape
        text = str(shown).replace(str(_ANY_LENGTH), "rounds")
        raise InputError(f"{name} must have shape {text}, not {given.shape}")
    return rows[chosen]


def _dealers(value: Any, chosen: np.ndarray) -> np.ndarray | None:
    """The checked option `dealer` of the chosen games, int64 (K,), or None if it was not given."""
    if value is None:
        return None
    dealers = _chosen_rows("dealer", value, (), chosen).astype(np.int64)
    if ((dealers != 0) & (dealers != 1)).any():
        raise InputError("dealer must be seat 0 or 1")
    return dealers


def _decks(value: Any, chosen: np.ndarray, cards: np.ndarray) -> np.ndarray:
    """The checked option `decks` of the chosen games, int8 (K, R, C), for the deck `cards` (C,)."""
    if value is None or not array("decks", value).size:
        return np.zeros((chosen.sum(), 0, len(cards)), np.int8)
    decks = _chosen_rows("decks", value, (_ANY_LENGTH, len(cards)), chosen)
    if (np.sort(decks, axis=2) != cards).any():
        wanted = "0..51" if len(cards) == CARDS else cards.tolist()
        raise InputError(f"each of the decks must be a permutation of {wanted}")
    return decks.astype(np.int8)


def _scores(value: Any, chosen: np.ndarray, target: int) -> np.ndarray:
    """The checked option `scores` of the chosen games, int64 (K, 2)."""
    if value is None:
        return np.zeros((chosen.sum(), 2), np.int64)
    scores = _chosen_rows("scores", value, (2,), chosen)
    if ((scores < 0) | (scores > MAX_SCORE)).any():
        raise InputError(f"scores must be in 0..{MAX_SCORE}")
    decided = rules.match_over(scores[:, 0], scores[:, 1], target)
    if decided.any():
        raise InputError(f"scores {scores[decided][0].tolist()} already decide a match to {target}")
    return scores.astype(np.int64)


def start(options: Mapping[str, Any] | None, chosen: np.ndarray, game: GameOptions) -> Start:
    """The options of the games marked in `chosen`, bool (N,).

    Unknown keys are ignored, because PettingZoo's own tests pass some.
    """
    if options is None:
        options = {}
    if not isinstance(options, Mapping):
        raise InputError(f"options must be a dict, not {type(options).__name__}")
    return Start(
        dealer=_dealers(options.get("dealer"), chosen),
        decks=_decks(options.get("decks"), chosen, game.setup.cards),
        scores=_scores(options.get("scores"), chosen, game.target),
    )


def starting_scores(scores: Any, game: GameOptions) -> tuple[int, int]:
    """The scores of seats 0 and 1 from which one game starts. Only a match can have any."""
    first, second = _scores(scores, np.ones(1, bool), game.target)[0].tolist()
    if (first or second) and not game.is_match:
        raise InputError("starting scores need a match, and the episode is a round")
    return first, second


def rule_against(p: rules.Position, card: int, variant: int) -> str:
    """Why the mover of one game may not play `card`. The text reveals no hidden card."""
    if has_card(p.played, card):
        return "it has already been played"
    if has_card(p.playable & p.owned, card):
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
