"""An observation, decoded back to cards and numbers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from turnover_env.errors import InputError
from turnover_env.observation import LAYOUT, OBSERVATION_SIZE, TIME_SCALE, gauge_points
from turnover_env.rules import TRICKS_TO_WIN
from turnover_env.size import Size


@dataclass(frozen=True, kw_only=True)
class Play:
    """A card played in this round."""

    card: int
    own: bool  # played by the observer
    from_hand: bool
    turned: int | None  # the card that it uncovered, once that has been turned up


@dataclass(frozen=True, kw_only=True)
class View:
    """All that one player has seen of a round. Cards and suits are in ascending order."""

    hand: tuple[int, ...]
    row: tuple[int, ...]
    opponent_row: tuple[int, ...]
    covering: tuple[int, ...]  # the cards of either row that still cover one
    led: int | None
    led_uncovered: bool
    opponent_hand_size: int
    voids: tuple[int, ...]
    opponent_voids: tuple[int, ...]
    to_move: bool
    dealer: bool
    plays: tuple[Play, ...]  # in the order of play, with the card led
    tricks: int
    opponent_tricks: int
    tricks_needed: int
    opponent_tricks_needed: int
    match: bool
    points_needed: int
    opponent_points_needed: int
    deck_suits: tuple[int, ...]
    deck_ranks: tuple[int, ...]


def size_of(view: View) -> Size:
    """The size of the game that `view` is of."""
    suits, ranks = len(view.deck_suits), len(view.deck_ranks)
    hand_cards = len(view.hand) + sum(play.own and play.from_hand for play in view.plays)
    return Size(suits, ranks, (suits * ranks // 2 - hand_cards) // 2, hand_cards)


def decode_observation(observation: ArrayLike) -> View:
    """The view that one observation (D,) encodes."""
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
        return int(gauge_points(number(name)))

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
        opponent_hand_size=members("opponent_hand_size")[0],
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
