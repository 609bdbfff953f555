import codecs
import re
from dataclasses import replace

import pytest

import turnover_env
from helpers import ROOT, SIX, random_record
from turnover_env import Record, Setup, card_name, format_record, load_record, rules
from turnover_env.cards import members
from turnover_env.records.record import Round, Takeover

PLAIN = random_record(3, cards=61, stake=2.5)
GAME = replace(
    PLAIN,
    players=("Zoë #1", "quick"),
    notes=("a test",),
    seed=3,
    takeovers=(Takeover(0, 9, ("#1", "#2")), Takeover(1, 0, ("1: 2", "#2"))),
)
TEXT = format_record(GAME)


@pytest.fixture
def read(tmp_path):
    def read(content):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "game.txt").write_bytes(data)
        return load_record(tmp_path / "game.txt")

    return read


@pytest.mark.parametrize(
    "terms", [{}, {"episode": "round"}, {"target": 9, "setup": Setup(**SIX)}, {"stake": 0.1}]
)
def test_a_record_reads_back_and_replays_in_the_env(terms, read):
    for seed in range(3):
        original = random_record(seed, **terms)
        record = read(format_record(original))
        assert record == original and record.is_over
        env = turnover_env.env(**record.env_options())
        env.reset(options=record.reset_options())
        for card in (card for played in record.rounds for card in played.cards):
            env.step(card)
        assert all(env.terminations.values())
        assert tuple(info["score"] for info in env.infos.values()) == record.scores[-1]


def test_a_record_of_format_1_opens():
    record = load_record(ROOT / "tests/data/record-1.txt")
    assert (record.players, record.stake, record.target) == (("you", "expert"), 2.5, 40)
    assert record.rounds == random_record(7, cards=61, target=40).rounds


def test_each_card_stays_with_its_player_through_takeovers_and_cuts():
    first, second, third = PLAIN.players, ("you", "expert"), ("greedy", "you")
    record = PLAIN.cut(0, 3).taken_over(second)
    for card in PLAIN.rounds[0].cards[3:6]:
        record = record.with_card(card)
    record = record.taken_over(("nobody", "plays")).taken_over(third)
    assert [record.players_at(0, n) for n in range(7)] == [first] * 3 + [second] * 3 + [third]
    assert record.cut(0, 2) == PLAIN.cut(0, 2)
    assert record.cut(0, 3) == PLAIN.cut(0, 3).taken_over(second)
    assert PLAIN.cut(0, 0).taken_over(second).takeovers == ()


def test_a_growing_record_replays_only_its_last_round(monkeypatch):
    whole = random_record(5, target=40)
    replayed = []
    replay = Record._replay

    def counting_replay(record, index, played):
        replayed.append(index)
        return replay(record, index, played)

    monkeypatch.setattr(Record, "_replay", counting_replay)
    record = whole.cut(0, 0)
    for index, played in enumerate(whole.rounds):
        replayed.clear()
        record = record.with_round(Round(played.deck)) if index else record
        with pytest.raises(ValueError, match="unfinished"):
            record.with_round(played)
        for card in played.cards:
            assert record.scores == whole.scores[: index + 1]
            record = record.with_card(card)
        assert set(replayed) == {index}
    assert (record, record.scores, record.positions) == (whole, whole.scores, whole.positions)
    with pytest.raises(ValueError, match="the game ended"):
        record.with_round(played)


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.encode("utf-16"),
        TEXT.rstrip(),
        "\n\n" + TEXT.replace("\n", " \t\n") + "\n\n",
        TEXT.replace(" ", "\N{NO-BREAK SPACE}"),
        re.sub(r"\bT([CDHS])\b", r"10\1", TEXT),
        re.sub(r"\b(\w)S\b", r"\1♠", TEXT),
    ],
    ids=range(9),
)
def test_a_record_as_people_save_it_reads_the_same(saved, read):
    assert read(saved) == GAME


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_letter_case_changes_only_the_names(case, read):
    names = {"players": tuple(map(case, GAME.players)), "notes": tuple(map(case, GAME.notes))}
    assert read(case(TEXT)) == replace(GAME, **names)


