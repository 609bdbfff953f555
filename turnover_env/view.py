"""An observation, decoded back to cards and numbers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from turnover_env.errors import InputError
from turnover_env.observation import LAYOUT, OBSERVATION_SIZE, TIME_SCALE, decode_points
from turnover_env.rules import TRICKS_TO_WIN
from turnover_env.size import FULL, Size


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


def size_of(view: View, rules_of: Size = FULL) -> Size:
    """The size of the game that `view` comes from. A view does not show `follow` or `trump`."""
    suits, ranks = len(view.deck_suits), len(view.deck_ranks)
    hand_cards = len(view.hand) + sum(play.own and play.from_hand for play in view.plays)
    piles = (suits * ranks // 2 - hand_cards) // 2
    return Size(suits, ranks, piles, hand_cards, rules_of.follow, rules_of.trump)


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
        return tuple(np.flatnonzero(values[LAYOUT[name]]).tolist())

    def number(name: str) -> float:
        return float(values[LAYOUT[name].start])

    def tricks(name: str) -> int:
        return round(number(name) * TRICKS_TO_WIN)

    def points(name: str) -> int:
        return int(decode_points(number(name)))

    def time(name: str, card: int) -> int:
        return round(float(values[LAYOUT[name].start + card]) * TIME_SCALE)

    own_plays, from_hand = members("played"), members("from_hand")
    own_cards = own_plays + members("row")
    # A player plays once a trick, so the trick and the owner say which card a turned one lay under.
    turned = {(time("turned_at", c) // 2, c in own_cards): c for c in members("turned_at")}
    plays = tuple(
        Play(
            card=card,
            own=card in own_plays,
            from_hand=card in from_hand,
            turned=turned.get((index // 2 + 1, card in own_plays)),
        )
        for index, card in enumerate(
            sorted(members("played_at"), key=lambda card: time("played_at", card))
        )
    )
    return View(
        hand=members("hand"),
        row=members("row"),
        opponent_row=members("opponent_row"),
        covering=members("covering"),
        led=next(iter(members("led")), None),
        led_uncovered=bool(number("led_uncovered")),
        # Both hands were dealt the same number of cards.
        opponent_hand_size=len(members("hand"))
        + sum(1 if c in own_plays else -1 for c in from_hand),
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
        deck_suits=members("deck_suits"),
        deck_ranks=members("deck_ranks"),
    )
