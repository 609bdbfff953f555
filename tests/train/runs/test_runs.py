import errno
import json
import os
import shutil
import signal

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from helpers import TINY, contents, metrics, positions, stop_after
from turnover_agents import load_agent
from turnover_agents.networks import checkpoint
from turnover_train import PPO, Config, DivergedError, compare, load_config, train
from turnover_train.runtime import hardware

pytestmark = pytest.mark.slow

EVERYTHING = {
    **TINY, "steps": 3000, "episode": "match", "target": 20, "kl": 0.1, "checkpoint_every": 700,
    "opponents": {"random": 0.25}, "pool_share": 0.5, "pool_size": 2, "pool_every": 400,
    "opponents_from": 200,
}  # fmt: skip


class Killed(BaseException):
    """Ends a run without letting it save."""


def after(update, action):
    """A callback that calls `action` after the update with this number."""

    def callback(progress):
        if progress.metrics["update"] == update:
            action()

    return callback


def kill():
    raise Killed


def agent_bytes(run):
    return (run / "agent.safetensors").read_bytes()


def learned(run):
    """The metrics, without those that depend on the clock."""
    timed = ("wall_time", "speed/", "time/")
    return [{k: v for k, v in row.items() if not k.startswith(timed)} for row in metrics(run)]


def events(source, tag):
    """What TensorBoard's Python loader shows, when opened on a folder or reloaded."""
    loader = source if isinstance(source, EventAccumulator) else open_dashboard(source)
    return [(e.step, make_ndarray(e.tensor_proto).item()) for e in loader.Reload().Tensors(tag)]


def open_dashboard(run):
    return EventAccumulator(str(run), tensor_size_guidance={"scalars": 0}).Reload()


def compared_losses(run):
    """The step and the total loss of each row, as `compare` reads them."""
    (curve,) = compare(run, metrics="loss/total").to_dict()["curves"]
    return list(zip(curve["x"], curve["value"], strict=True))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    train(Config(**EVERYTHING), run)
    return run


def test_a_run_folder_holds_its_config_code_and_metrics(tmp_path):
    config = Config(**{**TINY, "eval_every": 300, "eval_deals": 4})
    train(config, tmp_path)
    assert load_config(tmp_path / "config.toml") == config
    manifest = json.loads((tmp_path / "run.json").read_text())
    assert manifest["format_version"] == 3
    versions = [torch.__version__]
    if os.name == "nt":
        # The wheel for Windows leaves the build, such as "+cpu", out of its version.
        versions.append(torch.__version__.partition("+")[0])
    assert manifest["launches"][0]["code"]["torch"] in versions
    rows = metrics(tmp_path)
    assert [row["step"] for row in rows] == [128, 256, 384, 512]
    assert [row["step"] for row in rows if "margin/expert" in row] == [384, 512]
    for tag in (tag for tag in rows[-1] if "/" in tag):
        assert events(tmp_path, tag) == [(r["step"], np.float32(r[tag])) for r in rows if tag in r]


def test_a_run_is_pure_self_play_until_its_opponents_join(tmp_path):
    late = {"opponents": {"greedy": 0.5}, "pool_share": 0.25, "opponents_from": 256}
    train(Config(**TINY | {"steps": 1280}), tmp_path / "alone")
    train(Config(**TINY | {"steps": 1280}, **late), tmp_path / "late")
    alone, joined = learned(tmp_path / "alone"), learned(tmp_path / "late")
    assert joined[:2] == alone[:2]
    assert joined[7]["step"] > alone[7]["step"]  # the opponents' cards count as steps too


@pytest.mark.parametrize("threads", [1, 2])
def test_the_seed_decides_the_weights(threads, tmp_path):
    wide = {**TINY, "games": 256, "minibatch": 1024, "width": 32, "steps": 4000, "threads": threads}
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(Config(**wide, seed=seed), tmp_path / name)
    assert agent_bytes(tmp_path / "a") == agent_bytes(tmp_path / "b")
    assert learned(tmp_path / "a") == learned(tmp_path / "b") != learned(tmp_path / "c")


def test_bfloat16_rounds_the_arithmetic_but_not_the_weights(tiny_run, tmp_path):
    train(Config(**TINY | {"precision": "bfloat16"}), tmp_path)
    exact, rounded = (metrics(run)[0]["ppo/entropy"] for run in (tiny_run, tmp_path))
    assert rounded != exact and rounded == pytest.approx(exact, rel=0.1)
    assert {w.dtype for w in load_agent(tmp_path).network.parameters()} == {torch.float32}


