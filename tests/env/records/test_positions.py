import numpy as np
import pytest

from helpers import SIX, position_text, positions
from turnover_env import LAYOUT
from turnover_env.records.position_text import is_position, parse_position

# What a typed position leaves out: who played each card, from where, and when.
HISTORY = "played", "opponent_played", "from_hand", "played_at", "turned_at"
TEXT = """Turnover Bridge position 1
Hand: AS
Row: KH* 9C TD
Opponent row: QH* 2S
Opponent hand: 1
Led: 8H
Tricks: 11 10
Unseen: 3C 4D 5S
Opponent voids: clubs
Dealer: me
Scores: 85 70
"""


@pytest.mark.parametrize("options", [{}, {"episode": "match", "target": 30}, SIX])
@pytest.mark.parametrize("listed", ["Played", "Unseen"])
def test_a_typed_position_gives_all_but_the_history(options, listed):
    kept = np.ones(560, bool)
    for name in HISTORY:
        kept[LAYOUT[name]] = False
    for seen in positions(3, 110, **options)[0]:
        typed, _ = parse_position(position_text(seen, listed))
        assert np.array_equal(typed[kept], seen[kept])
        for name in HISTORY:
            assert np.count_nonzero(typed[LAYOUT[name]]) == np.count_nonzero(seen[LAYOUT[name]])


def test_spelling_makes_no_difference():
    loose = (
        "\ufeff# from last night\n\n  TURNOVER  bridge position 1\nhand:a♠\ufe0f\n"
        "row: k♥ *, 9c;\n\t10d  # more\nOpponent\u2019s row : qh*2s\nopponent hand: 1\nLED: 8♥\n"
        "tricks: 11-10\nunseen: 3c,4d,5s\nopponent voids: ♣\ndealer: Me\nscores: 85, 70\n"
    )
    assert is_position(loose) and not is_position("Turnover Bridge record 1\n" + TEXT)
    assert np.array_equal(parse_position(loose)[0], parse_position(TEXT)[0])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("position 1", "position 3", "line 1: .* version 3, .* upgrade"),
        ("Hand: AS", "Hand: 9C", "9C is in both Hand and Row"),
        ("Hand: AS", "Hand: 1S", "line 2: '1S' is not a card"),
        ("Hand: AS", "Hnad: AS", "did you mean 'hand'"),
        ("Hand: AS\n", "", "needs a line 'Hand:'"),
        ("3C 4D", "3C 3C", "3C is twice in Unseen"),
        ("3C 4D", "3C", "21 tricks take 42 cards, but 43 have been played"),
        ("Unseen", "Played: 2C\nUnseen", "must also have 4C 5C"),
        ("KH*", "KH", "your side has 4 cards, but must have 5"),
        ("Led: 8H", "Led: 8H*", "the opponent's side has 6 cards"),
        ("Led: 8H", "Led: 8H 7H", "one card is led, not 2"),
        ("hand: 1", "hand: 3", "cards in the opponent's hand must be an integer in 0..2"),
        ("11 10", "14 7", "the round is over at 14-7"),
        ("11 10", "11", "line 7: tricks must be two whole numbers"),
        ("Dealer", "Voids: S\nDealer", "you cannot have AS after failing to follow spades"),
        ("clubs", "hearts", "the opponent cannot have QH after failing to follow hearts"),
        ("clubs", "c d s", "too few of 3C 4D 5S"),
        ("clubs", "cups", "'cups' is not a suit"),
        ("Dealer: me\n", "", "needs a line 'Dealer: me'"),
        ("85 70", "100 70", "already decide a match"),
        ("Dealer", "Suits: 2\nRanks: 3\nPiles: 1\nHand cards: 1\nDealer", "9C is not in a game"),
    ],
)
def test_an_impossible_position_is_refused_with_its_cause(old, new, message):
    with pytest.raises(ValueError, match=message):
        parse_position(TEXT.replace(old, new, 1))


@pytest.mark.parametrize("row", ["TD *KH 9C", "TD,*HK c9", "d10 ♥K* ♣9"])
def test_a_star_belongs_to_the_card_that_it_touches_and_the_suit_may_come_first(row):
    typed, plain = (TEXT.replace("KH* 9C TD", cards) for cards in (row, "TD KH* 9C"))
    assert np.array_equal(parse_position(typed)[0], parse_position(plain)[0])
