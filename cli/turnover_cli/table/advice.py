"""Puts the judge's findings into a card player's words."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from turnover_agents.analysis.mistakes import MIN_LOSS, is_clear, measures_at_stake
from turnover_cli.output.analysis_tables import figure
from turnover_cli.table.opponents import own_plays
from turnover_cli.table.side_games import own_start
from turnover_cli.table.wording import YOU, names_at
from turnover_env import Record, card_name
from turnover_env.cards import card_label

if TYPE_CHECKING:
    from turnover_agents.analysis.judgement import Judgement
    from turnover_agents.analysis.review import PlayReview
    from turnover_agents.analysis.summary import JudgedPlay

Json = dict[str, Any]
_OPTIONS = 3  # cards in a hint
_MAX_MISTAKES = 3  # in a summary
_MATCH_MISTAKES = 10
_NOTICEABLE = 0.05  # tricks; less would be shown as 0.0
_NOTICEABLE_CHANCE = 0.005
_ROUNDING = 1e-6
# The words after a figure. The figures are those of the columns of `turnover analyze`.
_UNITS = {
    "margin": " tricks",
    "pot": "% in the chance of winning the round",
    "winnings": " stakes",
    "equity": "% in the chance of winning the match",
}


class _Cost(NamedTuple):
    """What a card clearly loses beside the best."""

    losses: dict[str, float]  # by measure, with any tricks first

    @property
    def order(self) -> tuple[bool, float]:
        """Costs sort as their badges do."""
        measure, loss = next(iter(self.losses.items()), ("margin", 0))
        return measure != "margin", loss

    @property
    def badge(self) -> str:
        if not self.losses:
            return "close"
        measure, loss = next(iter(self.losses.items()))
        is_chance = measure in ("pot", "equity")
        size = f"{max(100 * loss, 1):.0f}%" if is_chance else f"{max(loss, 0.1):.1f}"
        return f"\N{MINUS SIGN}{size}"


def chances(judgement: "Judgement") -> Json:
    """The `result` to expect with the best card, and the `chances` of the round and the match."""
    prospect, is_exact = judgement.prospect(judgement.best), judgement.analysis.is_solved[0]
    return {
        "margin": prospect.margin,
        "result": _lead(prospect.margin),
        "chances": [
            {"what": what, "chance": chance, "text": _percent(chance, is_exact)}
            for what, chance in (("round", prospect.pot), ("match", prospect.equity))
            if chance is not None
        ],
    }


def hint(judgement: "Judgement") -> Json:
    """A `headline`, the best `options` and more `notes`."""
    found, best = judgement.analysis, judgement.best
    costs = {card: _cost(judgement, card) for card in np.flatnonzero(found.legal[0]).tolist()}
    cards = sorted(
        costs, key=lambda card: (card != best, costs[card].order, -found.margin[0, card])
    )
    options, verdicts = [], []
    for card in cards[:_OPTIONS]:
        losses = costs[card].losses
        if len(cards) == 1:
            badge, verdict = "only", "is the only card that you may play"
        elif card == best:
            badge, verdict = "best", "is best"
        else:
            badge = costs[card].badge
            verdict = f"costs {_amounts(losses)}" if losses else "is about as good"
        verdicts.append(f"{card_label(card)} {verdict}.")
        text = f"{verdicts[-1]} {_prospect(judgement, card)}"
        options.append({"card": card_name(card), "badge": badge, "text": text})
    notes = ["Each card was tried in many deals of the cards that you cannot see."]
    if found.is_solved[0]:
        notes = ["So few cards are left that every line of play was worked out."]
    # The headline has one line on the table, so it names only the first amount of each cost.
    short = [f"{card_label(card)} {_short_verdict(costs[card])}." for card in cards[1:_OPTIONS]]
    return {"headline": " ".join([verdicts[0], *short]), "options": options, "notes": notes}


def opinions(record: Record, index: int, plays: Sequence["PlayReview"]) -> Json:
    """The `opinions` on each play of a round, the `worst` of them, and the average `losses`."""
    from turnover_agents.analysis.review import severity  # loaded by the review itself

    names = [names_at(record, index, count)[play.seat] for count, play in enumerate(plays)]
    rows = [
        {
            "seat": play.seat,
            "margin": play.margin,
            "best": card_name(play.best),
            "text": _mistake(record, index, count, play) if play.is_mistake else None,
        }
        for count, play in enumerate(plays)
    ]
    counted: dict[str, list[PlayReview]] = {}
    for count, (name, play) in enumerate(zip(names, plays, strict=True)):
        if (index, count) >= own_start(record):
            counted.setdefault(name, []).append(play)
    marked = [count for count, play in enumerate(plays) if play.is_marked]
    marked.sort(key=lambda count: severity(plays[count]), reverse=True)
    losses = [_average_loss(name, own) for name, own in counted.items()]
    return {"opinions": rows, "worst": marked, "losses": losses}


def worst_of_match(record: Record, plays: Sequence["JudgedPlay"]) -> Json:
    """The worst `plays` of a whole record, each with its `round`, its `count` and a `text`."""
    from turnover_agents.analysis.summary import worst_plays  # loaded by the review itself

    rows = []
    for play in worst_plays(plays, _MATCH_MISTAKES):
        index, count = play.round - 1, play.cards_before
        text = f"Round {play.round}. {_mistake(record, index, count, play.review)}"
        rows.append({"round": index, "count": count, "text": text})
    return {"plays": rows}


def summary(record: Record, seat: int, plays: Sequence["PlayReview"]) -> Json:
    """The human's average loss in the last round as `text`, and the costliest `plays`."""
    from turnover_agents.analysis.review import severity  # loaded by the review itself

    index = len(record.rounds) - 1
    counts = (count for count in own_plays(record, seat) if (index, count) >= own_start(record))
    own = {count: plays[count] for count in counts}
    mistakes = [count for count, play in own.items() if play.is_mistake]
    mistakes.sort(key=lambda count: severity(own[count]), reverse=True)
    ending = "Your costliest plays:" if mistakes else "No play was a clear mistake."
    return {
        "text": f"{_average_loss(YOU, list(own.values()))} {ending}",
        "plays": [
            {"count": count, "text": _mistake(record, index, count, own[count])}
            for count in mistakes[:_MAX_MISTAKES]
        ],
    }


