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
_CARDS_IN_HINT = 3
_MISTAKES_IN_SUMMARY = 3
_MISTAKES_IN_MATCH = 10
_NOTICEABLE_TRICKS = 0.05  # less would be shown as 0.0
_NOTICEABLE_CHANCE = 0.005  # less would be shown as 0%
_ROUNDING_ERROR = 1e-6
# The words that follow each measure's figure, which is formatted as in `turnover analyze`.
_UNITS = {
    "margin": " tricks",
    "pot": "% in the chance of winning the round",
    "winnings": " stakes",
    "equity": "% in the chance of winning the match",
}


class _Cost(NamedTuple):
    """What a card clearly loses, compared with the best card."""

    losses: dict[str, float]  # by measure, with any loss in tricks first

    @property
    def main_loss(self) -> tuple[str, float]:
        """The first measure and its loss. A card that loses nothing loses 0 tricks."""
        return next(iter(self.losses.items()), ("margin", 0))

    @property
    def sort_key(self) -> tuple[bool, float]:
        """Losses in tricks come first, and then the others, each from small to large."""
        measure, loss = self.main_loss
        return measure != "margin", loss

    @property
    def badge(self) -> str:
        """The short label on the card. A loss is never rounded down to zero."""
        if not self.losses:
            return "close"
        measure, loss = self.main_loss
        if measure in ("pot", "equity"):
            return f"\N{MINUS SIGN}{max(100 * loss, 1):.0f}%"
        return f"\N{MINUS SIGN}{max(loss, 0.1):.1f}"

    @property
    def verdict(self) -> str:
        """The words that follow the card's name, such as `costs 0.40 tricks`."""
        return f"costs {_amounts(self.losses)}" if self.losses else "is about as good"

    @property
    def short_verdict(self) -> str:
        """Like `verdict`, but with only the main loss."""
        measure, loss = self.main_loss
        return f"costs {_amounts({measure: loss})}" if self.losses else self.verdict


def chances(judgement: "Judgement") -> Json:
    """The `result` to expect with the best card, and the `chances` of the round and the match."""
    prospect = judgement.prospect(judgement.best)
    is_exact = judgement.analysis.is_solved[0]
    rows = []
    for what, chance in ("round", prospect.pot), ("match", prospect.equity):
        if chance is not None:
            rows.append({"what": what, "chance": chance, "text": _percent(chance, is_exact)})
    return {"margin": prospect.margin, "result": _margin_text(prospect.margin), "chances": rows}


def hint(judgement: "Judgement") -> Json:
    """A `headline`, the best cards as `options`, and `notes` on how they were found."""
    analysis, best = judgement.analysis, judgement.best
    legal = np.flatnonzero(analysis.legal[0]).tolist()
    costs = {card: _cost(judgement, card) for card in legal}
    legal.sort(key=lambda card: (card != best, costs[card].sort_key, -analysis.margin[0, card]))
    options, headline = [], []
    for card in legal[:_CARDS_IN_HINT]:
        if len(legal) == 1:
            badge = "only"
            verdict = short_verdict = "is the only card that you may play"
        elif card == best:
            badge = "best"
            verdict = short_verdict = "is best"
        else:
            badge = costs[card].badge
            verdict, short_verdict = costs[card].verdict, costs[card].short_verdict
        text = f"{card_label(card)} {verdict}. {_prospect_text(judgement, card)}"
        options.append({"card": card_name(card), "badge": badge, "text": text})
        # The headline must fit on one line of the table.
        headline.append(f"{card_label(card)} {short_verdict}.")
    if analysis.is_solved[0]:
        method = "So few cards are left that every line of play was worked out."
    else:
        method = "Each card was tried in many deals of the cards that you cannot see."
    return {"headline": " ".join(headline), "options": options, "notes": [method]}


def opinions(record: Record, index: int, plays: Sequence["PlayReview"]) -> Json:
    """The `opinions` on each play of a round, the `worst` of them, and the average `losses`."""
    from turnover_agents.analysis.review import severity  # loaded by the review itself

    start = own_start(record)
    rows = []
    plays_by_name: dict[str, list[PlayReview]] = {}
    for count, play in enumerate(plays):
        text = _mistake_text(record, index, count, play) if play.is_mistake else None
        best = card_name(play.best)
        rows.append({"seat": play.seat, "margin": play.margin, "best": best, "text": text})
        if (index, count) >= start:
            name = names_at(record, index, count)[play.seat]
            plays_by_name.setdefault(name, []).append(play)
    marked = [count for count, play in enumerate(plays) if play.is_marked]
    marked.sort(key=lambda count: severity(plays[count]), reverse=True)
    losses = [_average_loss_text(name, own) for name, own in plays_by_name.items()]
    return {"opinions": rows, "worst": marked, "losses": losses}


