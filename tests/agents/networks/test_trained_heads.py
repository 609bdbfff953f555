"""A head that was not trained gives no figure."""

import pytest
import torch

from helpers import TINY, positions
from turnover_agents import SuitNetwork, analyze, load_agent, save_agent
from turnover_agents.core.agent_record import describe_agent
from turnover_train import Config, train

SEEN, MASKS = positions(4, 20)


def test_every_use_of_an_untrained_head_is_refused_by_name(tmp_path):
    train(Config(**TINY, start_from="quick", margin_weight=0, outcome_weight=0.1), tmp_path)
    assert describe_agent(str(tmp_path)).trained_heads == ("outcome",)
    uses = (
        lambda: load_agent(tmp_path).expected_margin(SEEN),
        lambda: load_agent("search", network=tmp_path),
        lambda: analyze(SEEN[0], tmp_path),
    )
    for use in uses:
        with pytest.raises(
            ValueError, match=r"the margin head of .*test_every_use.*, which was not"
        ):
            use()


def test_a_live_module_has_the_heads_that_its_owner_states(tmp_path):
    module, file = SuitNetwork(width=4, predicts_outcome=True), tmp_path / "w.safetensors"
    save_agent(module, file, trained_heads=["margin"])
    assert load_agent(file).expected_margin(SEEN).shape == (len(SEEN),)
    with pytest.raises(ValueError, match="the outcome head of"):
        load_agent(file).outcome_probabilities(SEEN)
    with pytest.raises(ValueError, match="the margin head of"):
        load_agent(module).expected_margin(SEEN)
    with pytest.raises(ValueError, match="a trained head"):
        save_agent(SuitNetwork(width=4), file, trained_heads=["outcome"])


def test_a_copy_keeps_its_heads_and_way_of_playing_until_its_weights_change(tmp_path):
    agent, file = load_agent("quick", deterministic=True), tmp_path / "w.safetensors"
    save_agent(agent, file)
    assert (load_agent(file).act(SEEN, MASKS) == agent.act(SEEN, MASKS)).all()
    copy, original = describe_agent(str(file)), describe_agent("quick,deterministic=true")
    assert list(copy.checksums().values()) == list(original.checksums().values())
    assert copy.trained_heads == ("margin", "outcome")
    with torch.no_grad():
        agent.network.critic.weight += 1
    save_agent(agent, file)
    assert describe_agent(str(file)).trained_heads == ()