@pytest.mark.parametrize(
    ("hardware_has_it", "used"),
    [
        ([True, True], ["bfloat16", "bfloat16"]),
        ([False, True], ["float32", "float32"]),
        ([True, False], ["bfloat16", "float32"]),
    ],
)
def test_auto_precision_is_recorded_and_kept_where_it_can_be(
    hardware_has_it, used, tmp_path, monkeypatch
):
    for launch, able in enumerate(hardware_has_it):
        monkeypatch.setattr(hardware, "has_bfloat16", lambda device, able=able: able)
        changes = {"precision": "auto", "steps": 200 * (launch + 1)}
        train(Config(**TINY | changes), tmp_path, resume=True)
    launches = json.loads((tmp_path / "run.json").read_text())["launches"]
    assert [launch["precision"] for launch in launches] == used


def test_measuring_strength_changes_nothing_that_is_learned(tiny_run, tmp_path):
    train(Config(**{**TINY, "eval_every": 200, "eval_deals": 2}), tmp_path)
    weights = [load_agent(run).network.state_dict() for run in (tiny_run, tmp_path)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize(("number", "update"), [(signal.SIGINT, 1), (signal.SIGTERM, 7)])
def test_a_signal_saves_and_the_run_resumes_bit_for_bit(unbroken, tmp_path, number, update):
    handler = signal.getsignal(number)
    with pytest.raises(KeyboardInterrupt) as stop:
        train(
            Config(**EVERYTHING),
            tmp_path,
            callback=after(update, lambda: signal.raise_signal(number)),
        )
    assert stop.value.signal_number == number and signal.getsignal(number) == handler
    saved = checkpoint.load(tmp_path / "agent.safetensors").metadata["step"]
    assert saved == metrics(unbroken)[update - 1]["step"]
    train(None, tmp_path, resume=True)
    assert agent_bytes(tmp_path) == agent_bytes(unbroken)
    assert learned(tmp_path) == learned(unbroken)


@pytest.mark.parametrize("update", [2, 9])
def test_after_a_kill_between_checkpoints_each_step_shows_once(unbroken, tmp_path, update):
    with pytest.raises(Killed):
        train(Config(**EVERYTHING), tmp_path, callback=after(update, kill))
    saved = checkpoint.load(tmp_path / "agent.safetensors").metadata["step"]
    assert saved < metrics(tmp_path)[-1]["step"]
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.write('{"step": 12')
    left_open = open_dashboard(tmp_path)
    train(Config(**EVERYTHING), tmp_path, resume=True)
    assert agent_bytes(tmp_path) == agent_bytes(unbroken)
    assert learned(tmp_path) == learned(unbroken)
    for source in (tmp_path, left_open):
        assert events(source, "loss/total") == events(unbroken, "loss/total")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\n\n", 1),
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + " \r\n",
        str.rstrip,
    ],
    ids=["blank line", "windows", "no last newline"],
)
def test_metrics_that_an_editor_saved_keep_every_row(tiny_run, tmp_path, resave):
    run = shutil.copytree(tiny_run, tmp_path / "run", ignore=shutil.ignore_patterns("events.*"))
    (run / "metrics.jsonl").write_bytes(resave((run / "metrics.jsonl").read_text()).encode())
    losses = [(row["step"], row["loss/total"]) for row in metrics(tiny_run)]
    assert compared_losses(run) == losses
    train(Config(**{**TINY, "steps": 640}), run, resume=True)
    assert compared_losses(run)[:-1] == losses
    assert [step for step, _ in events(run, "loss/total")] == [128, 256, 384, 512, 640]


