import pytest

from turnover_agents.core.names import checkpoint_file
from turnover_agents.networks import checkpoint
from turnover_train import Config, load_config, train
from turnover_train.config.earlier_presets import CHANGED_PRESETS, as_started
from turnover_train.config.keys import BOOKKEEPING

SHORT = {"games": 32, "horizon": 4, "eval_every": 0}


def test_the_current_values_are_the_presets():
    for name, changes in CHANGED_PRESETS.items():
        preset = load_config(name)
        assert all(getattr(preset, key) == now for key, (_, now) in changes.items())


@pytest.mark.parametrize("own", [{}, {"seed": 3}, {"width": 64}, {"minibatch": 2048, "steps": 99}])
def test_the_same_command_gives_a_release_1_run_its_own_config(own):
    stored = Config(**own)  # in release 1, the defaults were `quick`
    assert as_started(stored, load_config("quick", **own)) == stored


def test_the_champion_preset_resumes_the_run_of_champion_1():
    stored = Config(**checkpoint.load(checkpoint_file("champion-1")).metadata["config"])
    resumed = as_started(stored, load_config("champion"))
    assert stored.opponents == {"greedy": 0.3}
    assert resumed.model_dump(exclude=BOOKKEEPING) == stored.model_dump(exclude=BOOKKEEPING)


@pytest.mark.parametrize("given", [Config(width=32), Config(steps=2_400_000), load_config("smoke")])
def test_other_changes_are_kept(given):
    assert as_started(Config(), given) == given


def test_a_run_of_release_1s_quick_resumes_with_that_name(tmp_path):
    train(Config(steps=128, **SHORT), tmp_path)
    train(load_config("quick", steps=256, **SHORT), tmp_path, resume=True)
    assert load_config(tmp_path / "config.toml") == Config(steps=256, **SHORT)
