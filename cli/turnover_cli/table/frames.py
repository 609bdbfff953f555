"""Frames: positions as JSON for the page and the terminal. Hidden cards are masked here.

Throughout the table, a position is named by the `index` of its round and the `count` of that
round's cards that have been played.
"""

from dataclasses import asdict
from typing import Any

from turnover_cli.table.wording import names_at, place_text, result_text, takeover_text, winnings
from turnover_env import Record, card_name, rules
from turnover_env.cards import members
from turnover_env.render.tableau import HIDDEN, tableau

BACK = "??"  # stands for a card that the viewer cannot see
Frame = dict[str, Any]


def frame(
    record: Record, index: int, count: int | None, seat: int, *, reveal: bool = False
) -> Frame:
    """Round `index` after `count` cards, or after all of them if that is None, as `seat` sees it.

    Every card is shown at the end of the round, or with `reveal`.
    """
    played, positions = record.rounds[index], record.positions[index]
    if count is None:
        count = len(played.cards)
    position = positions[count]
    previous_count = max(count - 1, 0)
    round_over = count == len(played.cards) and record.is_finished(index)
    is_last_round = index == len(record.rounds) - 1
    last_names = names_at(record, index, previous_count)
    turned = rules.turned_cards(positions[previous_count], position)
    legal = []
    if not round_over and (reveal or position.mover == seat):
        legal = _card_names(rules.legal_cards(position, record.setup.variant))
    return {
        "round": index,
        "count": count,
        "seat": seat,
        "names": names_at(record, index, count),
        # These are the names when the last card was played. They differ only at a takeover.
        "last_names": last_names,
        "result": result_text(record, index, last_names) if round_over else None,
        "dealer": position.dealer,
        "mover": position.mover,  # between tricks, this is the winner of the last one
        "round_over": round_over,
        "game_over": round_over and is_last_round and record.is_over,
        "trick": _trick(record, index, count),
        "turned": _card_names(turned),
        "legal": legal,
        "sides": _sides(record, index, count, seat, reveal=reveal, round_over=round_over),
    }


def _trick(record: Record, index: int, count: int) -> list[dict[str, Any]]:
    """The plays on the table. Between tricks, the last trick is still shown."""
    played, positions = record.rounds[index], record.positions[index]
    cards_on_table = 1 if count % 2 else 2
    first = max(count - cards_on_table, 0)
    return [
        {"seat": positions[place].mover, "card": card_name(played.cards[place])}
        for place in range(first, count)
    ]


def _sides(
    record: Record, index: int, count: int, viewer: int, *, reveal: bool, round_over: bool
) -> list[dict[str, Any]]:
    """The cards, tricks, score and winnings of seats 0 and 1."""
    deck, position = record.rounds[index].deck, record.positions[index][count]
    layouts = tableau(deck, position, record.setup, viewer, reveal=reveal or round_over)
    finished_rounds = index + 1 if round_over else index
    tricks = position.tricks0, position.tricks1
    seat0_winnings = winnings(record, finished_rounds)
    # Adding 0 turns -0.0 into 0.0, so that no "-0" is shown.
    money = seat0_winnings + 0, -seat0_winnings + 0
    return [
        {
            "piles": [{"up": _shown(up), "down": _shown(down)} for up, down in layout.piles],
            "hand": [_shown(card) for card in layout.hand],
            "tricks": tricks[seat],
            "score": record.scores[finished_rounds][seat],
            "winnings": money[seat],
        }
        for seat, layout in enumerate(layouts)
    ]


def _shown(card: int | None) -> str | None:
    """A card's name, BACK for a hidden card, or None for an empty place."""
    if card is None:
        return None
    return BACK if card == HIDDEN else card_name(card)


def _card_names(card_set: int) -> list[str]:
    return [card_name(card) for card in members(card_set)]


def frames_since(before: Record | None, record: Record, seat: int) -> list[Frame]:
    """The frames of the last round that come after `before`, an earlier state of the game."""
    index = len(record.rounds) - 1
    first = 0
    if before and len(before.rounds) > index:
        first = len(before.rounds[index].cards) + 1
    counts = range(first, len(record.positions[index]))
    return [frame(record, index, count, seat) for count in counts]


def game_settings(record: Record) -> dict[str, Any]:
    """The settings that do not change during a game."""
    return {
        "players": record.players,
        "target": record.target if record.terms.is_match else None,
        "stake": record.stake,
        "setup": asdict(record.setup),
        "tricks_to_win": rules.majority(record.setup.tricks),
        "takeovers": [
            {
                "round": takeover.round,
                "count": takeover.cards,
                "place": place_text(record, takeover.round, takeover.cards),
                "text": takeover_text(record, takeover),
            }
            for takeover in record.takeovers
        ],
    }