def worst_of_match(record: Record, plays: Sequence["JudgedPlay"]) -> Json:
    """The worst `plays` of a whole record, each with its `round`, its `count` and a `text`."""
    from turnover_agents.analysis.summary import worst_plays  # loaded by the review itself

    rows = []
    for play in worst_plays(plays, _MISTAKES_IN_MATCH):
        index, count = play.round - 1, play.cards_before
        text = f"Round {play.round}. {_mistake_text(record, index, count, play.review)}"
        rows.append({"round": index, "count": count, "text": text})
    return {"plays": rows}


def summary(record: Record, seat: int, plays: Sequence["PlayReview"]) -> Json:
    """The human's average loss in the last round as `text`, and the costliest `plays`."""
    from turnover_agents.analysis.review import severity  # loaded by the review itself

    index = len(record.rounds) - 1
    start = own_start(record)
    own_counts = [count for count in own_plays(record, seat) if (index, count) >= start]
    mistakes = [count for count in own_counts if plays[count].is_mistake]
    mistakes.sort(key=lambda count: severity(plays[count]), reverse=True)
    rows = [
        {"count": count, "text": _mistake_text(record, index, count, plays[count])}
        for count in mistakes[:_MISTAKES_IN_SUMMARY]
    ]
    average = _average_loss_text(YOU, [plays[count] for count in own_counts])
    ending = "Your costliest plays:" if mistakes else "No play was a clear mistake."
    return {"text": f"{average} {ending}", "plays": rows}


def _cost(judgement: "Judgement", card: int) -> _Cost:
    analysis, best = judgement.analysis, judgement.best
    losses = {}
    tricks = analysis.margin[0, best] - analysis.margin[0, card]
    errors = analysis.loss_errors["margin"][0]
    if is_clear(tricks, np.hypot(errors[best], errors[card]), _NOTICEABLE_TRICKS):
        losses["margin"] = tricks
    for measure in judgement.at_stake:
        if judgement.loses(card, measure):
            losses[measure] = analysis.losses[measure][0, card]
    return _Cost(_with_money_as_chance(losses, analysis.losses["pot"][0, card]))


def _with_money_as_chance(losses: Mapping[str, float], pot: float) -> dict[str, float]:
    """`losses`, with any loss of money replaced by `pot`, the loss in the chance of the round.

    The money stays if that chance does not change, as when a card turns a draw into a defeat.
    """
    shown = dict(losses)
    if "winnings" in shown and pot >= _NOTICEABLE_CHANCE:
        del shown["winnings"]
        shown["pot"] = pot
    return shown


def _amounts(losses: Mapping[str, float]) -> str:
    return " and ".join(figure(name, loss) + _UNITS[name] for name, loss in losses.items())


def _percent(chance: float, is_exact: bool) -> str:
    """A chance as text. It reads 0% or 100% only in a solved ending, where that is certain."""
    if is_exact and min(chance, 1 - chance) < _ROUNDING_ERROR:
        return f"{chance:z.0%}"
    if chance >= 0.995:
        return "over 99%"
    if chance < 0.005:
        return "under 1%"
    return f"{chance:.0%}"


def _margin_text(margin: float) -> str:
    if abs(margin) < _NOTICEABLE_TRICKS:
        return "level"
    return f"{abs(margin):.1f} tricks {'ahead' if margin > 0 else 'behind'}"


def _prospect_text(judgement: "Judgement", card: int) -> str:
    margin, pot, equity = judgement.prospect(card)
    is_exact = judgement.analysis.is_solved[0]
    text = f"On average you end the round {_margin_text(margin)}."
    if pot is None:
        return text
    match = "" if equity is None else f", and the match {_percent(equity, is_exact)}"
    return f"{text} You win it {_percent(pot, is_exact)} of the time{match}."


def _average_loss_text(name: str, plays: Sequence["PlayReview"]) -> str:
    losses = [play.loss for play in plays if not play.is_forced]
    if not losses:
        return f"{name} had no choice to make."
    choices = "1 choice" if len(losses) == 1 else f"{len(losses)} choices"
    return f"{name} lost {np.mean(losses):.2f} tricks per choice on average, in {choices}."


def _mistake_text(record: Record, index: int, count: int, play: "PlayReview") -> str:
    """A sentence on a mistake.

    It names the loss by which the play is ranked, and then any clear loss in another measure that
    has the same better card.
    """
    losses = {play.measure: play.losses[play.measure]}
    for measure in measures_at_stake(record):
        if play.best_cards.get(measure) != play.best:
            continue
        if is_clear(play.losses[measure], play.errors[measure], MIN_LOSS[measure]):
            losses[measure] = play.losses[measure]
    pot = play.losses["pot"] if play.best_cards.get("pot") == play.best else 0.0
    player = names_at(record, index, count)[play.seat]
    return (
        f"Trick {count // 2 + 1}: {player} played {card_label(play.card)}; "
        f"{card_label(play.best)} was better by {_amounts(_with_money_as_chance(losses, pot))}."
    )
