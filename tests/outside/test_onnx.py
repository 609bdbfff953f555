"""`turnover export`, against onnxruntime."""

import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from helpers import ROOT, SIX, positions
from turnover_agents import load_agent, save_agent


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Dropout(), nn.Linear(560, 53))

    def forward(self, observations):
        return self.body(observations).split([52, 1], dim=1)


class FixedBatch(Plain):
    def forward(self, observations):
        return super().forward(torch.stack(list(observations)))


class Noisy(Plain):
    def forward(self, observations):
        return super().forward(observations + torch.rand_like(observations))


def own(module, monkeypatch):
    """The name of a saved `module`."""
    monkeypatch.setattr(f"odd_modules.{module.__name__}", module, raising=False)
    save_agent(module(), "own.safetensors")
    return f"own.safetensors,module=odd_modules:{module.__name__}"


@pytest.mark.parametrize("name", ["champion", Plain])
def test_the_model_plays_as_the_agent_at_any_batch_size(name, run, tmp_path, monkeypatch):
    name = name if isinstance(name, str) else own(name, monkeypatch)
    assert run("export", name, "--out", "agent.onnx").exit_code == 0
    session, agent = onnxruntime.InferenceSession("agent.onnx"), load_agent(name)
    assert session.get_inputs()[0].shape == ["batch", 560]
    assert session.get_modelmeta().custom_metadata_map["observation_version"] == "2"
    assert str(ROOT).encode() not in (tmp_path / "agent.onnx").read_bytes()
    for seen, masks in (
        positions(1, 0),
        positions(3, 0),
        positions(5, 9, **SIX),
        positions(trump="none"),
    ):
        logits, values = session.run(["logits", "values"], {"observations": seen})
        policy = torch.tensor(np.where(masks, logits, -np.inf)).softmax(dim=1)
        assert np.allclose(policy, agent.probabilities(seen, masks), atol=1e-4)
        assert np.allclose(values, agent.network(torch.tensor(seen))[1].detach(), atol=1e-4)


def test_a_softmax_of_a_deterministic_agents_model_picks_its_card(run, tmp_path):
    save_agent(agent := load_agent("quick", deterministic=True), tmp_path / "w.safetensors")
    assert run("export", tmp_path / "w.safetensors", "--out", "agent.onnx").exit_code == 0
    session, (seen, masks) = onnxruntime.InferenceSession("agent.onnx"), positions()
    logits = session.run(["logits"], {"observations": seen})[0]
    policy = torch.tensor(np.where(masks, logits, -np.inf)).softmax(dim=1).numpy()
    assert policy[np.arange(len(seen)), agent.act(seen, masks)].mean() > 0.999
    record = session.get_modelmeta().custom_metadata_map["agent"]
    assert json.loads(record)["deterministic"] and str(tmp_path) not in record


@pytest.mark.parametrize(
    ("name", "message"),
    [("expert", "not a network"), (FixedBatch, "cannot be exported"), (Noisy, "logits differ")],
)
def test_what_cannot_be_exported_leaves_no_file(name, message, run, tmp_path, monkeypatch):
    name = name if isinstance(name, str) else own(name, monkeypatch)
    done = run("export", name, "--out", "agent.onnx")
    assert done.exit_code == 2 and message in done.output and not list(tmp_path.glob("*onnx*"))


def test_an_existing_file_is_kept_and_a_missing_extra_is_named(run, tmp_path, monkeypatch):
    (tmp_path / "old.onnx").write_text("old")
    assert "already exists" in run("export", "quick", "--out", "old.onnx").output
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "[onnx]" in run("export", "quick", "--out", "new.onnx").output


WATCHED_EXPORT = """
import os
import sys

def refuse_telemetry(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print("telemetry is off:", os.environ["ORT_DISABLE_TELEMETRY"])

sys.addaudithook(refuse_telemetry)
del os.environ["ORT_DISABLE_TELEMETRY"]

from turnover_cli.app import app

app(["export", "quick", "--out", "quick.onnx"])
"""


def test_export_turns_telemetry_off_before_it_imports_onnxruntime(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", WATCHED_EXPORT], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "telemetry is off: 1" in done.stdout + done.stderr
