"""Finds the card that a reply chooses. A reply that could mean two cards chooses none."""

import re

from turnover_env import card_name, parse_card
from turnover_env.cards import SUIT_NAMES
from turnover_env.errors import InputError

_RANK_WORDS = "two three four five six seven eight nine ten jack queen king ace".split()  # noqa: SIM905
_RANK, _SYMBOL = "(?:10|[2-9TJQKA])", "[♣♦♥♠♧♢♡♤]\ufe0f?"
_IN_WORDS = rf"(?i:({'|'.join(_RANK_WORDS)}|{_RANK})\s+of\s+(club|diamond|heart|spade)s?)"
_CODES = (
    rf"(?i:{_RANK} ?{_SYMBOL}|{_SYMBOL}{_RANK})",
    rf"{_RANK}[CDHS]|[CDHS]{_RANK}",
    r"(?:10|[2-9TJQKtjqk])[cdhs]|Ac",
    r"A[dhs](?![,']|\s+[a-zI])",  # "As" and "Ah" are words too
)
_CARD = rf"(?<![\w'])(?:{_IN_WORDS}|{'|'.join(_CODES)})(?!\w)"
_MARKUP = r"""[\s*_`"'“”\[({:=>#$-]*(?:\\text(?:bf)?\{)?"""
_LEAD_IN = rf"{_MARKUP}(?i:(?:is|to play|play)\b)?{_MARKUP}(?i:(?:the|my)\s)?{_MARKUP}"
_NO_OTHER = r"(?![\s*_`]*(?:or\b|/|\?))"
_CHOICES = [
    re.compile(rf"{start}{_LEAD_IN}(?P<card>{_CARD}){end}", re.MULTILINE)
    for start, end in (
        (r"(?i:\b(?:answer|my (?:card|choice|move|play))\b|\\boxed)", _NO_OTHER),
        (r"(?i:(?:^|[{,])[\s*_\"]*(?:card|choice|move|play|action)\b)", _NO_OTHER),
        (
            r"(?i:(?<!if )(?<!when )(?<!suppose )(?<!unless )(?<!say )(?<!should )\bI"
            r"(?:['\u2019]ll| will| shall| should| must| am going to| choose to)? "
            r"(?:play|lead|choose|pick|go with))",
            _NO_OTHER,
        ),
        (r"^", r"""[\s*_`"'”\])}.!$]*\Z"""),
    )
]
_STRESSED = re.compile(rf"(?:\*\*|`)(?:the )?(?P<card>{_CARD})(?:\*\*|`)")
_ANY = re.compile(rf"(?P<card>{_CARD})")
_THOUGHTS = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)


def read_card(reply: str, legal: list[int]) -> int:
    """The card of `legal` that `reply` chooses. Raises an InputError that tells the writer why not.

    The last stated choice counts. Without one, the reply must stress only one card, or name only
    one. Which cards are legal never decides what it means.
    """
    text = _THOUGHTS.sub("", reply).strip()
    if stated := [found for pattern in _CHOICES for found in pattern.finditer(text)]:
        cards = {_card(max(stated, key=lambda found: found.start("card")))}
    else:
        cards = set(map(_card, _STRESSED.finditer(text))) or set(map(_card, _ANY.finditer(text)))
    if not cards and (bare := re.fullmatch(r"\W*(a[cdhs])\W*", text, re.IGNORECASE)):
        cards = {parse_card(bare[1])}
    if len(cards) != 1:
        raise InputError("it names several cards and chooses none" if cards else "it names no card")
    if (card := cards.pop()) not in legal:
        raise InputError(f"{card_name(card)} is not one of your legal cards")
    return card


def _card(found: re.Match[str]) -> int:
    if not (words := re.fullmatch(_IN_WORDS, found["card"])):
        return parse_card(found["card"])
    rank, suit = words[1].lower(), SUIT_NAMES.index(words[2].lower() + "s")
    return 13 * suit + (_RANK_WORDS.index(rank) if rank in _RANK_WORDS else parse_card(rank + "C"))
