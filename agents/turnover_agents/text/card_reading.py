"""Finds the card that a text chooses, in a strict order. It never picks a card out of prose.

1. Thoughts are removed.
2. If there is a marked answer, only the last mark counts, and it must give one card.
3. Otherwise the whole text must be one card, or one short sentence that plays it.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from turnover_env import parse_card
from turnover_env.cards import SUIT_NAMES, SUIT_SYMBOLS

_LONGEST_ANSWER = 300  # characters that are read after a mark
_LONGEST_SENTENCE = 120

_THOUGHT_TAG = "think|thinking|thought|thoughts|reasoning|analysis|scratchpad"
_THOUGHT_EDGE = re.compile(
    rf"(?P<end>[<\[◁]/(?:{_THOUGHT_TAG})[>\]▷]|<\|channel\|>final<\|message\|>)"
    rf"|[<\[◁](?:{_THOUGHT_TAG})[>\]▷]|<\|channel\|>analysis<\|message\|>",
    re.IGNORECASE,
)

_ANSWER_LINE = re.compile(r"""(?<![a-z])answer[*_`"' ]{0,6}[:\uff1a]""", re.IGNORECASE)
_ANSWER_TAG = re.compile(r"<answer>", re.IGNORECASE)
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_JSON_START = re.compile(r'\{\s*"')
# A field of the second group counts only in an object that has none of the first.
_JSON_FIELDS = ("answer", "final_answer"), ("card", "move", "choice", "play", "action")

_RANK_WORDS = "two three four five six seven eight nine ten jack queen king ace".split()  # noqa: SIM905
_RANK = "(?:10|[2-9TJQKA])"
_NAMED_RANK = "|".join([*_RANK_WORDS, _RANK])
_SUIT = "(?:club|diamond|heart|spade)"
_SYMBOL = "[♣♦♥♠♧♢♡♤]"
_SPELLINGS = (
    rf"(?i:(?:{_NAMED_RANK})(?: of {_SUIT}s?| {_SUIT}s|(?: of)? ?{_SYMBOL}))",
    rf"(?i:{_SYMBOL} ?{_RANK})",
    rf"{_RANK}[ -]?[CDHS]|[CDHS]{_RANK}",
    r"(?i:(?:10|[2-9TJQK])[CDHS]|AC)",
    r"(?i:A[DHS])(?=[.!]?$)",  # "As" and "Ah" are also words, so they count only at the end
)
_CARD = re.compile(rf"(?<![\w'])(?:{'|'.join(_SPELLINGS)})(?![\w'])")

_VERB = "play|playing|lead|leading|choose|pick|select|discard|(?:follow|go|trump|ruff) with"
_INTENT = "(?:'ll|'d|'m| will| would| shall| am)?(?: (?:going|choose|decide) to)?"
_NOUN = "(?:my |the )?(?:final )?(?:answer|card|choice|move|pick|play|lead)"
# What may come before the card.
_OPENING = re.compile(
    rf"(?:(?:I{_INTENT} )?(?:{_VERB}):? |{_NOUN}(?: is:?| would be|:) )?(?:the |my )?",
    re.IGNORECASE,
)
_REASON = r",? (?:because|since|as|to|from|which)\b"
# What may come after it: the end of the statement, or a reason.
_AFTER_MARKED_CARD = re.compile(rf"$| ?[.!;|(\u2013\u2014]| - |{_REASON}", re.IGNORECASE)
_AFTER_UNMARKED_CARD = re.compile(rf"(?:{_REASON}[^.!?]*)?[.!]?", re.IGNORECASE)
_ALTERNATIVE = re.compile(r"\W*(?:or|and|then|maybe|alternatively)\b", re.IGNORECASE)


def chosen_card(text: str) -> int | None:
    """The card that `text` chooses, or None. Which cards are legal never decides what it means."""
    text = without_thoughts(text)
    marks = dict(_marked_answers(text))
    return _card_of_answer(marks[max(marks)]) if marks else _card_of_sentence(text)


def without_thoughts(text: str) -> str:
    """What follows the last thought. If the text ends inside a thought, nothing is left.

    Text before the first thought is kept only if nothing follows the last.
    """
    edges = list(_THOUGHT_EDGE.finditer(text))
    if not edges:
        return text
    if not edges[-1]["end"]:
        return ""
    # A chat template may open the thought in the prompt, so that the reply has only its end.
    before = "" if edges[0]["end"] else text[: edges[0].start()]
    after = text[edges[-1].end() :]
    has_mark = any(_marked_answers(before))
    return f"{before}\n{after}" if has_mark or not after.strip() else after


def _marked_answers(text: str) -> Iterator[tuple[int, str]]:
    """The place of each mark, and the text that it marks."""
    objects = list(_json_answers(text))
    yield from ((start, answer) for start, _, answer in objects)
    for pattern in _ANSWER_LINE, _ANSWER_TAG, _BOX:
        for mark in pattern.finditer(text):
            if any(start < mark.start() < end for start, end, _ in objects):
                continue
            following = text[mark.end() : mark.end() + _LONGEST_ANSWER]
            if pattern is _BOX:
                following = _up_to_closing_brace(following)
            yield mark.start(), re.split("(?i)</answer>", following)[0]


def _json_answers(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, the end and the answer of each outermost JSON object that has an answer."""
    decoder, end = json.JSONDecoder(strict=False), 0
    while opening := _JSON_START.search(text, end):
        try:
            fields, end = decoder.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            end = max(error.pos, opening.end())
            continue
        except (RecursionError, ValueError):  # nested too deeply, or a number of too many digits
            return
        if (answer := _answer_field(fields)) is not None:
            yield opening.start(), end, answer


def _answer_field(fields: dict[str, Any]) -> str | None:
    """The answer of a JSON object, or None. It is "" if the fields give no single card."""
    for names in _JSON_FIELDS:
        values = [value for key, value in fields.items() if key.lower() in names]
        if not values:
            continue
        if isinstance(values[0], dict):
            return _answer_field(values[0]) or ""
        texts = [value for value in values if isinstance(value, str)]
        naming = {_card_of_answer(text): text for text in texts if _CARD.search(_plain(text))}
        return naming.popitem()[1] if len(naming) == 1 else ""
    return None


def _up_to_closing_brace(text: str) -> str:
    depth = 1
    for place, character in enumerate(text):
        depth += {"{": 1, "}": -1}.get(character, 0)
        if depth == 0:
            return text[:place]
    return ""


def _card_of_answer(answer: str) -> int | None:
    """The card with which a marked answer begins, unless it goes on to offer others."""
    # The end of bold text ends the statement, as a full stop would.
    answer = re.sub(r"(?<=[^\s*])\*\*+ +(?=[A-Z][a-z ])", ". ", answer)
    lines = [line for line in map(_plain, answer.splitlines()) if line]
    if not lines or not (found := _opening_card(lines[0])):
        return None
    card, rest = _number(found[0]), lines[0][found.end() :]
    if not _AFTER_MARKED_CARD.match(rest) or _ALTERNATIVE.match(rest):
        return None
    # A list of cards may go on in the same line, or in the next.
    neighbours = [_CARD.match(rest.lstrip(" .!;|(-\u2013\u2014"))]
    neighbours += (_CARD.fullmatch(line.removeprefix("or ").strip(",.")) for line in lines[1:2])
    return None if any(each and _number(each[0]) != card for each in neighbours) else card


def _card_of_sentence(text: str) -> int | None:
    sentence = _plain(text)
    if len(sentence) > _LONGEST_SENTENCE or not (found := _opening_card(sentence)):
        return None
    rest = sentence[found.end() :]
    # A card that is only the subject, as in "QS, which is bad", is not played.
    is_played = found.start() > len("the ") or rest in ("", ".", "!")
    if is_played and _AFTER_UNMARKED_CARD.fullmatch(rest) and not _CARD.search(rest):
        return _number(found[0])
    return None


def _opening_card(line: str) -> re.Match[str] | None:
    opening = _OPENING.match(line)
    assert opening  # since all of its parts are optional
    return _CARD.match(line, opening.end())


def _plain(text: str) -> str:
    """`text` in one line, without Markdown, LaTeX, HTML tags or quotation marks."""
    for name, symbol in zip(SUIT_NAMES, SUIT_SYMBOLS, strict=True):
        text = re.sub(rf"\\(?:var)?{name[:-1]}(?:suit)?|&{name};", symbol, text)
    text = re.sub(r"\\[ ,;!]|~", " ", text.replace("\u2019", "'"))
    text = re.sub(r"</?(?:b|i|em|strong|code|card|p)>|\\[a-zA-Z]+|\\[()\[\]]", "", text)
    text = re.sub(r"""[*_`"“”${}\[\]<>\ufe0e\ufe0f]|(?<!\w)'|'(?!\w)""", "", text)
    return " ".join(text.split()).lstrip("#-• ")


def _number(spelling: str) -> int:
    """The number of a card that `_CARD` has matched."""
    text = spelling.upper().replace(" OF ", " ").replace("-", "")
    for word, rank in zip(_RANK_WORDS, "23456789TJQKA", strict=True):
        text = text.replace(word.upper(), rank)
    return parse_card(re.sub(f"(?i){_SUIT}s?", lambda suit: suit[0][0], text))
