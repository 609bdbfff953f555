import pytest

from turnover_agents.text.card_reading import chosen_card
from turnover_env import card_name
from turnover_env.cards import SUIT_NAMES, card_label

READ = {
    "KS": [
        "**Answer: KS** After this trick, I will lead 3D.",
        '{"answer": "KS", "reasoning": "Then I will play 3D. Answer: 3D is worse."}',
        '```json\n{"answer": "KS", "alternatives": [{"card": "3D"}]}\n```',
        '{"reason": "beats QH", "card": "KS"}',
        '{"action": "play", "card": "KS"}',
        '{"answer": {"card": "KS"}}',
        "{'answer': 'KS'}",
        "I play 2C. Wait, AH beats it.\n\n**Final answer:** KS",
        "Answer: 2C\nAnswer: KS",
        "### Answer:\n\n**K♠️**\n\nQS would lose.",
        "Answer: KS (keeping AS and QS)",
        "Answer: KS (King of Spades)",
        "Answer: KS* because it beats QS",
        "Answer: `ks`.",
        "answer: SK\r\n",
        "<answer>\nKS\n</answer> and then 3D",
        "<think>Answer: KH? No.</think>\nMy pick would be KS",
        "Answer: KH? No.</think>KS",
        "[THINK]QS[/THINK]KS",
        "Answer: KS <think>not QS</think>",
        "<|channel|>analysis<|message|>Answer: QS<|end|><|channel|>final<|message|>KS",
        "I'll lead the king of spades.",
        "I play KS because it wins.",
        "The answer is **KS**.",
    ],
    "KH": [
        r"4C gives the lead away. Answer: $K\heartsuit$",
        "4C gives the lead away. Answer: King of ♥",
        r"\boxed{\mathrm{KH}}",
        r"KH or QH? $\boxed{\text{K}\,\heartsuit}$ beats 4C",
        r"Answer: \(\boxed{\textbf{KH}}\)",
        "Answer: Lead KH",
        "Answer: I will play my K of Hearts.",
        "`KH*`",
    ],
    "AS": ["AS", "as", "As.", " a♠️\n", "Answer: As", "I play the ace of spades", "**AS**"],
    "TH": ["♥10", "10h", "The Ten of Hearts.", "Answer: 10 of hearts", "Answer: T-H"],
}
UNREADABLE = [
    "",
    "Answer: QS KH QH KC",
    "Answer: QS, KH, QH",
    "Answer: **QS** **KH**",
    "Answer: QS; KH",
    "Answer:\n- QS\n- KH",
    "Answer: AS or KS",
    "Answer: AS/KS",
    "Answer: AS (or maybe KS)",
    "Answer: AS?",
    "Answer: KH (Queen of Hearts)",
    "Answer: KS is bad, so 3D",
    "Answer: not QS",
    "Answer: As the opponent has trumps, 2C",
    "Answer: A spade",
    "Answer: CARD",
    "Answer: KS\nAnswer: I cannot decide",
    '{"answer": ["QS", "KH"]}',
    '{"card": "QS", "move": "KH"}',
    r"\boxed{QS, KH}",
    r"\boxed{QS",
    "I won't play QS.",
    "I would not play QS",
    "QS, which is a mistake",
    "If I play KH, they win with AH.",
    "I play KH if they have no ace",
    "I play the ace of spades. No, I will not.",
    "The KH is gone, so **QH** wins",
    "My legal cards are AS KS QS",
    "[THINK]I play QS[/THINK]",
    "<thinking>Answer: QS</thinking>",
    "<think>Answer: KH",
    "Ah, I am not sure",
    "GAS 12C",
]


@pytest.mark.parametrize(("text", "card"), [(t, card) for card in READ for t in READ[card]])
def test_a_reply_is_read_as_meant(text, card):
    assert card_name(chosen_card(text)) == card


@pytest.mark.parametrize("text", UNREADABLE)
def test_no_card_is_guessed(text):
    assert chosen_card(text) is None


def test_every_card_is_read_in_every_spelling_under_every_mark():
    ranks = "Two Three Four Five Six Seven Eight Nine Ten Jack Queen King Ace".split()  # noqa: SIM905
    marks = "%s", "2C? Answer: %s", r"\boxed{%s}", "<answer>%s</answer>", '{"answer": "%s"}'
    for card in range(52):
        name, words = card_name(card), f"{ranks[card % 13]} of {SUIT_NAMES[card // 13]}"
        for spelling in name, name.lower(), name[::-1], card_label(card), words, words.upper():
            assert [chosen_card(mark % spelling) for mark in marks] == [card] * len(marks)


@pytest.mark.parametrize("piece", ['{"a":', '{"', "Answer: ", r"\boxed{", "*", "<think>"])
def test_a_model_that_repeats_itself_plays_no_card(piece):
    assert chosen_card(piece * 5000) is None
