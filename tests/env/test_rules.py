import json

import numpy as np
import pytest

import reference
import turnover_env
from helpers import AGENTS, KINDS, ROOT, random_cards, random_move
from turnover_env import BatchEnv, card_name, decode_observation, parse_card, rules

MATCHES = [json.loads(line) for line in (ROOT / "tests/data/games.jsonl").read_text().splitlines()]


def cards(text):
    return [parse_card(name) for name in text.split()]


def as_dict(view):
    """Like `dataclasses.asdict`, without its slow deep copy of every number."""
    return {**vars(view), "plays": tuple(map(vars, view.plays))}


@pytest.mark.parametrize("match", MATCHES, ids=lambda match: match["shows"])
def test_worked_matches_replay(match):
    options = {"dealer": match["dealer"], "decks": [cards(r["deck"]) for r in match["rounds"]]}
    env, batch = turnover_env.env(), BatchEnv(1)
    env.reset(seed=0, options=options)
    batch.reset(seed=0, options=options)
    for played in match["rounds"]:
        assert not env.terminations["player_0"]
        for card in cards(played["plays"]):
            env.step(card)
            step = batch.step([card])
        info = env.infos["player_0"]
        assert [info["last_tricks"], info["opponent_last_tricks"]] == played["tricks"]
        assert step.round_done[0] and step.tricks[0].tolist() == played["tricks"]
    assert env.terminations["player_0"] and step.done[0]
    assert [info["score"], info["opponent_score"]] == step.score[0].tolist() == match["scores"]
    assert env.rewards[AGENTS[np.argmax(match["scores"])]] == 1


@pytest.mark.parametrize(("episode", "reward"), KINDS)
def test_engine_agrees_with_the_reference_at_every_card(episode, reward, rng):
    for _ in range(30 if episode == "round" else 8):
        target, dealer = int(rng.choice([20, 45, 100])), int(rng.integers(2))
        options = {"episode": episode, "reward": reward, "target": target, "stake": 2.5}
        decks = [rng.permutation(52).tolist() for _ in range(20)]
        scores = rng.integers(target, size=2).tolist()
        plain = reference.Episode(decks, dealer, scores=scores, **options)
        env = turnover_env.env(**options)
        env.reset(options={"dealer": dealer, "decks": decks, "scores": scores})
        while True:
            for seat, agent in enumerate(AGENTS):
                seen = env.observe(agent)
                assert env.observation_space(agent).contains(seen)
                assert as_dict(decode_observation(seen["observation"])) == plain.view(seat)
                to_move = plain.round.mover == seat and not plain.over
                legal = plain.round.legal() if to_move else []
                assert np.flatnonzero(seen["action_mask"]).tolist() == legal
                assert env.terminations[agent] is plain.over
                assert env.infos[agent] == {
                    "tricks": plain.round.tricks[seat],
                    "opponent_tricks": plain.round.tricks[1 - seat],
                    "last_tricks": plain.last_tricks[seat],
                    "opponent_last_tricks": plain.last_tricks[1 - seat],
                    "score": plain.scores[seat],
                    "opponent_score": plain.scores[1 - seat],
                }
            if plain.over:
                break
            assert env.agent_selection == AGENTS[plain.round.mover]
            card = random_move(env, rng)
            env.step(card)
            assert [env.rewards[agent] for agent in AGENTS] == plain.play(card)


@pytest.mark.parametrize(("episode", "reward"), KINDS)
def test_a_forfeit_pays_what_losing_every_remaining_trick_would(episode, reward, rng):
    options = {"episode": episode, "reward": reward, "target": 40, "stake": 3}
    for game in range(120):
        decks = [rng.permutation(52).tolist() for _ in range(4)]
        scores = [45, 45] if game % 10 == 0 else rng.integers(40, size=2).tolist()
        start = {"dealer": game % 2, "decks": decks, "scores": scores}
        plain = reference.Episode(decks, game % 2, scores=scores, **options)
        env = turnover_env.env(illegal="forfeit", **options)
        env.reset(options=start)
        moves = []
        for _ in range(rng.choice([rng.integers(60), 50, 51])):
            if not plain.over:
                moves.append(rng.choice(plain.round.legal()))
                plain.play(moves[-1])
        if plain.over:
            continue
        moves.append(next(card for card in range(52) if card not in plain.round.legal()))
        for card in moves:
            env.step(card)
        expected = np.array([1, -1]) * plain.forfeit() * (1 - 2 * plain.round.mover)
        assert [env.rewards[agent] for agent in AGENTS] == expected.tolist()
        assert all(env.terminations.values())
        assert not any(env.observe(agent)["action_mask"].any() for agent in AGENTS)


def test_state_shows_every_hidden_card(rng):
    deck = rng.permutation(52).tolist()
    plain, env = reference.Round(deck, 1), turnover_env.env(episode="round")
    env.reset(options={"dealer": 1, "decks": [deck]})
    while not plain.over():
        assert env.state_space.contains(env.state())
        seen, hidden = np.split(env.state(), [turnover_env.OBSERVATION_SIZE])
        hand, down0, down1, beneath = hidden.reshape(4, 52)
        assert np.array_equal(seen, env.observe("player_0")["observation"])
        assert np.flatnonzero(hand).tolist() == sorted(plain.hands[1])
        assert np.flatnonzero(down0).tolist() == plain.face_down(0)
        assert np.flatnonzero(down1).tolist() == plain.face_down(1)
        assert (np.round(beneath[deck[24:48]] * 52) - 1).tolist() == deck[:24]
        assert np.count_nonzero(beneath) == 24
        card = random_move(env, rng)
        env.step(card)
        plain.play(card)


def test_random_rounds_match_the_known_figures(rng):
    env = BatchEnv(20_000, episode="round", autoreset=False)
    step = env.reset(seed=1)
    while step.action_mask.any():
        step = env.step(random_cards(step.action_mask, rng))
    assert (step.tricks == 13).all(axis=1).mean() == pytest.approx(0.116, abs=0.008)
    assert 2 * step.tricks.sum(axis=1).mean() == pytest.approx(46.2, abs=0.2)


def test_cards_have_the_documented_numbers():
    assert [card_name(card) for card in (0, 21, 51)] == ["2C", "TD", "AS"]
    assert [parse_card(card_name(card).lower()) for card in range(52)] == list(range(52))
    assert [rules.suit_of(card) for card in range(52)] == [card // 13 for card in range(52)]
    with pytest.raises(ValueError, match="'1X' is not a card"):
        parse_card("1X")
    with pytest.raises(ValueError, match="-1"):
        card_name(-1)