def test_a_preset_name_and_a_home_folder_are_understood(tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        train("smoke", "~/r1", callback=stop_after(1))
    assert load_config(tmp_path / "r1/config.toml") == load_config("smoke")
    for config, out, message in (("smoke", "", "path is empty"), (TINY, "~/r2", "not a dict")):
        with pytest.raises(ValueError, match=message):
            train(config, out)


@pytest.mark.parametrize("key", ["opponents", "eval_opponents"])
def test_an_opponent_is_found_from_elsewhere_and_must_keep_its_weights(
    key, tiny_run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_run, "rival")
    named = {"opponents": {"rival": 0.5}, "eval_opponents": ["rival"]}[key]
    config = Config(**{**TINY, key: named, "eval_every": 10**6, "eval_deals": 2, "steps": 900})
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    train(config, whole)
    with pytest.raises(KeyboardInterrupt):
        train(config, parts, callback=stop_after(1))
    monkeypatch.chdir(whole)
    train(None, parts, resume=True)
    assert learned(parts) == learned(whole)

    train(Config(**{**TINY, "steps": 640}), tmp_path / "rival", resume=True)
    before = contents(parts)
    with pytest.raises(ValueError, match="weights of agent 'rival' have changed"):
        train(None, parts, resume=True)
    assert contents(parts) == before


def test_a_fault_at_any_write_leaves_a_run_that_resumes(tiny_run, tmp_path, monkeypatch):
    real_fsync = os.fsync
    for failing in range(100):
        calls = iter(range(1000))
        fault = Killed() if failing % 3 else OSError(errno.ENOSPC, "No space left on device")

        def fsync(descriptor, calls=calls, failing=failing, fault=fault):
            if next(calls) == failing:
                raise fault
            real_fsync(descriptor)

        run = tmp_path / str(failing)
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                train(Config(**TINY), run)
                break
            except type(fault):
                pass
        for file in run.rglob("*.safetensors"):
            load_agent(file)
        train(Config(**TINY), run, resume=True)
        assert agent_bytes(run) == agent_bytes(tiny_run) and learned(run) == learned(tiny_run)
    # POSIX also syncs the folders that a run writes in.
    assert failing > (15 if os.name == "posix" else 12)


def test_checkpoints_are_bounded_and_milestones_kept(tmp_path):
    keeping = {"steps": 1280, "checkpoint_every": 1, "keep_checkpoints": 2, "milestone_every": 500}
    train(Config(**{**TINY, **keeping}), tmp_path)
    for folder, steps in (("checkpoints", [1152, 1280]), ("milestones", [512, 1024])):
        files = sorted((tmp_path / folder).iterdir())
        assert [checkpoint.load(file).metadata["step"] for file in files] == steps


def test_the_pool_keeps_the_latest_snapshots(tmp_path):
    pooled = {
        "pool_share": 0.5,
        "pool_size": 2,
        "pool_every": 1,
        "milestone_every": 1,
        "steps": 900,
    }
    train(Config(**{**TINY, **pooled}), tmp_path)
    pool = checkpoint.under("pool/", checkpoint.load(max(tmp_path.glob("checkpoints/*"))).extras)
    assert {name.split("/")[0] for name in pool} == {"0", "1"}
    for index, file in enumerate(sorted(tmp_path.glob("milestones/*"))[-2:]):
        weights = dict(checkpoint.load(file).network.state_dict())
        torch.testing.assert_close(checkpoint.under(f"{index}/", pool), weights, rtol=0, atol=0)


def test_a_run_can_start_from_other_weights_and_resume_without_them(tiny_run, tmp_path):
    source = shutil.copytree(tiny_run, tmp_path / "source")
    run = tmp_path / "run"
    config = Config(**{**TINY, "width": 32, "episode": "match", "start_from": str(source)})
    with pytest.raises(Killed):
        train(config, run, callback=after(1, kill))
    rows = positions(4, episode="match")
    assert np.allclose(*(load_agent(r).probabilities(*rows) for r in (run, source)), atol=1e-6)
    shutil.rmtree(source)
    assert train(config, run, resume=True).width == 8


def test_a_loss_that_is_not_finite_keeps_the_last_good_state(tmp_path, monkeypatch):
    real_loss = PPO.loss

    def poisoned(self, batch):
        is_early = self.schedule.learning_rate > self.config.schedule(384).learning_rate
        if not is_early:
            batch = batch | {"returns": batch["returns"] / 0}
        return real_loss(self, batch)

    monkeypatch.setattr(PPO, "loss", poisoned)
    with pytest.raises(DivergedError, match=r"not finite in update 4.*step 256"):
        train(Config(**TINY), tmp_path)
    assert checkpoint.load(tmp_path / "agent.safetensors").metadata["step"] == 256


def test_a_finished_run_can_be_made_longer(tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "moved")
    train(None, run, resume=True)
    assert agent_bytes(run) == agent_bytes(tiny_run)
    train(Config(**{**TINY, "steps": 640}), run, resume=True)
    assert [row["step"] for row in metrics(run)] == [128, 256, 384, 512, 640]


def truncate_latest(run):
    os.truncate(max(run.glob("checkpoints/*")), 1000)


def drop_weights(run):
    for file in list(run.rglob("*.safetensors")):
        file.unlink()


def second_line(text):
    def damage(run):
        first, _, *rest = (run / "metrics.jsonl").read_text().splitlines()
        (run / "metrics.jsonl").write_text("\n".join([first, text, *rest, ""]))

    return damage


@pytest.mark.parametrize(
    ("damage", "changes", "resume", "message"),
    [
        (None, {}, False, "already holds a run"),
        (None, {"seed": 4}, True, r"cannot change seed \(the run has 0, not 4\)"),
        (None, {"steps": 100}, True, "has made 512 steps, so steps cannot become 100"),
        (drop_weights, {}, True, "lost its checkpoints"),
        (second_line('{"step": 256, "lo'), {}, True, r"metrics\.jsonl, line 2 is not a JSON"),
        (second_line("[]"), {}, True, "line 2 is not a JSON object"),
        (second_line('{"step": 128}'), {}, True, "line 2 has step 128"),
        (second_line('{"step": 256, "a/b": "x"}'), {}, True, "line 2 has no number for 'a/b'"),
        (truncate_latest, {}, True, "truncated.*move it away"),
        (lambda run: shutil.rmtree(run / "checkpoints"), {}, True, "lost its checkpoints"),
        (lambda run: (run / "run.json").unlink(), {}, True, "would write over"),
        (lambda run: (run / "run.json").write_text("[]"), {}, True, "not the record"),
        (lambda run: (run / "run.json").write_text('{"format_version": 4}'), {}, True, "upgrade"),
    ],
)
def test_a_refused_folder_is_left_as_it_was(tiny_run, tmp_path, damage, changes, resume, message):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    if damage:
        damage(run)
    before = contents(run)
    with pytest.raises(ValueError, match=message):
        train(Config(**TINY | changes), run, resume=resume)
    assert contents(run) == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"opponents": {"nobody": 0.5}}, "unknown agent 'nobody'"),
        ({"opponents": {"greedy": 0.01}}, "none of 16 games"),
        ({"eval_opponents": ["nobody"]}, "unknown agent 'nobody'"),
        ({"start_from": "greedy"}, "start_from"),
        ({"device": "cuda:99"}, "GPU 99"),
    ],
)
def test_a_config_that_cannot_run_leaves_no_folder(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(Config(**{**TINY, **changes}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("variables", "threads"),
    [
        ({}, 8),
        ({"OMP_NUM_THREADS": "2"}, 2),
        ({"OMP_NUM_THREADS": "20"}, 8),
        ({"LOCAL_WORLD_SIZE": "2"}, 4),
        ({"OMP_NUM_THREADS": "1", "LOCAL_WORLD_SIZE": "2"}, 1),
        ({"OMP_NUM_THREADS": "3", "LOCAL_WORLD_SIZE": "2"}, 3),
    ],
)
def test_threads_default_to_the_allowed_cpus(variables, threads, monkeypatch):
    monkeypatch.setattr(hardware, "available_cores", lambda: 8)
    monkeypatch.setattr(os, "environ", variables)
    assert hardware.allowed_threads() == threads


def test_default_threads_follow_the_work_and_stay_on_resuming(tmp_path, monkeypatch):
    def threads(name, cores, **keys):
        monkeypatch.setattr(hardware, "allowed_threads", lambda: cores)
        train(Config(**TINY | {"threads": 0} | keys), tmp_path / name, resume=True)
        return json.loads((tmp_path / name / "run.json").read_text())["launches"][-1]["threads"]

    large = {"width": 256, "context": 256, "minibatch": 8192, "steps": 128}
    assert threads("small", 64) == 1
    assert threads("large", 2, **large) == 2
    assert threads("large", 64, **large | {"steps": 256}) == 2


@pytest.mark.parametrize(
    ("name", "gpus", "devices"),
    [
        ("auto", 1, ["cpu", "cpu"]),
        ("auto", 2, ["cuda:0", "cuda:1"]),
        ("cuda:1", 3, ["cuda:1", "cuda:2"]),
    ],
)
def test_two_ranks_never_share_a_gpu(name, gpus, devices, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    for rank, device in enumerate(devices):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        assert str(hardware.pick_device(name)) == device
