"""A real server and a real GRPO trainer. The model comes from the Hugging Face hub."""

import json
import os
import random
import socket
import subprocess
import sys
from functools import partial
from importlib.resources import files
from pathlib import Path

import torch

from helpers import ROOT, SIX, loopback, wait_until
from turnover_agents import TextEnv, evaluate

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_a_served_model_is_evaluated(tmp_path):
    def is_listening():
        assert server.poll() is None
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    port, log = loopback()[0], tmp_path / "calls.jsonl"
    words = f"serve --host 127.0.0.1 --port {port} --device cpu --dtype float32".split()
    server = subprocess.Popen([Path(sys.executable).with_name("transformers"), *words])
    try:
        wait_until(is_listening)
        agent = f"llm,model={MODEL},base_url=http://127.0.0.1:{port}/v1,max_tokens=8,log={log}"
        result = evaluate(f"{agent},concurrency=2", "greedy", deals=1, **SIX)
    finally:
        server.kill()
        server.wait()
    calls = list(map(json.loads, log.read_text().splitlines()))
    assert calls and all(call["reply"] for call in calls)
    assert result.forfeits == sum(call["attempt"] == 2 and not call["card"] for call in calls)
    tokens = [call["completion_tokens"] for call in calls]
    assert result.agent_replies.tokens["completion_tokens"] == sum(tokens)
    assert [call["cause"] == "cut_off" for call in calls] == [count >= 8 for count in tokens]


def test_the_example_trains_and_grades_with_no_telemetry(run, tmp_path, monkeypatch):
    """With the real tokenizer, and a tiny untrained network in the place of the model's."""
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = LlamaConfig(vocab_size=len(tokenizer), num_attention_heads=1, **sizes)
    for part in tokenizer, (before := LlamaForCausalLM(config)):
        part.save_pretrained("tiny")
    judge = "search,network=quick-2,budget=2,depth=1"
    assert run("data", "--prompts", "--games", 9, "--judge", judge, "--out", "rows").exit_code == 0
    example = ROOT / "examples/trl_grpo.py"
    code = example.read_text("utf-8")
    assert code.index('["HF_HUB_DISABLE_TELEMETRY"] = "1"') < code.index("from datasets")
    monkeypatch.syspath_prepend(ROOT)
    from examples.trl_grpo import main

    main(Path("rows"), "tiny", imitation_rows=4, grpo_rows=1, positions=2, out=Path("out"))
    after = LlamaForCausalLM.from_pretrained("out/model")
    weights = [model.model.layers[0].mlp.up_proj.weight for model in (before, after)]
    assert not torch.equal(*weights)
    assert json.loads(Path("out/after.json").read_text())["forfeits"] == 2


def test_a_grpo_step_plays_whole_rounds_and_changes_the_weights(tmp_path):
    """The model's tool calls are scripted, since one that is small enough makes none."""
    from datasets import Dataset
    from transformers import AutoTokenizer, Qwen2Config, Qwen2ForCausalLM
    from trl import GRPOConfig, GRPOTrainer

    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    tokenizer.chat_template = (files("trl") / "chat_templates/qwen2_5.jinja").read_text("utf-8")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    model = Qwen2ForCausalLM(Qwen2Config(vocab_size=len(tokenizer), **sizes, **heads))
    rng, before = random.Random(0), model.lm_head.weight.detach().clone()

    def reply(text):
        if "The round is over" in text:
            return "Done.<|im_end|>"
        card = rng.choice(text.rpartition("legal cards are ")[2].split("<")[0].split())
        call = json.dumps({"name": "play", "arguments": {"card": card}})
        return f"<tool_call>\n{call}\n</tool_call><|im_end|>"

    def generate(input_ids, **_):
        replies = list(map(reply, tokenizer.batch_decode(input_ids)))
        tokens = tokenizer(replies, padding=True, padding_side="right", return_tensors="pt")
        return torch.cat([input_ids, tokens.input_ids], dim=1)

    model.generate = generate
    settings = {"max_steps": 1, "per_device_train_batch_size": 1, "gradient_accumulation_steps": 4}
    settings |= {"num_generations": 4, "use_cpu": True, "bf16": False, "save_strategy": "no"}
    settings |= {"max_completion_length": 2048, "report_to": "none", "logging_steps": 1}
    rows = [{"prompt": [{"role": "user", "content": ""}], "seed": seed} for seed in range(9)]
    trainer = GRPOTrainer(
        model,
        args=GRPOConfig(tmp_path, **settings),
        train_dataset=Dataset.from_list(rows),
        processing_class=tokenizer,
        environment_factory=partial(TextEnv, "greedy", suits=4, ranks=3, piles=2, hand_cards=2),
    )
    trainer.train()
    logged, envs = trainer.state.log_history[0], trainer.environments
    assert all(env.play("AS") == "The round is over." for env in envs) and len(envs) == 4
    assert logged["reward"] == sum(env.get_reward() for env in envs) / 4
    assert logged["reward_std"] > 0 and not torch.equal(model.lm_head.weight, before)
