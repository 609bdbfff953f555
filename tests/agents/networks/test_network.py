import numpy as np
import pytest
import torch

from helpers import positions, random_cards
from turnover_agents import FeatureEncoder, SuitNetwork, load_agent
from turnover_agents.core.validation import sample
from turnover_agents.networks import suit_network
from turnover_env import BatchEnv


def test_renaming_the_side_suits_renames_the_policy(rng):
    renamed = np.arange(52).reshape(4, 13)[[2, 0, 1, 3]].ravel()
    decks = rng.permuted(np.tile(np.arange(52), (16, 1, 1)), axis=2)
    env, twin, agent = BatchEnv(16), BatchEnv(16), load_agent("quick")
    step = env.reset(seed=0, options={"decks": decks})
    other = twin.reset(seed=0, options={"decks": renamed[decks]})
    for _ in range(28):
        policy = agent.probabilities(step.observation, step.action_mask)
        other_policy = agent.probabilities(other.observation, other.action_mask)
        assert np.allclose(policy, other_policy[:, renamed], atol=1e-3)
        cards = random_cards(step.action_mask, rng)
        step, other = env.step(cards), twin.step(renamed[cards])


def test_an_agent_trained_on_rounds_plays_a_matchs_round_the_same(tiny_run):
    agent = load_agent(tiny_run)
    with torch.no_grad():
        agent.network.table_in.weight += 1  # so that the score would show if it got in
    in_round, in_match = positions(steps=27), positions(steps=27, episode="match")
    assert not np.array_equal(in_round[0], in_match[0])
    assert np.array_equal(agent.probabilities(*in_round), agent.probabilities(*in_match))


def test_an_agent_that_sees_the_score_plays_a_round_as_the_first_of_a_match():
    torch.manual_seed(0)
    agent = load_agent(SuitNetwork(width=8, context=8, blocks=1, sees_score=True))
    agent.network.trained_heads = ("margin",)
    with torch.no_grad():
        agent.network.table_in.weight.normal_()
    single, first, late = (
        agent.expected_margin(positions(steps=27, **options)[0])
        for options in ({}, {"episode": "match"}, {"episode": "match", "target": 5})
    )
    assert np.array_equal(single, first) and not np.allclose(single, late)


def test_forward_gives_the_agents_policy_and_scores_every_card():
    agent, (seen, masks) = load_agent("champion"), positions(8)
    seen, legal = torch.from_numpy(seen), torch.from_numpy(masks != 0)
    logits, values = agent.network(seen)
    policy = logits.masked_fill(~legal, -torch.inf).softmax(1).detach().numpy()
    assert np.allclose(policy, agent.probabilities(seen, masks), atol=1e-4)
    assert torch.equal(values, agent.network.predict(agent.network.features(seen)).value)
    assert (logits != 0).all()


@pytest.mark.slow
def test_the_network_exports_with_a_dynamic_batch():
    network, seen = SuitNetwork(width=8, context=8), torch.from_numpy(positions(2, 20)[0])
    shapes = ({0: torch.export.Dim("batch")},)
    exported = torch.export.export(network, (seen[:3],), dynamic_shapes=shapes).module()
    for rows in (seen[:1], seen):
        torch.testing.assert_close(exported(rows), network(rows))


def test_the_encoder_indexes_suits_and_cards_by_their_numbers(rng):
    encoder = FeatureEncoder()
    order = [2, 0, 1, 3]
    renamed = np.arange(52).reshape(4, 13)[order].ravel()
    decks = rng.permuted(np.tile(np.arange(52), (5, 1, 1)), axis=2)

    def encode(decks):
        step = BatchEnv(5).reset(seed=0, options={"decks": decks})
        return encoder(torch.from_numpy(step.observation))

    table, suits, cards = encode(decks)
    _, other_suits, other_cards = encode(renamed[decks])
    assert table.shape == (5, encoder.table_size) and suits.shape == (5, 4, encoder.suit_size)
    assert cards.shape == (5, 52, encoder.card_size) and not list(encoder.parameters())
    assert torch.equal(suits, other_suits[:, order]) and torch.equal(cards, other_cards[:, renamed])
    assert not torch.equal(cards, other_cards)


def test_only_the_values_see_hidden_cards():
    network, env = load_agent("quick").network, BatchEnv(50)
    step = env.reset(seed=0)
    seen, legal = torch.from_numpy(step.observation), torch.from_numpy(step.action_mask != 0)
    blind = network.predict(network.features(seen), legal)
    told = network.predict(network.features(seen, torch.from_numpy(env.hidden_cards())), legal)
    assert torch.equal(blind.logits, told.logits) and not torch.allclose(blind.value, told.value)


def test_expected_margin_predicts_the_final_margin():
    agent, env = load_agent("quick", seed=0), BatchEnv(1000, episode="round", autoreset=False)
    step = env.reset(seed=0)
    for card in range(52):
        if card == 20:
            predicted, seat = agent.expected_margin(step.observation), step.player
        step = env.step(agent.act(step.observation, step.action_mask))
    final = (step.tricks[:, 0] - step.tricks[:, 1]) * (1 - 2 * seat)
    assert np.polyfit(predicted, final, 1) == pytest.approx([1, 0], abs=0.25)
    assert np.corrcoef(predicted, final)[0, 1] > 0.6


def test_sampling_follows_the_probabilities(rng):
    counts = np.bincount(sample(np.tile([0, 0.2, 0, 0.8, 0], (10_000, 1)), rng), minlength=5)
    assert counts[[0, 2, 4]].sum() == 0 and counts[1] == pytest.approx(2000, abs=150)


def test_in_bfloat16_the_cards_are_padded_to_few_shapes_and_keep_their_values(monkeypatch):
    network = SuitNetwork(width=8, context=8)
    lengths = set()
    network.card_in.register_forward_pre_hook(lambda _, given: lengths.add(len(given[0])))

    def logits_and_gradient(seen, masks):
        network.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            logits = network.predict(network.features(seen), masks != 0).logits
        logits.square().sum().backward()
        return logits, network.advice.weight.grad.clone()

    batches = [list(map(torch.from_numpy, positions(2, 9, seed))) for seed in range(3)]
    padded = [logits_and_gradient(*batch) for batch in batches]
    assert lengths == {512}
    monkeypatch.setattr(suit_network, "_uses_cpu_bfloat16", lambda suits: False)
    torch.testing.assert_close([logits_and_gradient(*batch) for batch in batches], padded)
    assert len(lengths) == 4
