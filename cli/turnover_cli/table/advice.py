"""Puts the analysis into a card player's words."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from turnover_cli.table.human_game import HUMAN
from turnover_cli.table.wording import YOU, display_names
from turnover_env import Record, card_name
from turnover_env.cards import card_label

if TYPE_CHECKING:
    from turnover_agents import Analysis
    from turnover_agents.analysis.review import PlayReview

Json = dict[str, Any]
_OPTIONS = 3  # cards in a hint
_MAX_MISTAKES = 3  # in a summary
_NOTICEABLE = 0.05  # tricks; less would be shown as 0.0
_GOALS = {"winnings": "for the pot", "equity": "for the match"}  # by the analysis's measure


def _percent(chance: float) -> str:
    """A network's estimate of a chance, which is never certain."""
    return "over 99%" if chance >= 0.995 else "under 1%" if chance < 0.005 else f"{chance:.0%}"


def hint(found: "Analysis") -> Json:
    """A `headline`, the best `options` and more `notes`, for the analysis of one position."""
    best, legal = int(found.best[0]), np.flatnonzero(found.legal[0]).tolist()
    cards = sorted(legal, key=lambda card: (card != best, found.loss[0, card]))
    options, verdicts = [], []
    for card in cards[:_OPTIONS]:
        badge, verdict = _verdict(found, card)
        verdicts.append(f"{card_label(card)} {verdict}.")
        text = f"{verdicts[-1]} {_prospect(found, card)}"
        options.append({"card": card_name(card), "badge": badge, "text": text})
    notes = ["Each card was tried in many deals of the cards that you cannot see."]
    if found.is_solved[0]:
        notes = ["So few cards are left that every line of play was worked out."]
    if len(cards) == 1:
        verdicts = [f"{card_label(best)} is the only card that you may play."]
    return {"headline": " ".join(verdicts), "options": options, "notes": notes}


def _verdict(found: "Analysis", card: int) -> tuple[str, str]:
    """A badge for `card`, and how it compares with the best card."""
    best, measure = found.best[0], str(found.measure[0])
    cost = found.margin[0, best] - found.margin[0, card]
    if card == best:
        return "best", "is best"
    if found.loss[0, card] > 2 * found.loss_error[0, card]:
        if cost >= _NOTICEABLE:
            return f"\N{MINUS SIGN}{cost:.1f}", f"costs {cost:.1f} tricks"
        if measure in _GOALS and found.loss[0, card] >= 0.005:
            return "worse", f"is worse {_GOALS[measure]}"
    return "close", "is about as good"


def _prospect(found: "Analysis", card: int) -> str:
    margin, pot, equity = found.margin[0, card], found.pot[0, card], found.equity[0, card]
    lead = f"{abs(margin):.1f} tricks {'ahead' if margin > 0 else 'behind'}"
    text = f"On average you end the round {lead if abs(margin) >= _NOTICEABLE else 'level'}."
    if np.isnan(pot):
        return text
    match = "" if np.isnan(equity) else f", and the match {_percent(equity)}"
    return f"{text} You win it {_percent(pot)} of the time{match}."


def opinions(record: Record, index: int, plays: Sequence["PlayReview"]) -> Json:
    """The `opinions` on each play of round `index`, and each player's average `losses`."""
    names = _names(record, index, plays)
    rows = [
        {
            "seat": play.seat,
            "margin": play.margin,
            "best": card_name(play.best),
            "loss": play.loss,
            "is_marked": play.is_marked,
            "text": _mistake(count, name, play) if play.is_marked else None,
        }
        for count, (name, play) in enumerate(zip(names, plays, strict=True))
    ]
    losses = [
        _average_loss(name, [play for by, play in zip(names, plays, strict=True) if by == name])
        for name in dict.fromkeys(names)
    ]
    return {"opinions": rows, "losses": losses}


def summary(record: Record, seat: int, plays: Sequence["PlayReview"]) -> Json:
    """The human's average loss in the last round as `text`, and the costliest `plays`."""
    index = len(record.rounds) - 1
    own = {
        count: play
        for count, play in enumerate(plays)
        if play.seat == seat and record.players_at(index, count)[seat].lower() == HUMAN
    }
    mistakes = [count for count, play in own.items() if play.is_mistake]
    mistakes.sort(key=lambda count: -own[count].losses[own[count].measure])
    ending = "Your costliest plays:" if mistakes else "No play was a clear mistake."
    return {
        "text": f"{_average_loss(YOU, list(own.values()))} {ending}",
        "plays": [
            {"count": count, "text": _mistake(count, YOU, own[count])}
            for count in mistakes[:_MAX_MISTAKES]
        ],
    }


def _names(record: Record, index: int, plays: Sequence["PlayReview"]) -> list[str]:
    """Who made each of `plays`."""
    return [display_names(record.players_at(index, n))[play.seat] for n, play in enumerate(plays)]


def _average_loss(name: str, plays: Sequence["PlayReview"]) -> str:
    if not (losses := [play.loss for play in plays if not play.is_forced]):
        return f"{name} had no choice to make."
    choices = f"{len(losses)} choice{'s' * (len(losses) > 1)}"
    average = max(float(np.mean(losses)), 0)
    return f"{name} lost {average:.2f} tricks per choice on average, in {choices}."


def _mistake(count: int, name: str, play: "PlayReview") -> str:
    gain = f"by {play.loss:.1f} tricks" if play.loss >= _NOTICEABLE else _GOALS[play.measure]
    return (
        f"Trick {count // 2 + 1}: {name} played {card_label(play.card)}; "
        f"{card_label(play.best)} was better {gain}."
    )
