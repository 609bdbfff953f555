import csv
import json

import numpy as np
import pytest
from scipy import stats

from helpers import TINY, metrics
from turnover_env.records.record_text import parse_record
from turnover_train import Config, train
from turnover_train.config.files import to_toml
from turnover_train.experiments import comparison


@pytest.fixture
def runs(tmp_path):
    def write(name, margins, **settings):
        (folder := tmp_path / "runs" / name).mkdir(parents=True)
        (folder / "config.toml").write_text(to_toml(Config(**settings)))
        rows = (
            {"step": 100 * n, "time/cpu_seconds": n, "margin/greedy": margin, "ppo/kl": 0.01}
            for n, margin in enumerate(margins, start=1)
        )
        (folder / "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    for seed, margins in enumerate([[0, 1], [0, 2, 9], [1, 4]]):
        write(f"a{seed}", margins, seed=seed)
    write("b0", [1, 2, 3], clip=0.1)
    return write


def test_runs_are_grouped_by_settings_and_compared_at_a_shared_step(run, runs, tmp_path):
    first, second = json.loads(run("compare", "runs", "--json", "--out", "c").stdout)["results"]
    expected = stats.ttest_1samp([1, 2, 4], 0).confidence_interval()
    assert (first["group"], first["runs"], first["step"]) == ("clip=0.4", 3, 200)
    assert first["mean_ci"] == pytest.approx(list(expected))
    assert (second["group"], second["mean"], second["mean_ci"]) == ("clip=0.1", 3, [None, None])
    assert (tmp_path / "c/compare.png").read_bytes().startswith(b"\x89PNG")


def test_named_groups_keep_their_names_as_text(run, runs, tmp_path):
    words = ["@$x^$=runs/a[01]", "_b=runs/b0", "--axis", "cpu", "--metric", "margin/greedy"]
    assert "1.50 ±6.35" in run("compare", *words, "--out", "c").stdout
    with (tmp_path / "c/compare.csv").open(encoding="utf-8-sig") as file:
        assert [row["group"] for row in csv.DictReader(file)] == ["'@$x^$", "_b"]


@pytest.mark.parametrize("seed_spread", [0.02, 0.1])
@pytest.mark.parametrize("shares_deals", [False, True], ids=["own deals", "release 1"])
def test_intervals_over_five_seeds_cover_the_truth(shares_deals, seed_spread, rng):
    configs, covered = [Config(seed=seed) for seed in range(5)], []
    for _ in range(1000):
        luck = rng.normal(0, 0.1, 1 if shares_deals else 5)
        runs = []
        for config, margin in zip(configs, luck + rng.normal(0, seed_spread, 5), strict=True):
            row = {"step": 1, "margin/x": margin, "margin_high/x": margin + 0.196}
            row |= {} if shares_deals else {"eval_seed": config.seed}
            runs.append(comparison.Run(None, config, [row]))
        mean, half = comparison.final(runs, "margin/x")[1]
        covered.append(abs(mean) <= half)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def test_each_seed_is_measured_on_its_own_deals(tmp_path):
    decks = set()
    for seed in (0, 1):
        train(
            Config(**TINY | {"eval_every": 256, "eval_deals": 1, "seed": seed}),
            tmp_path / f"{seed}",
        )
        rows = [row for row in metrics(tmp_path / f"{seed}") if "sample_game" in row]
        decks |= {(r["eval_seed"], parse_record(r["sample_game"]).rounds[0].deck) for r in rows}
    assert len(decks) == len({deck for _, deck in decks}) == 2


def test_a_damaged_line_is_named(run, runs, tmp_path):
    log = tmp_path / "runs/a1/metrics.jsonl"
    log.write_text(log.read_text().replace("200", "oops"))
    assert "a1/metrics.jsonl, line 2" in run("compare", "runs").stderr


def test_real_runs_compare(run, tiny_run):
    assert "512" in run("compare", tiny_run, "--metric", "ppo/entropy").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nothing*", "no run folder matches"),
        ("runs/a0 --metric margin/gredy", "margin/greedy"),
        ("runs/a0 --axis time", "--axis"),
        ("runs", "same settings and seed"),
    ],
)
def test_bad_comparisons_are_refused(run, runs, words, message):
    runs("copy", [0, 1])
    done = run("compare", *words.split())
    assert done.exit_code == 2 and message in done.stderr
