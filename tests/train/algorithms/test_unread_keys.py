"""A setting has an effect, or is refused."""

from pathlib import Path

import pytest
import torch

from helpers import TINY, trainer_of
from turnover_train import PPO, Config, load_config, train
from turnover_train.algorithms.unread_keys import refuse_unread_keys, unread_keys
from turnover_train.config.keys import ALGORITHMS

CHANGES = {
    "gamma": 0.5, "gae_lambda": 0.1, "clip": 1e-4, "entropy": 5, "final_entropy": 5, "kl": 50,
    "final_kl": 50, "horizon": 5, "hindsight": False, "value_weight": 9, "margin_weight": 9,
    "epochs": 2,
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_shipped_algorithm_declares_exactly_the_keys_that_change_nothing(algorithm):
    def weights(**changes):
        options = {"imitation": {"teacher": "greedy"}, "nfsp": {"reservoir": 99, "replay": 999}}
        keys = {"algorithm_options": options.get(algorithm, {}), "steps": 10_000, "horizon": 30}
        trainer = trainer_of(algorithm=algorithm, games=8, outcome_weight=0.1, **keys | changes)
        for _ in range(2):
            trainer.update()
        return torch.cat([weight.flatten() for weight in trainer.network.parameters()])

    usual = weights()
    idle = {key for key, value in CHANGES.items() if torch.equal(weights(**{key: value}), usual)}
    assert idle == unread_keys(Config(algorithm=algorithm)).keys() & CHANGES.keys()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("td --set gamma=0.1 --set entropy=5", "entropy has no effect, since td does not read it"),
        ("smoke --set algorithm=dmc --set clip=0.1", "dmc does not read it"),
        ("smoke --set target=50", "the episodes are single rounds"),
        ("smoke --set pool_every=50", "pool_share is 0"),
        ("mine.toml", "td does not read it"),
        ("imitation --set algorithm_options.data=d --set algorithm_options.teacher=quick", "both"),
    ],
)
def test_train_and_sweep_refuse_alike(words, message, run):
    Path("mine.toml").write_text('algorithm = "td"\ngamma = 0.5')
    for command in "train", "sweep":
        done = run(command, *words.split(), "--out", "out")
        assert done.exit_code == 2 and message in done.stderr and not Path("out").exists()


def test_a_presets_value_is_dropped_and_a_resumed_run_takes_no_new_one(tmp_path):
    for steps in 1, 200:
        train("mmd", tmp_path, resume=True, **TINY | {"steps": steps}, algorithm="dmc")
    assert load_config(tmp_path / "config.toml").kl == 0
    with pytest.raises(ValueError, match="kl has no effect"):
        train(None, tmp_path, resume=True, kl=0.2)


def test_a_users_algorithm_reads_every_key_unless_it_says_otherwise():
    class Declaring(PPO):
        unread_keys = ("clip",)

    refuse_unread_keys(Config(algorithm=Declaring, entropy=1), varied=["entropy"])
    with pytest.raises(ValueError, match="clip has no effect"):
        refuse_unread_keys(Config(algorithm=Declaring), varied=["clip"])
