from collections import defaultdict
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch

from helpers import ROOT, SIX, TINY, positions, random_record, stop_after, trainer_of, weights
from turnover_agents import (
    evaluate,
    exploitability,
    history_tokens,
    load_agent,
    mixture,
    tournament,
)
from turnover_agents.core.agent_record import describe_agent
from turnover_agents.core.agent_spec import parse
from turnover_agents.gym_vector import TurnoverVectorEnv
from turnover_cli.table.human_game import HumanGame
from turnover_cli.table.opponents import Opponent
from turnover_env import GameOptions, decode_observation, load_record
from turnover_env.cards import members
from turnover_env.rules import STANDARD, legal_cards
from turnover_train import Config, train
from with_memory import Counter

COUNTER, SAVED = "with_memory:Counter", "with_memory:Saved"
MATCH = {"episode": "match", "target": 4, **SIX}


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=":")


@pytest.mark.parametrize("game", [{}, MATCH])
def test_one_object_keeps_its_games_apart_in_both_seats(game):
    agent = Counter()
    shared = evaluate(agent, agent, deals=7, batch_size=3, **game)
    assert np.array_equal(shared.games, evaluate(COUNTER, COUNTER, deals=7, **game).games)


def test_numbers_and_order_do_not_link_the_halves_of_a_pair():
    class Spy(Counter):
        def act(self, observations, action_masks, games):
            assert (np.diff(games) > 0).all()
            for seen, game in zip(observations, games.tolist(), strict=True):
                view = decode_observation(seen)
                if len(view.plays) < 2:
                    deal = frozenset(
                        [
                            *view.row,
                            *view.opponent_row,
                            *(p.card for p in view.plays if not p.from_hand),
                        ]
                    )
                    numbers[deal].append(game % 2**32)
            return super().act(observations, action_masks, games)

    numbers = defaultdict(list)
    evaluate(Spy(), "greedy", deals=60)
    assert len(numbers) == 60 and abs(np.corrcoef(np.array(list(numbers.values())).T)[0, 1]) < 0.4


@pytest.mark.slow
def test_tournaments_keep_memories_even_when_another_game_ends_the_process(tmp_path):
    plain = tournament([COUNTER, "greedy"], deals=12, **SIX).results[COUNTER, "greedy"]
    assert np.array_equal(plain.games, evaluate(COUNTER, "greedy", deals=12, **SIX).games)
    name = f"{COUNTER},exits_at=51"
    tournament([name, "greedy"], tmp_path, deals=12, time_limit=60, **SIX)
    found = tournament([name], tmp_path, resume=True).results[name, "greedy"]
    intact = found.games["fault"] == 0
    assert 0 < found.forfeits < 6 and np.array_equal(found.games[intact], plain.games[intact])


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_gymnasium_envs_tell_a_shared_opponent_of_each_episode(mode):
    agent, game = Counter(), {"episode": "round", **SIX}
    many = TurnoverVectorEnv(5, opponent=agent, autoreset_mode=mode, **game)
    one = gymnasium.make("turnover/TurnoverBridge-v0", opponent=agent, **game)
    seen, single = many.reset(seed=0)[0], one.reset(seed=0)[0]
    for _ in range(12):
        seen = many.step(seen["action_mask"].argmax(axis=1))[0]
        single, _, done, *_ = one.step(single["action_mask"].argmax())
        single = one.reset()[0] if done else single
    assert len(agent.turns) == 6


def test_data_is_written_with_such_agents(run):
    assert (
        run(
            "data",
            COUNTER,
            f"1*{COUNTER}+1*random",
            "--games",
            300,
            "--out",
            "d.h5",
            "--suits",
            2,
            "--ranks",
            3,
            "--piles",
            1,
            "--hand-cards",
            1,
        ).exit_code
        == 0
    )


