"""Frames: positions as JSON for the page and the terminal. Hidden cards are masked here."""

from dataclasses import asdict
from typing import Any

from turnover_cli.table.wording import (
    names_at,
    place_text,
    result_text,
    takeover_text,
    winnings,
)
from turnover_env import Record, card_name, rules
from turnover_env.cards import members
from turnover_env.render.tableau import HIDDEN, tableau

BACK = "??"
Frame = dict[str, Any]


def _name(card: int | None) -> str | None:
    return None if card is None else BACK if card == HIDDEN else card_name(card)


def frame(
    record: Record, index: int, count: int | None, seat: int, *, reveal: bool = False
) -> Frame:
    """Round `index` after `count` cards, or after all with None, as `seat` sees it.

    At the round's end, all cards are shown.
    """
    played, positions = record.rounds[index], record.positions[index]
    count = len(played.cards) if count is None else count
    p = positions[count]
    ended = count == len(played.cards) and record.is_finished(index)
    # Between tricks, the last one is still shown.
    trick = range(max(count - 2 + count % 2, 0), count)
    turned = rules.turned_cards(positions[max(count - 1, 0)], p)
    won = winnings(record, index + ended)
    last_names = names_at(record, index, max(count - 1, 0))
    sides = tableau(played.deck, p, record.size, seat, reveal=reveal or ended)
    return {
        "round": index,
        "count": count,
        "seat": seat,
        "names": names_at(record, index, count),
        "last_names": last_names,  # when the last card was played; differs only at a takeover
        "result": result_text(record, index, last_names) if ended else None,
        "dealer": p.dealer,
        "mover": p.mover,  # between tricks, the winner of the last
        "round_over": ended,
        "game_over": ended and index == len(record.rounds) - 1 and record.is_over,
        "trick": [{"seat": positions[i].mover, "card": _name(played.cards[i])} for i in trick],
        "turned": [card_name(card) for card in members(turned)],
        "legal": [
            card_name(card)
            for card in members(rules.legal_cards(p, record.size.variant))
            if not ended and (reveal or p.mover == seat)
        ],
        "sides": [
            {
                "piles": [{"up": _name(up), "down": _name(down)} for up, down in side.piles],
                "hand": [_name(card) for card in side.hand],
                "tricks": (p.tricks0, p.tricks1)[who],
                "score": record.scores[index + ended][who],
                "winnings": won * (1 - 2 * who) + 0,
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
        "size": asdict(record.size),
        "tricks_to_win": rules.majority(record.size.tricks),
        "takeovers": [
            {
                "round": each.round,
                "count": each.cards,
                "place": place_text(record, each.round, each.cards),
                "text": takeover_text(record, each),
            }
            for each in record.takeovers
        ],
    }