def _cost(judgement: "Judgement", card: int) -> _Cost:
    found, best = judgement.analysis, judgement.best
    losses = {}
    tricks = found.margin[0, best] - found.margin[0, card]
    if is_clear(tricks, np.hypot(*found.loss_errors["margin"][0, [best, card]]), _NOTICEABLE):
        losses["margin"] = tricks
    for measure in judgement.at_stake:
        if judgement.loses(card, measure):
            losses[measure] = found.losses[measure][0, card]
    return _Cost(_with_money_as_chance(losses, found.losses["pot"][0, card]))


def _with_money_as_chance(losses: Mapping[str, float], pot: float) -> dict[str, float]:
    """`losses`, with the loss in the chance of the `pot` in the place of that in money.

    Money stays where that chance is the same, as when a card turns a draw into a defeat.
    """
    shown = dict(losses)
    if "winnings" in shown and pot >= _NOTICEABLE_CHANCE:
        del shown["winnings"]
        shown["pot"] = pot
    return shown


def _amounts(losses: Mapping[str, float]) -> str:
    return " and ".join(figure(name, loss) + _UNITS[name] for name, loss in losses.items())


def _short_verdict(cost: _Cost) -> str:
    if not cost.losses:
        return "is about as good"
    first = next(iter(cost.losses))
    return f"costs {_amounts({first: cost.losses[first]})}"


def _percent(chance: float, is_exact: bool) -> str:
    """Only a solved ending is ever certain."""
    if is_exact and min(chance, 1 - chance) < _ROUNDING:
        return f"{chance:z.0%}"
    return "over 99%" if chance >= 0.995 else "under 1%" if chance < 0.005 else f"{chance:.0%}"


def _lead(margin: float) -> str:
    if abs(margin) < _NOTICEABLE:
        return "level"
    return f"{abs(margin):.1f} tricks {'ahead' if margin > 0 else 'behind'}"


def _prospect(judgement: "Judgement", card: int) -> str:
    margin, pot, equity = judgement.prospect(card)
    is_exact = judgement.analysis.is_solved[0]
    text = f"On average you end the round {_lead(margin)}."
    if pot is None:
        return text
    match = "" if equity is None else f", and the match {_percent(equity, is_exact)}"
    return f"{text} You win it {_percent(pot, is_exact)} of the time{match}."


def _average_loss(name: str, plays: Sequence["PlayReview"]) -> str:
    if not (losses := [play.loss for play in plays if not play.is_forced]):
        return f"{name} had no choice to make."
    choices = "1 choice" if len(losses) == 1 else f"{len(losses)} choices"
    return f"{name} lost {np.mean(losses):.2f} tricks per choice on average, in {choices}."


def _mistake(record: Record, index: int, count: int, play: "PlayReview") -> str:
    """It names the loss that the play is ranked by, and then any other to the same better card."""
    others = (
        measure
        for measure in measures_at_stake(record)
        if play.best_cards.get(measure) == play.best
        and is_clear(play.losses[measure], play.errors[measure], MIN_LOSS[measure])
    )
    losses = {measure: play.losses[measure] for measure in (play.measure, *others)}
    pot = play.losses["pot"] if play.best_cards.get("pot") == play.best else 0.0
    return (
        f"Trick {count // 2 + 1}: {names_at(record, index, count)[play.seat]} played "
        f"{card_label(play.card)}; {card_label(play.best)} was better by "
        f"{_amounts(_with_money_as_chance(losses, pot))}."
    )
