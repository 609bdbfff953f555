import numpy as np
import pytest

from helpers import positions
from turnover_agents import analyze, load_agent
from turnover_env import Setup


def test_search_on_a_gpu_gives_the_values_of_the_cpu(head_network):
    observations, masks = positions(2, 50, episode="match")
    cpu, gpu = (
        load_agent("search,budget=16", seed=0, network=head_network, device=device)
        for device in ("cpu", "cuda")
    )
    assert gpu.search_for(Setup()).model.network.device.type == "cuda"
    expected, found = analyze(observations, cpu), analyze(observations, gpu)
    # Rounding changes the likeliest card in a few of the sampled deals.
    for name, tolerance in ("margin", 0.03), ("equity", 0.002):
        assert np.nanmean(abs(getattr(found, name) - getattr(expected, name))) < tolerance
    assert found.opponent_holds == pytest.approx(expected.opponent_holds, abs=1e-3)
    assert masks[np.arange(len(masks)), gpu.act(observations, masks)].all()
