"""Puts the analysis into a card player's words."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from turnover_agents.analysis.mistakes import MIN_LOSS, is_clear, measures_at_stake
from turnover_cli.table.opponents import own_plays
from turnover_cli.table.wording import YOU, amount, display_names
from turnover_env import Record, card_name
from turnover_env.cards import card_label

if TYPE_CHECKING:
    from turnover_agents import Analysis
    from turnover_agents.analysis.review import PlayReview

Json = dict[str, Any]
_OPTIONS = 3  # cards in a hint
_MAX_MISTAKES = 3  # in a summary
_NOTICEABLE = 0.05  # tricks; less would be shown as 0.0


def _percent(chance: float) -> str:
    """A network's estimate of a chance, which is never certain."""
    return "over 99%" if chance >= 0.995 else "under 1%" if chance < 0.005 else f"{chance:.0%}"


class _Cost(NamedTuple):
    """What a card clearly loses beside the best. Costs sort as their badges do."""

    is_in_chances: bool  # it loses no tricks, but chances of the pot or the match
    shown: float  # the figure on its badge
    losses: dict[str, float]  # by measure


def hint(found: "Analysis", record: Record) -> Json:
    """A `headline`, the best `options` and more `notes`, for the position that ends `record`."""
    legal = np.flatnonzero(found.legal[0]).tolist()
    at_stake = [
        name
        for name in dict.fromkeys([*measures_at_stake(record), str(found.measure[0])])
        if name != "margin"
    ]

    def loses(card: int, measure: str) -> bool:
        error = found.loss_errors[measure][0, card]
        return is_clear(found.losses[measure][0, card], error, MIN_LOSS[measure])

    # The most tricks, among the cards that give up nothing in the match or the money.
    best = min(
        legal,
        key=lambda c: ([loses(c, m) for m in at_stake], -found.margin[0, c], -found.policy[0, c]),
    )

    def cost(card: int) -> _Cost:
        losses = {m: found.losses[m][0, card] for m in at_stake if loses(card, m)}
        tricks = found.margin[0, best] - found.margin[0, card]
        if is_clear(tricks, np.hypot(*found.loss_errors["margin"][0, [best, card]]), _NOTICEABLE):
            return _Cost(False, tricks, {"margin": tricks, **losses})
        return _Cost(bool(losses), next((_points(*each) for each in losses.items()), 0), losses)

    costs = {card: cost(card) for card in legal}
    cards = sorted(legal, key=lambda card: (card != best, *costs[card][:2], -found.margin[0, card]))
    options, verdicts = [], []
    first = ("best", "is best") if cards[1:] else ("only", "is the only card that you may play")
    for card in cards[:_OPTIONS]:
        badge, verdict = first if card == best else _verdict(costs[card], record)
        verdicts.append(f"{card_label(card)} {verdict}.")
        text = f"{verdicts[-1]} {_prospect(found, card)}"
        options.append({"card": card_name(card), "badge": badge, "text": text})
    notes = ["Each card was tried in many deals of the cards that you cannot see."]
    if found.is_solved[0]:
        notes = ["So few cards are left that every line of play was worked out."]
    return {"headline": " ".join(verdicts), "options": options, "notes": notes}


def _verdict(cost: _Cost, record: Record) -> tuple[str, str]:
    """A badge for a card, and how it compares with the best card."""
    if not cost.losses:
        return "close", "is about as good"
    figure = f"{cost.shown:.0f}%" if cost.is_in_chances else f"{cost.shown:.1f}"
    return f"\N{MINUS SIGN}{figure}", f"costs {_amounts(cost.losses, record)}"


def _points(measure: str, loss: float) -> float:
    """A loss as a percentage of the pot, which is two stakes, or of the match."""
    return max(1.0, 100 * loss / (2 if measure == "winnings" else 1))


def _amounts(losses: dict[str, float], record: Record) -> str:
    pot = "the pot" if record.stake is None else f"the pot of {amount(2 * record.stake)}"
    wholes = {"winnings": pot, "equity": "the match"}
    return " and ".join(
        f"{loss:.1f} tricks"
        if name == "margin"
        else f"{_points(name, loss):.0f}% of {wholes[name]}"
        for name, loss in losses.items()
    )


def _prospect(found: "Analysis", card: int) -> str:
    margin, pot, equity = found.margin[0, card], found.pot[0, card], found.equity[0, card]
    lead = f"{abs(margin):.1f} tricks {'ahead' if margin > 0 else 'behind'}"
    text = f"On average you end the round {lead if abs(margin) >= _NOTICEABLE else 'level'}."
    if np.isnan(pot):
        return text
    match = "" if np.isnan(equity) else f", and the match {_percent(equity)}"
    return f"{text} You win it {_percent(pot)} of the time{match}."


def opinions(record: Record, index: int, plays: Sequence["PlayReview"]) -> Json:
    """The `opinions` on each play of a round, the `worst` of them, and the average `losses`."""
    from turnover_agents.analysis.review import severity  # loaded by the review itself

    names = _names(record, index, plays)
    rows = [
        {
            "seat": play.seat,
            "margin": play.margin,
            "best": card_name(play.best),
            "loss": play.loss,
            "is_marked": play.is_marked,
            "text": _mistake(record, count, name, play) if play.is_marked else None,
        }
        for count, (name, play) in enumerate(zip(names, plays, strict=True))
    ]
    losses = [
        _average_loss(name, [play for by, play in zip(names, plays, strict=True) if by == name])
        for name in dict.fromkeys(names)
    ]
    marked = [count for count, play in enumerate(plays) if play.is_marked]
    marked.sort(key=lambda count: severity(plays[count]), reverse=True)
    return {"opinions": rows, "worst": marked, "losses": losses}


def summary(record: Record, seat: int, plays: Sequence["PlayReview"]) -> Json:
    """The human's average loss in the last round as `text`, and the costliest `plays`."""
    from turnover_agents.analysis.review import severity  # loaded by the review itself

    own = {count: plays[count] for count in own_plays(record, seat)}
    mistakes = [count for count, play in own.items() if play.is_mistake]
    mistakes.sort(key=lambda count: severity(own[count]), reverse=True)
    ending = "Your costliest plays:" if mistakes else "No play was a clear mistake."
    return {
        "text": f"{_average_loss(YOU, list(own.values()))} {ending}",
        "plays": [
            {"count": count, "text": _mistake(record, count, YOU, own[count])}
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
    return f"{name} lost {np.mean(losses):.2f} tricks per choice on average, in {choices}."


def _mistake(record: Record, count: int, name: str, play: "PlayReview") -> str:
    """It names the loss that the play is ranked by, and then any other to the same better card."""
    others = (
        measure
        for measure in measures_at_stake(record)
        if play.best_cards.get(measure) == play.best
        and is_clear(play.losses[measure], play.errors[measure], MIN_LOSS[measure])
    )
    gain = _amounts({measure: play.losses[measure] for measure in (play.measure, *others)}, record)
    return (
        f"Trick {count // 2 + 1}: {name} played {card_label(play.card)}; "
        f"{card_label(play.best)} was better by {gain}."
    )
