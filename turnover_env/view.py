"""An observation, decoded back to cards and numbers, and the game that it shows."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from turnover_env.cards import RANKS, SUITS
from turnover_env.errors import InputError, one_of
from turnover_env.observation import (
    LAYOUT,
    OBSERVATION_SIZE,
    RULE_FLAGS,
    STATE_SIZE,
    TIME_SCALE,
    decode_points,
    variants,
)
from turnover_env.options import CHOICES, Setup
from turnover_env.rules import TRICKS_TO_WIN


@dataclass(frozen=True, kw_only=True)
class Play:
    """A card played in this round.

    Attributes:
        card: Its number, in 0..51.
        own: The observer played it.
        from_hand: It came from a hand, and not from a row.
        turned: The card that lay under it, once that card has been turned; otherwise None.
    """

    card: int
    own: bool
    from_hand: bool
    turned: int | None


@dataclass(frozen=True, kw_only=True)
class View:
    """All that one player has seen of a round. Cards and suits are in ascending order.

    A name with `opponent_` is the opponent's value; the same name without it is the observer's.

    Attributes:
        hand: The cards in the hand.
        row: The face-up cards in the row.
        covering: The cards of either row that lie on a face-down card.
        led: The card led to the current trick, or None.
        led_uncovered: That card lay on a card which is still face down.
        voids: The suits that the hand is known to lack, since it failed to follow them.
        to_move: It is the observer's turn.
        dealer: The observer dealt.
        plays: The round's cards in the order of play, including `led`.
        tricks: The tricks taken in this round.
        tricks_needed: The further tricks that would win the round.
        match: The episode is a match.
        points_needed: The points that the score lacks to reach the target; 0 outside a match.
        deck_suits: The suits in the deck, in 0..3.
        deck_ranks: The ranks in the deck, in 0..12.
        follow: The cards that must follow suit: "playable" or "hand".
        trump: The trump suit: "spades" or "none".
    """

    hand: tuple[int, ...]
    row: tuple[int, ...]
    opponent_row: tuple[int, ...]
    covering: tuple[int, ...]
    led: int | None
    led_uncovered: bool
    opponent_hand_size: int
    voids: tuple[int, ...]
    opponent_voids: tuple[int, ...]
    to_move: bool
    dealer: bool
    plays: tuple[Play, ...]
    tricks: int
    opponent_tricks: int
    tricks_needed: int
    opponent_tricks_needed: int
    match: bool
    points_needed: int
    opponent_points_needed: int
    deck_suits: tuple[int, ...]
    deck_ranks: tuple[int, ...]
    follow: str
    trump: str


def by_setup(observations: np.ndarray) -> Iterator[tuple[Setup, np.ndarray]]:
    """Each game among `observations` (N, D), with its rules, and the indices of its rows."""

    def part(name: str) -> np.ndarray:
        return observations[:, LAYOUT[name]] != 0

    dealt_to_hand = part("hand") | (part("from_hand") & part("played"))
    # Every deck has spades and aces, whose flags show the rules instead.
    suit_counts = 1 + part("deck_suits")[:, :-1].sum(axis=1)
    rank_counts = 1 + part("deck_ranks")[:, :-1].sum(axis=1)
    hand_sizes = dealt_to_hand.sum(axis=1)
    games = np.column_stack([suit_counts, rank_counts, hand_sizes, variants(observations)])
    # A game's numbers are the digits of one key in base 64, since `unique` is slow on rows.
    place_values = 64 ** np.arange(games.shape[1])[::-1]
    _, first_rows, groups = np.unique(games @ place_values, return_index=True, return_inverse=True)
    for group, row in enumerate(first_rows):
        suits, ranks, hand_cards, _ = games[row].tolist()
        piles = (suits * ranks // 2 - hand_cards) // 2
        setup = Setup(suits, ranks, piles, hand_cards, **_rules_shown(observations[row]))
        yield setup, np.flatnonzero(groups == group)


def _rules_shown(observation: np.ndarray) -> dict[str, Any]:
    """The value of each rule of play, by its name, that an `observation` (D,) shows."""
    return {
        name: standard if observation[RULE_FLAGS[name]] else other
        for name, (standard, other) in CHOICES.items()
    }


def setup_of(observation: ArrayLike) -> Setup:
    """The game, with its rules, that one `observation` (D,) shows."""
    ((setup, _),) = by_setup(np.asarray(observation)[None])
    return setup


def require_shown(setup: Setup, options: Mapping[str, Any]) -> None:
    """Raise InputError if a caller's `options` contradict the `setup` of an observation."""
    for name, shown in asdict(setup).items():
        if options.get(name) not in (None, shown):
            message = f"the observation is of a game with {name} = {shown}, not {options[name]}"
            if name in CHOICES and shown == CHOICES[name][0]:
                message += ". If it was stored in layout 1, pass it through upgrade_observations"
            raise InputError(message)


