"""Frames: positions as JSON for the page and the terminal. Hidden cards are masked here."""

from typing import Any

import numpy as np

from turnover_env import Record, card_name, rules
from turnover_env.cards import members
from turnover_env.render.tableau import HIDDEN, tableau

BACK = "??"
Frame = dict[str, Any]


def _name(card: int | None) -> str | None:
    return None if card is None else BACK if card == HIDDEN else card_name(card)


def frame(record: Record, index: int, count: int, seat: int, *, reveal: bool = False) -> Frame:
    """Round `index` after `count` cards, as `seat` sees it. At its end, all cards are shown."""
    played, positions = record.rounds[index], record.positions[index]
    p = positions[count]
    ended = count == len(played.cards) and record.is_finished(index)
    # Between tricks, the last one is still shown.
    trick = range(max(count - 2 + count % 2, 0), count)
    turned = rules.turned_cards(positions[max(count - 1, 0)], p)
    scored = [round_[-1] for round_ in record.positions[: index + ended]]
    rounds_ahead = int(sum(np.sign(end.tricks0 - end.tricks1) for end in scored))
    sides = tableau(played.deck, p, record.size, seat, reveal=reveal or ended)
    return {
        "round": index,
        "count": count,
        "seat": seat,
        "dealer": p.dealer,
        "mover": p.mover,  # between tricks, the winner of the last
        "round_over": ended,
        "game_over": ended and index == len(record.rounds) - 1 and record.is_over,
        "trick": [{"seat": positions[i].mover, "card": _name(played.cards[i])} for i in trick],
        "turned": [card_name(card) for card in members(turned)],
        "legal": [
            card_name(card)
            for card in members(rules.legal_cards(p))
            if not ended and (reveal or p.mover == seat)
        ],
        "sides": [
            {
                "piles": [{"up": _name(up), "down": _name(down)} for up, down in side.piles],
                "hand": [_name(card) for card in side.hand],
                "tricks": (p.tricks0, p.tricks1)[who],
                "score": record.scores[index + ended][who],
                "winnings": (record.stake or 0) * rounds_ahead * (1 - 2 * who) + 0,
            }
            for who, side in enumerate(sides)
        ],
    }


def frames_since(before: Record | None, record: Record, seat: int) -> list[Frame]:
    """The frames of the last round that come after `before`, an earlier state of the game."""
    index = len(record.rounds) - 1
    start = len(before.rounds[index].cards) + 1 if before and before.rounds[index:] else 0
    return [frame(record, index, n, seat) for n in range(start, len(record.positions[index]))]


def game_settings(record: Record) -> dict[str, Any]:
    """The settings that do not change during a game."""
    return {
        "players": record.players,
        "target": record.target if record.terms.is_match else None,
        "stake": record.stake,
        "tricks_to_win": rules.majority(record.size.tricks),
    }