def test_an_illegal_card_is_refused_with_its_round_trick_and_rule(read):
    cards, positions = GAME.rounds[1].cards, GAME.positions[1]
    p = positions[5]
    own = p.playable & p.owned & ~rules.legal_cards(p, rules.STANDARD)
    for wrong, rule in ((members(own)[0], "follow"), (cards[0], "played")):
        old, new = (f" 3. {card_name(cards[4])} {card_name(c)}" for c in (cards[5], wrong))
        with pytest.raises(ValueError, match=f"round 2, trick 3: player {p.mover} .*{rule}"):
            read(TEXT.replace(old, new))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("hello", "line 1: a game record starts with"),
        (TEXT.replace("record 3", "record 4"), "version 4.*upgrade"),
        (TEXT.replace("Target", "Targe"), "line 4: 'targe' is not a heading.*target"),
        (TEXT.replace("Target: 100", "Target: 1.5"), "whole number"),
        (TEXT.replace("Stake: 2.5", "Stake: nan"), "stake"),
        (TEXT.replace("Stake", "Target"), "given twice"),
        (re.sub("First dealer.*", "", TEXT), "First dealer"),
        (TEXT.replace("Round 2", "Round 3"), "round 2 should come next"),
        (TEXT.replace(" 2. ", " 3. "), "trick 2 should come next"),
        (TEXT.replace("AS", "KS", 1), "round 1: the deck repeats KS and lacks AS"),
        (TEXT.replace("AS", "AX", 1), "'AX' is not a card"),
        (re.sub(r".*\n\nRound 2", "Round 2", TEXT), "round 1 is unfinished"),
        (TEXT.replace("match", "round"), "ended with round 1"),
        (TEXT.split("Round 1")[0], "at least one round"),
        (TEXT.encode("latin-1"), "not UTF-8"),
        (TEXT + "#" * 2**20, "limit is 1,048,576 bytes"),
        (TEXT.replace("Seed: 3", "Seed: -1"), "seed must be an integer in 0"),
        (TEXT.replace("after card 9", "trick 5"), "line 11: a takeover is written as in"),
        (TEXT.replace("after card 9", "after card 99"), "not within the cards that were played"),
        (TEXT.replace("round 2, after", "round 3, after"), "not within the cards that were played"),
        (TEXT.replace("round 2, after", "round 1, after"), "must be later than the one before"),
        (re.sub("Takeover.*", "", TEXT), "belongs under a line 'Takeover:'"),
    ],
    ids=range(23),
)
def test_a_bad_record_is_refused_with_the_cause(text, message, read):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_damage_gives_a_record_or_a_value_error(read, rng):
    refused = 0
    for _ in range(200):
        place = rng.integers(len(TEXT))
        junk = rng.choice(["", "\n", "9" * 30, "-", ":", "\0", "٣", "#", "1e999"])
        try:
            read(TEXT[:place] + junk + TEXT[place + rng.integers(3) :])
        except ValueError as error:
            assert "game.txt" in str(error)
            refused += 1
    assert refused > 100


def test_a_name_cannot_add_lines(read):
    record = read(format_record(replace(GAME, players=("a\nTarget: 5\x1b[2J", "b"))))
    assert (record.target, record.players[0]) == (100, "a Target: 5 [2J")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Episode: match", "Episode: mtach"),
        ("Target: 100", "Target: 0"),
        ("Stake: 2.5", "Stake: -1"),
        ("Stake: 2.5", "Scores: 100 5"),
        ("Stake: 2.5", "Suits: 3"),
        ("Seed: 3", "Seed: -1"),
        (r"First dealer: \d", "First dealer: 2"),
        ("round 2, after card 0", "round 7, after card 0"),
        (r"(?m)^( +)(\w\w) \w\w ", r"\1\2 \2 "),
        (r" 3\. (\w\w) \w\w", r" 3. \1 \1"),
    ],
)
def test_an_error_gives_its_line(old, new, read):
    line = TEXT[: re.search(old, TEXT).start()].count("\n") + 1
    with pytest.raises(ValueError, match=f"game.txt: line {line}: "):
        read(re.sub(old, new, TEXT, count=1))


def test_a_size_error_counts_only_the_lines_of_numbers(read):
    with pytest.raises(ValueError, match=r"game.txt: line 5: 3 suits"):
        read(TEXT.replace("Stake: 2.5", "Suits: 3\nTrump: none"))


def test_checksums_belong_to_the_last_players(read):
    record = PLAIN.taken_over(("you", "quick-2"), ("", "0123abcd"))
    assert read(format_record(record)) == record
    assert record.cut(0, 5).checksums == ("", "")
