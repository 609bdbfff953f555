"""Finds the card that a language model's reply chooses. It never guesses a card from prose.

1. The model's thoughts, such as the text between `<think>` and `</think>`, are removed.
2. A marker is "Answer:", `<answer>`, a LaTeX box, or a JSON object with an answer field. If the
   reply has any markers, only the last counts, and it must give exactly one card.
3. Otherwise the whole reply must be one card, or one short sentence that plays it.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from turnover_env import parse_card
from turnover_env.cards import SUIT_NAMES, SUIT_SYMBOLS

_LONGEST_ANSWER = 300  # characters that are read after a marker
_LONGEST_SENTENCE = 120  # characters in a reply that has no marker

# The start or the end of a thought, in the notations of various models. Only an end sets `end`.
_THOUGHT_TAG = "think|thinking|thought|thoughts|reasoning|analysis|scratchpad"
_THOUGHT_EDGE = re.compile(
    rf"(?P<end>[<\[◁]/(?:{_THOUGHT_TAG})[>\]▷]|<\|channel\|>final<\|message\|>)"
    rf"|[<\[◁](?:{_THOUGHT_TAG})[>\]▷]|<\|channel\|>analysis<\|message\|>",
    re.IGNORECASE,
)

# The markers. Markdown or quotation marks may come between "Answer" and its colon.
_ANSWER_LINE = re.compile(r"""(?<![a-z])answer[*_`"' ]{0,6}[:\uff1a]""", re.IGNORECASE)
_ANSWER_TAG = re.compile(r"<answer>", re.IGNORECASE)
_ANSWER_END_TAG = re.compile(r"</answer>", re.IGNORECASE)
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_JSON_START = re.compile(r'\{\s*"')
# A field of the second group counts only in an object that has none of the first.
_JSON_FIELDS = ("answer", "final_answer"), ("card", "move", "choice", "play", "action")

# The ways to write a card.
_RANK_WORDS = "two three four five six seven eight nine ten jack queen king ace".split()  # noqa: SIM905
_RANK = "(?:10|[2-9TJQKA])"
_NAMED_RANK = "|".join([*_RANK_WORDS, _RANK])
_SUIT = "(?:club|diamond|heart|spade)"
_SYMBOL = "[♣♦♥♠♧♢♡♤]"
_SPELLINGS = (
    rf"(?i:(?:{_NAMED_RANK})(?: of {_SUIT}s?| {_SUIT}s|(?: of)? ?{_SYMBOL}))",  # king of spades, K♠
    rf"(?i:{_SYMBOL} ?{_RANK})",  # ♠K
    rf"{_RANK}[ -]?[CDHS]|[CDHS]{_RANK}",  # KS, K-S or SK, in capitals
    r"(?i:(?:10|[2-9TJQK])[CDHS]|AC)",  # ks, in either case
    r"(?i:A[DHS])(?=[.!]?$)",  # "As" and "Ah" are also words, so they count only at the end
)
_CARD = re.compile(rf"(?<![\w'])(?:{'|'.join(_SPELLINGS)})(?![\w'])")

# The words around the card in a statement such as "I will play the KS, since it wins."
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
# A word after the card that introduces another choice.
_ALTERNATIVE = re.compile(r"\W*(?:or|and|then|maybe|alternatively)\b", re.IGNORECASE)


class _JsonAnswer(NamedTuple):
    """The answer field of a JSON object, and the object's place in the text."""

    start: int
    end: int
    answer: str


def chosen_card(text: str) -> int | None:
    """The card that `text` chooses, or None. The result does not depend on the legal cards."""
    text = _without_thoughts(text)
    answers = _marked_answers(text)
    if answers:
        return _card_of_answer(answers[max(answers)])
    return _card_of_sentence(text)


def _without_thoughts(text: str) -> str:
    """The text after the last thought. If the text ends inside a thought, nothing is left.

    The text before the first thought is kept too, if it has a marker or if nothing follows the
    last thought.
    """
    edges = list(_THOUGHT_EDGE.finditer(text))
    if not edges:
        return text
    if not edges[-1]["end"]:
        return ""
    # A chat template may open the thought in the prompt, so that the reply has only its end.
    before = "" if edges[0]["end"] else text[: edges[0].start()]
    after = text[edges[-1].end() :]
    if _marked_answers(before) or not after.strip():
        return f"{before}\n{after}"
    return after


def _marked_answers(text: str) -> dict[int, str]:
    """The text that each marker introduces, by the marker's index in `text`."""
    objects = list(_json_answers(text))
    answers = {each.start: each.answer for each in objects}
    for pattern in _ANSWER_LINE, _ANSWER_TAG, _BOX:
        for marker in pattern.finditer(text):
            is_inside_json = any(each.start < marker.start() < each.end for each in objects)
            if is_inside_json:
                continue
            following = text[marker.end() : marker.end() + _LONGEST_ANSWER]
            if pattern is _BOX:
                following = _up_to_closing_brace(following)
            answers[marker.start()] = _ANSWER_END_TAG.split(following)[0]
    return answers


def _json_answers(text: str) -> Iterator[_JsonAnswer]:
    """The answer of each outermost JSON object in `text` that has one."""
    decoder = json.JSONDecoder(strict=False)
    end = 0
    while opening := _JSON_START.search(text, end):
        try:
            fields, end = decoder.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            end = max(error.pos, opening.end())
            continue
        except (RecursionError, ValueError):  # It is nested too deeply, or a number is too long.
            return
        answer = _answer_field(fields)
        if answer is not None:
            yield _JsonAnswer(opening.start(), end, answer)


def _answer_field(fields: dict[str, Any]) -> str | None:
    """The answer of a JSON object.

    It is None if the object has no answer field, and "" if those fields do not agree on one card.
    """
    for names in _JSON_FIELDS:
        values = [value for key, value in fields.items() if key.lower() in names]
        if not values:
            continue
        if isinstance(values[0], dict):
            return _answer_field(values[0]) or ""
        texts = [value for value in values if isinstance(value, str)]
        # A field that mentions no card, as in {"action": "play", "card": "KS"}, is ignored.
        answers = [text for text in texts if _CARD.search(_plain(text))]
        cards = {_card_of_answer(answer) for answer in answers}
        return answers[-1] if len(cards) == 1 else ""
    return None


def _up_to_closing_brace(text: str) -> str:
    """The part of `text` before it closes a brace that is already open, or "" if it never does."""
    depth = 1
    for index, character in enumerate(text):
        if character == "{":
            depth += 1
        elif character == "}":
            depth -= 1
        if depth == 0:
            return text[:index]
    return ""


def _card_of_answer(answer: str) -> int | None:
    """The card with which a marked answer begins, unless it goes on to offer others."""
    # The end of bold text ends the statement, as a full stop would.
    answer = re.sub(r"(?<=[^\s*])\*\*+ +(?=[A-Z][a-z ])", ". ", answer)
    lines = [line for line in map(_plain, answer.splitlines()) if line]
    if not lines:
        return None
    found = _opening_card(lines[0])
    if not found:
        return None
    card = _parse_spelling(found[0])
    rest = lines[0][found.end() :]
    if not _AFTER_MARKED_CARD.match(rest) or _ALTERNATIVE.match(rest):
        return None
    # A list of cards may continue in the same line, or in the next.
    next_cards = [_CARD.match(rest.lstrip(" .!;|(-\u2013\u2014"))]
    if len(lines) > 1:
        next_cards.append(_CARD.fullmatch(lines[1].removeprefix("or ").strip(",.")))
    names_another = any(match and _parse_spelling(match[0]) != card for match in next_cards)
    return None if names_another else card


def _card_of_sentence(text: str) -> int | None:
    """The card of a reply without a marker: one card, or one short sentence that plays it."""
    sentence = _plain(text)
    if len(sentence) > _LONGEST_SENTENCE:
        return None
    found = _opening_card(sentence)
    if not found:
        return None
    rest = sentence[found.end() :]
    # A card that is only the subject, as in "QS, which is bad", is not played.
    follows_verb = found.start() > len("the ")
    is_played = follows_verb or rest in ("", ".", "!")
    if is_played and _AFTER_UNMARKED_CARD.fullmatch(rest) and not _CARD.search(rest):
        return _parse_spelling(found[0])
    return None


def _opening_card(line: str) -> re.Match[str] | None:
    """The card at the start of `line`, or right after opening words such as "I play"."""
    opening = _OPENING.match(line)
    assert opening  # All the parts of the pattern are optional.
    return _CARD.match(line, opening.end())


def _plain(text: str) -> str:
    """`text` in one line, without Markdown, LaTeX, HTML tags or quotation marks."""
    # LaTeX commands and HTML entities for the suits become their symbols.
    for name, symbol in zip(SUIT_NAMES, SUIT_SYMBOLS, strict=True):
        text = re.sub(rf"\\(?:var)?{name[:-1]}(?:suit)?|&{name};", symbol, text)
    text = text.replace("\u2019", "'")  # the typographic apostrophe
    text = re.sub(r"\\[ ,;!]|~", " ", text)  # LaTeX's spaces
    # HTML tags, and LaTeX's commands and delimiters.
    text = re.sub(r"</?(?:b|i|em|strong|code|card|p)>|\\[a-zA-Z]+|\\[()\[\]]", "", text)
    # Markdown, brackets, quotation marks, and the variation selectors that follow emoji.
    text = re.sub(r"""[*_`"“”${}\[\]<>\ufe0e\ufe0f]|(?<!\w)'|'(?!\w)""", "", text)
    return " ".join(text.split()).lstrip("#-• ")


def _parse_spelling(spelling: str) -> int:
    """The number of a card that `_CARD` has matched."""
    text = spelling.upper().replace(" OF ", " ").replace("-", "")
    for word, rank in zip(_RANK_WORDS, "23456789TJQKA", strict=True):
        text = text.replace(word.upper(), rank)
    with_suit_initial = re.sub(f"(?i){_SUIT}s?", lambda suit: suit[0][0], text)
    return parse_card(with_suit_initial)
