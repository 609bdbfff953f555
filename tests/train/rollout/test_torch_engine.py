"""What can be shown of the GPU's path without a GPU. tests/gpu runs the real thing."""

from functools import partial

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from helpers import TINY, positions, stop_after, trainer_of, weights
from turnover_agents import evaluate, load_agent
from turnover_train import Config, load_config, train
from turnover_train.rollout.simulators import gumbel_argmax
from turnover_train.runtime.cluster import Cluster
from turnover_train.runtime.stopwatch import Stopwatch
from turnover_train.trainer import Trainer

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
NETWORKS = {"opponents": {"quick-2": 0.25}, "pool_share": 0.25, "outcome_weight": 0.2, "kl": 0.1}


def test_it_trains_smoke_as_well_as_the_numpy_engine(tmp_path):
    for engine in ("numpy", "torch"):
        train(load_config("smoke", threads=1, eval_every=0, engine=engine), tmp_path / engine)
    # Runs of one engine with different seeds lie within about 0.6 of each other.
    assert evaluate(tmp_path / "torch", tmp_path / "numpy", deals=500).margin > -0.8


def update_on_fake_tensors(**changes):
    trainer = Trainer(Config(**{**TINY, "horizon": 2, **changes}), Cluster(), CPU)
    with FakeTensorMode(allow_non_fake_inputs=True):
        return trainer.play_and_learn(Stopwatch(CPU))


def test_an_update_reads_no_value():
    figures, _ = update_on_fake_tensors(engine="torch", **NETWORKS)
    with pytest.raises(Exception, match="_local_scalar_dense"):
        figures["loss/total"].item()


@pytest.mark.parametrize("changes", [{}, {"engine": "torch", "opponents": {"greedy": 0.5}}])
def test_the_fake_tensors_catch_an_update_that_reads(changes):
    with pytest.raises(Exception, match=r"nonzero|aten\.index|numpy"):
        update_on_fake_tensors(**changes)


def test_the_network_and_the_loss_compile_as_whole_graphs(tmp_path, monkeypatch):
    config = {**TINY, "steps": 256, "engine": "torch", "outcome_weight": 0.2, "kl": 0.1}
    train(Config(**config), tmp_path / "eager")
    monkeypatch.setattr(torch, "compile", partial(torch.compile, fullgraph=True, backend="eager"))
    train(Config(**config, compile=True), tmp_path / "compiled")
    torch.testing.assert_close(weights(tmp_path / "compiled"), weights(tmp_path / "eager"))


def test_a_run_resumes_bit_for_bit_and_can_change_its_engine(tmp_path):
    settings = {**TINY, **NETWORKS, "steps": 1000, "pool_every": 200, "engine": "torch"}
    train(Config(**settings), tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(Config(**settings), tmp_path / "parts", callback=stop_after(2))
    train(None, tmp_path / "parts", resume=True)
    torch.testing.assert_close(*(weights(tmp_path / r) for r in ("whole", "parts")), rtol=0, atol=0)
    longer = Config(**settings | {"engine": "numpy", "steps": 1400})
    assert train(longer, tmp_path / "parts", resume=True) == longer


@torch.no_grad()
def test_fixed_shapes_give_the_same_logits():
    network, (seen, masks) = load_agent("champion").network, positions()
    features, legal = network.features(torch.from_numpy(seen)), torch.from_numpy(masks != 0)
    assert legal.sum(1).max() == 14
    fixed = network.predict(features, legal, fixed_shapes=True)
    torch.testing.assert_close(fixed, network.predict(features, legal), atol=1e-4, rtol=1e-5)


def test_sampling_follows_the_policy_and_never_picks_an_illegal_card():
    torch.manual_seed(0)
    log_p = torch.tensor([0, 0.2, 0, 0.8]).log().clamp(min=-1e9).expand(10_000, 4)
    counts = gumbel_argmax(log_p, torch.rand(10_000, 4)).bincount()
    assert counts[[0, 2]].sum() == 0 and counts[1] == pytest.approx(2000, abs=150)
    assert gumbel_argmax(log_p[:1], torch.tensor([[1.0, 0, 1, 0]])) == 3


def test_tensors_that_an_algorithm_made_on_the_cpu_move_with_a_resumed_run():
    keys = {"algorithm": "nfsp", "algorithm_options": {"reservoir": 9, "replay": 9}}
    first, resumed = trainer_of(**keys), trainer_of(**keys)
    first.update()
    resumed.algorithm.device = torch.device("meta")
    resumed._state.load(first._state.tensors())
    assert {tensor.device.type for tensor in resumed.algorithm.replay.values()} == {"meta"}
