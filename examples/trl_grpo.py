"""Fine-tunes a small language model to choose cards, on a CPU, and grades it before and after.

    turnover data --prompts --games 600 --out prompts.jsonl
    python examples/trl_grpo.py prompts.jsonl

GRPO learns only from a group whose rewards differ, and at first this model never answers with a
card. So it first imitates the best cards, and GRPO goes on from there with other rows.
"""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # TRL reads this as it is imported

import json
from pathlib import Path
from typing import Any

import torch
import typer
from datasets import Dataset
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, set_seed
from trl import GRPOConfig, GRPOTrainer

from turnover_agents import Reply, TextAgent, card_reward, grade
from turnover_env import __version__

TRAINED_LAYERS = 10  # Only the last layers are trained, which shortens the backward pass.
REPLY_TOKENS = 24
GROUP = 4  # replies to one prompt
BATCH = 4  # rows in a step of imitation


def prompt_tokens(tokenizer: Any, messages: list[dict[str, str]]) -> list[int]:
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]


def shared_length(sequences: list[list[int]]) -> int:
    """The length of the prefix that all the sequences have in common."""
    length = 0
    for tokens in zip(*sequences, strict=False):
        if len(set(tokens)) > 1:
            break
        length += 1
    return length


class Replier:
    """A function from a prompt to the model's likeliest reply."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model = model.eval()
        self.tokenizer = tokenizer
        self.cache = DynamicCache()
        self.cached_tokens: list[int] = []

    def __call__(self, prompt: str) -> Reply:
        tokens = prompt_tokens(self.tokenizer, [{"role": "user", "content": prompt}])
        # All prompts begin with the rules, so the cache of the previous prompt covers that part.
        shared = shared_length([self.cached_tokens, tokens[:-1]])
        if shared:
            # A negative length is the number of tokens to drop from the end.
            self.cache.crop(shared - self.cache.get_seq_length())
        self.cached_tokens = tokens[:-1]
        output = self.model.generate(
            torch.tensor([tokens]),
            attention_mask=torch.ones(1, len(tokens), dtype=torch.long),
            cache=self.cache,
            use_cache=True,
            max_new_tokens=REPLY_TOKENS,
            do_sample=False,
        )
        reply = output[0, len(tokens) :].tolist()
        return Reply(
            self.tokenizer.decode(reply, skip_special_tokens=True),
            finish_reason="stop" if reply[-1] == self.tokenizer.eos_token_id else "length",
            prompt_tokens=len(tokens),
            completion_tokens=len(reply),
        )


def report(stage: str, model: Any, tokenizer: Any, positions: int, out: Path) -> None:
    """Grade the model, and save the result and its replies in `out`."""
    log = out / f"{stage}.jsonl"
    agent = TextAgent(Replier(model, tokenizer), log=log, settings={"stage": stage})
    result = grade(agent, positions=positions)
    saved = {"turnover_version": __version__, **result.to_dict()}
    (out / f"{stage}.json").write_text(json.dumps(saved), encoding="utf-8")
    _, loss, (low, high) = result.kinds["all"]
    print(f"{stage}: {loss:.3f} tricks lost ({low:.3f} to {high:.3f}), {result.forfeits} forfeits")


def imitation_loss(model: Any, tokenizer: Any, rows: list[dict[str, Any]]) -> torch.Tensor:
    """The cross-entropy of the replies that give the best cards of these rows."""
    prompts = [prompt_tokens(tokenizer, row["prompt"]) for row in rows]
    replies = [tokenizer.encode(f"Answer: {row['best']}{tokenizer.eos_token}") for row in rows]
    # The rules are half of each prompt, and go through the model once for all the rows.
    shared = shared_length([prompt[:-1] for prompt in prompts])
    cache = DynamicCache()
    model.model(torch.tensor([prompts[0][:shared]]), cache=cache)
    cache.batch_repeat_interleave(len(rows))
    suffixes = [
        torch.tensor(prompt[shared:] + reply)
        for prompt, reply in zip(prompts, replies, strict=True)
    ]
    padded = pad_sequence(suffixes, batch_first=True)
    states = model.model(padded, cache=cache).last_hidden_state  # (rows, tokens, width)
    # Each token of a reply is predicted from the state at the token before it.
    predicting_states = []
    for row_states, suffix, reply in zip(states, suffixes, replies, strict=True):
        end = len(suffix) - 1
        predicting_states.append(row_states[end - len(reply) : end])
    targets = torch.tensor([token for reply in replies for token in reply])
    return cross_entropy(model.lm_head(torch.cat(predicting_states)), targets)


def imitate(model: Any, tokenizer: Any, rows: list[dict[str, Any]]) -> None:
    """Train the model to reply with the best card, in one pass over `rows`."""
    batches = [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-4)
    schedule = torch.optim.lr_scheduler.LinearLR(
        optimizer, start_factor=1.0, end_factor=0.0, total_iters=len(batches)
    )
    bar = tqdm(batches, desc="imitating")
    for batch in bar:
        loss = imitation_loss(model, tokenizer, batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        bar.set_postfix(loss=loss.item())


def reinforce(model: Any, tokenizer: Any, rows: list[dict[str, Any]], out: Path) -> None:
    """Train the model with GRPO, in one pass over `rows`."""
    settings = GRPOConfig(
        str(out),
        num_train_epochs=1,
        num_generations=GROUP,
        per_device_train_batch_size=GROUP,
        max_completion_length=REPLY_TOKENS,
        generation_kwargs={"use_cache": True},
        learning_rate=1e-5,
        report_to="none",
        save_strategy="no",
        # The defaults of these three are for a GPU.
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
    )
    reward = card_reward(tokenizer.eos_token_id)
    trainer = GRPOTrainer(
        model, reward, settings, train_dataset=Dataset.from_list(rows), processing_class=tokenizer
    )
    trainer.train()


def main(
    prompts: Path,
    model_name: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    imitation_rows: int = 540,
    grpo_rows: int = 20,
    positions: int = 400,
    out: Path = Path("runs/grpo"),
) -> None:
    """Train on the rows of PROMPTS, and grade on the first --positions of the exam."""
    rows = [json.loads(line) for line in prompts.read_bytes().splitlines()]
    if len(rows) < imitation_rows + grpo_rows:
        raise typer.BadParameter(f"{prompts} has only {len(rows)} rows")
    out.mkdir(parents=True)  # This fails if the folder exists, to protect an earlier run.
    set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(model_name, padding_side="left")
    model: Any = AutoModelForCausalLM.from_pretrained(model_name, dtype=torch.float32)
    report("before", model, tokenizer, positions, out)

    model.requires_grad_(False)
    model.model.layers[-TRAINED_LAYERS:].requires_grad_(True)
    imitate(model, tokenizer, rows[:imitation_rows])
    reinforce(model, tokenizer, rows[imitation_rows : imitation_rows + grpo_rows], out)
    model.save_pretrained(out / "model")
    tokenizer.save_pretrained(out / "model")
    report("after", model, tokenizer, positions, out)


if __name__ == "__main__":
    typer.run(main)