def test_the_table_shows_a_resumed_agent_the_turns_that_it_missed(tmp_path):
    record = replace(random_record(4, 9, episode="round"), players=("you", COUNTER))
    for _ in range(2):
        game = HumanGame(record, 0, Opponent(COUNTER, 0), tmp_path / "g.txt")
        for _ in range(3):
            game.opponent.likeliest(game.record)
            game.play(members(legal_cards(game.record.positions[-1][-1], STANDARD))[0])
        record = load_record(tmp_path / "g.txt")
    assert len(record.rounds[0].cards) >= 20


@pytest.mark.parametrize(
    "opponents", [{SAVED: 0.5}, {f"1*{SAVED}+2*random": 0.5}, {SAVED: 0.4, "random": 0.001}]
)
@pytest.mark.slow
def test_a_run_against_a_memory_resumes_exactly(opponents, tmp_path):
    config = Config(**TINY | MATCH, opponents=opponents)
    train(config, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "parts", callback=stop_after(1))
    train(config, tmp_path / "parts", resume=True)
    torch.testing.assert_close(
        weights(tmp_path / "parts"), weights(tmp_path / "whole"), atol=0, rtol=0
    )


def test_what_cannot_honour_a_memory_refuses_it():
    for name in COUNTER, f"1*{COUNTER}+1*random":
        with pytest.raises(ValueError, match="get_state"):
            trainer_of(opponents={name: 0.5})
        with pytest.raises(ValueError, match="has a memory"):
            exploitability(name, **SIX)
        with pytest.raises(ValueError, match="has a memory"):
            trainer_of(algorithm="imitation", algorithm_options={"teacher": name})


def test_a_small_share_of_opponents_plays_its_share_of_episodes():
    class Rare(Counter):
        def start_games(self, games, options):
            started.append(len(games))
            super().start_games(games, options)

        get_state = set_state = None

    started = []
    trainer = trainer_of(opponents={"greedy": 0.98, Rare(): 0.02}, horizon=100, **SIX)
    trainer.update()
    assert 0.007 < sum(started) / (16 * 100 / 2.5) < 0.035


def test_a_mixture_draws_one_member_for_each_episode_by_weight():
    first, second = Counter(), Counter()
    agent = mixture([first, second, "random"], [3, 1, 0], seed=0)
    agent.start_games(np.arange(4000), GameOptions())
    assert [len(first.turns), len(second.turns)] == pytest.approx([3000, 1000], abs=100)
    margins = [evaluate(n, "random", deals=300).margin for n in ("expert", "1*expert + 1e0*random")]
    assert margins[1] == pytest.approx(margins[0] / 2, abs=0.7)
    with pytest.raises(ValueError, match="weight"):
        load_agent("0*expert+0*random")


def test_a_mixture_is_recorded_by_its_members():
    name = f"0.5*quick,deterministic=true+.5*{COUNTER}"
    record = describe_agent(name)
    assert record.lasting_name == name.replace("quick", "quick-2") and parse(name).code_names() == [
        COUNTER
    ]
    assert record.short_checksum == describe_agent(record.lasting_name).short_checksum
    assert record.short_checksum != describe_agent(name.replace("quick", "quick-1")).short_checksum


def test_history_tokens_are_the_plays_and_the_turned_cards_in_order():
    seen, _ = positions(3, 55)
    cards, kinds = history_tokens(torch.from_numpy(seen))
    for row, view in enumerate(map(decode_observation, seen)):
        events = []
        for first in range(0, len(view.plays), 2):
            trick = view.plays[first : first + 2]
            events += [(p.card, 1 + p.from_hand + 3 * (not p.own)) for p in trick]
            turned = [(p.turned, 3 + 3 * (not p.own)) for p in trick if p.turned is not None]
            events += sorted(turned, key=lambda event: event[1])
        events += [(52, 0)] * (78 - len(events))
        assert list(zip(cards[row].tolist(), kinds[row].tolist(), strict=True)) == events
