"""Any ordinary module trains, or is refused by its cause before a folder is made."""

import numpy as np
import pytest
import torch

from helpers import TINY, positions, stop_after, weights
from odd_modules import LAYERS
from turnover_agents import evaluate, load_agent
from turnover_train import Config, train

pytestmark = pytest.mark.slow

MODULE = "odd_modules:Net"


def config(layer, **changes):
    options = {"module": MODULE, "module_options": {"layer": layer}, "steps": 256}
    return Config(**TINY | options | changes)


@pytest.mark.parametrize("layer", LAYERS)
def test_it_trains_resumes_and_plays_a_single_game(layer, tmp_path):
    train(config(layer), tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(config(layer), tmp_path / "parts", callback=stop_after(1))
    train(None, tmp_path / "parts", resume=True, module="odd_modules:Net")
    whole, parts = (weights(tmp_path / run, module=MODULE) for run in ("whole", "parts"))
    torch.testing.assert_close(whole, parts, rtol=0, atol=0)
    assert evaluate(f"{tmp_path}/whole,module={MODULE}", "random", deals=1).deals == 1


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
@pytest.mark.parametrize(
    "layers", [("transposed", "linear"), ("sliced", "linear"), ("channels_last", "convolution")]
)
def test_a_weights_layout_in_memory_changes_nothing(layers, optimizer, tmp_path):
    for layer in layers:
        train(config(layer, optimizer=optimizer, learning_rate=0.003), tmp_path / layer)
    odd, plain = (weights(tmp_path / layer, module=MODULE) for layer in layers)
    torch.testing.assert_close(odd, plain, rtol=0, atol=2e-4)


def test_a_module_changes_neither_the_callers_arrays_nor_torchs_random_stream(tmp_path):
    train(config("noisy"), tmp_path)
    seen, masks = positions(2, 2)
    stream = torch.get_rng_state()
    agents = [load_agent(tmp_path, module=MODULE, seed=1) for _ in range(2)]
    assert np.array_equal(*(agent.probabilities(seen, masks) for agent in agents))
    assert np.array_equal(seen, positions(2, 2)[0]) and torch.equal(torch.get_rng_state(), stream)


@pytest.mark.parametrize(
    ("layer", "changes", "message"),
    [
        ("float64", {}, r"body\.1\.f\.weight is torch\.float64"),
        ("unused_lazy", {}, r"body\.1\.spare\.weight is lazy"),
        ("unsaved_tensor", {}, "plays differently when it is loaded"),
        ("extra_state", {}, "only tensors.*_extra_state"),
        ("inner_squeeze", {}, "when it plays a single game. IndexError"),
        ("in_place", {}, "when it trains.*inplace operation"),
        ("wrong_size", {}, "shapes cannot be multiplied"),
        ("batch_norm", {"minibatch": 127}, "minibatch of 1.*more than 1 value"),
        ("absent", {}, "when it is made.*KeyError"),
        (["a", None], {}, r"None at layer\.1"),
    ],
)
def test_a_module_that_cannot_work_is_refused_by_its_cause(layer, changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(config(layer, **changes), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_weights_that_do_not_fit_a_module_are_named(tmp_path):
    train(config("linear"), tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(LAYERS, "linear", LAYERS["scalar"])
        with pytest.raises(ValueError, match=r"1\.scale is missing.*1\.weight is unexpected"):
            load_agent(tmp_path, module=MODULE)