def upgrade_observations(
    observations: ArrayLike, *, follow: str = "playable", trump: str = "spades"
) -> np.ndarray:
    """A copy of observations of layout version 1, which does not show the rules, in version 2.

    Args:
        observations: An array (..., D), or states (..., S).
        follow: The `follow` option of the game that they come from.
        trump: That game's `trump` option.

    Raises:
        ValueError: The array has another shape, or an option is invalid.
    """
    upgraded = np.array(observations)
    if upgraded.shape[-1:] not in ((OBSERVATION_SIZE,), (STATE_SIZE,)):
        raise InputError(f"observations have shape (..., {OBSERVATION_SIZE}), not {upgraded.shape}")
    for name, value in ("follow", follow), ("trump", trump):
        one_of(name, value, CHOICES[name])
        if value != CHOICES[name][0]:
            upgraded[..., RULE_FLAGS[name]] = 0
    return upgraded


def decode_observation(observation: ArrayLike) -> View:
    """Decode an observation into cards and numbers.

    Args:
        observation: float32 (D,): one player's observation of one game.

    Raises:
        ValueError: It has another shape.
    """
    values = np.asarray(observation)
    if values.shape != (OBSERVATION_SIZE,):
        raise InputError(f"an observation has shape ({OBSERVATION_SIZE},), not {values.shape}")

    def members(name: str) -> tuple[int, ...]:
        return _members(values, name)

    def number(name: str) -> float:
        return float(values[LAYOUT[name].start])

    def tricks(name: str) -> int:
        return round(number(name) * TRICKS_TO_WIN)

    def points(name: str) -> int:
        return int(decode_points(number(name)))

    hand = members("hand")
    led = members("led")
    plays = _plays(values)
    # Both hands were dealt the same number of cards.
    dealt_to_hand = len(hand) + sum(play.from_hand and play.own for play in plays)
    opponent_played_from_hand = sum(play.from_hand and not play.own for play in plays)
    return View(
        hand=hand,
        row=members("row"),
        opponent_row=members("opponent_row"),
        covering=members("covering"),
        led=led[0] if led else None,
        led_uncovered=bool(number("led_uncovered")),
        opponent_hand_size=dealt_to_hand - opponent_played_from_hand,
        voids=members("voids"),
        opponent_voids=members("opponent_voids"),
        to_move=bool(number("to_move")),
        dealer=bool(number("dealer")),
        plays=plays,
        tricks=tricks("tricks"),
        opponent_tricks=tricks("opponent_tricks"),
        tricks_needed=tricks("tricks_needed"),
        opponent_tricks_needed=tricks("opponent_tricks_needed"),
        match=bool(number("match")),
        points_needed=points("points_needed"),
        opponent_points_needed=points("opponent_points_needed"),
        # Every deck has spades and aces, whose flags show the rules instead.
        deck_suits=tuple(sorted({*members("deck_suits"), SUITS - 1})),
        deck_ranks=tuple(sorted({*members("deck_ranks"), RANKS - 1})),
        **_rules_shown(values),
    )


def _members(observation: np.ndarray, name: str) -> tuple[int, ...]:
    """The indices at which the part `name` of `observation` (D,) is not zero."""
    return tuple(np.flatnonzero(observation[LAYOUT[name]]).tolist())


def _plays(observation: np.ndarray) -> tuple[Play, ...]:
    """The cards played in the round of `observation` (D,), in order."""

    def time(name: str, card: int) -> int:
        return round(float(observation[LAYOUT[name].start + card]) * TIME_SCALE)

    own_plays = _members(observation, "played")
    own_cards = own_plays + _members(observation, "row")
    from_hand = _members(observation, "from_hand")
    # A player plays once a trick, so the trick and the owner say which card a turned one lay under.
    turned = {}
    for card in _members(observation, "turned_at"):
        trick = time("turned_at", card) // 2
        turned[trick, card in own_cards] = card

    in_order = sorted(_members(observation, "played_at"), key=lambda card: time("played_at", card))
    plays = []
    for index, card in enumerate(in_order):
        trick = index // 2 + 1
        own = card in own_plays
        plays.append(
            Play(card=card, own=own, from_hand=card in from_hand, turned=turned.get((trick, own)))
        )
    return tuple(plays)
