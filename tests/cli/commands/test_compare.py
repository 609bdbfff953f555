import csv
import json
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from helpers import SIX, TINY, metrics, slashed
from turnover_agents import evaluate, exploitability
from turnover_env.records.record_text import parse_record
from turnover_train import Config, compare, train
from turnover_train.config.files import to_toml
from turnover_train.experiments import estimates, run_groups
from turnover_train.experiments.sweep_folder import Group, write_groups


@pytest.fixture
def runs(tmp_path):
    def write(name, margins, **settings):
        """Write a run with a row for each of `margins`. None means that it was not measured."""
        folder = tmp_path / "runs" / name
        folder.mkdir(parents=True)
        (folder / "config.toml").write_text(to_toml(Config(**{"steps": 200, **settings})))
        rows = []
        for update, margin in enumerate(margins, start=1):
            row = {"step": 100 * update, "time/cpu_seconds": update, "ppo/kl": 0.01}
            if margin is not None:
                row["margin/greedy"] = margin
            rows.append(row)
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


@pytest.mark.parametrize(("statistic", "trim"), [("mean", 0), ("iqm", 0.25)])
def test_differences_are_welchs_and_yuens(runs, tmp_path, statistic, trim, rng):
    values = {"x": rng.normal(0, 1, 9), "y": rng.normal(1, 3, 5)}
    for name, group in values.items():
        for seed, value in enumerate(group):
            runs(f"{name}{seed}", [0, value], seed=seed)
    groups = {name: tmp_path / f"runs/{name}*" for name in values}
    x, y = compare(groups, baseline="x", statistic=statistic).results
    expected = stats.ttest_ind(values["y"], values["x"], equal_var=False, trim=trim)
    assert y["difference_ci"] == pytest.approx(list(expected.confidence_interval()))
    assert x["difference"] is None and x["iqm"] == pytest.approx(stats.trim_mean(values["x"], 0.25))
    assert [(s["seed"], s["value"]) for s in y["seeds"]] == list(enumerate(values["y"]))


def test_groups_are_compared_at_equal_cpu_time(run, runs, tmp_path):
    settings = ["--axis", "cpu", "--at", 2, "--baseline", "clip=0.1"]
    outputs = ["--format", "pdf", "--format", "svg", "--out", "c", "--json"]
    report = json.loads(run("compare", "runs", *settings, *outputs).stdout)
    first = report["results"][0]
    assert [seed["value"] for seed in first["seeds"]] == [1, 2, 4]
    assert (first["step"], first["cpu_seconds"]) == (200, 2)
    assert (first["difference"], first["difference_ci"]) == (pytest.approx(1 / 3), [None, None])
    assert report["curves"][0]["seeds"] == [[0, 1], [0, 2], [1, 4]]
    pdf, svg = (tmp_path / f"c/compare.{suffix}" for suffix in ("pdf", "svg"))
    assert pdf.read_bytes().startswith(b"%PDF") and b"/Type3" not in pdf.read_bytes()
    assert "CPU seconds" in svg.read_text() and "margin against greedy" in svg.read_text()


def test_names_stay_text_in_markdown_and_latex(runs, tmp_path):
    name = r"[a](b) *c* <i>|`d` \e & 5% $f_g^{2}$ #~ --"
    found = compare({name: tmp_path / "runs/a*"})
    tokens = MarkdownIt("commonmark").enable("table").parse(found.markdown())
    cells = [[(c.type, c.content) for c in token.children] for token in tokens if token.children]
    assert cells[6:] == [
        [("text", text)] for text in (name, "unknown", "3", "200", "2", "2.33 ±3.79")
    ]
    assert found.latex().splitlines()[4] == (
        r"{[a](b) *c* \textless{}i\textgreater{}\textbar{}\textasciigrave{}d\textasciigrave{} "
        r"\textbackslash{}e \& 5\% \$f\_g\textasciicircum{}\{2\}\$ \#\textasciitilde{} -{}-} "
        r"& {unknown} & $3$ & $200$ & $2$ & $2.33 \pm 3.79$ \\"
    )


def test_groups_are_named_by_algorithm_and_by_what_varies_within_it():
    class Keys(Config):
        algorithm: str = "ppo"
        algorithm_options: dict = {}  # noqa: RUF012

    dmc = [{"algorithm": "dmc", "games": 8, "algorithm_options": o} for o in ({"epsilon": 0.5}, {})]
    found = run_groups.by_method([run_groups.Run(None, Keys(**keys), []) for keys in [{}, *dmc]])
    assert list(found) == [
        "algorithm=ppo",
        "algorithm=dmc algorithm_options.epsilon=0.5",
        "algorithm=dmc algorithm_options.epsilon=default",
    ]


@pytest.mark.parametrize("seed_spread", [0.02, 0.1])
@pytest.mark.parametrize("shares_deals", [False, True], ids=["own deals", "release 1"])
def test_intervals_over_five_seeds_cover_the_truth(shares_deals, seed_spread, rng):
    configs = [Config(seed=seed) for seed in range(5)]
    covered = []
    for _ in range(1000):
        luck = rng.normal(0, 0.1, 1 if shares_deals else 5)
        runs = []
        for config, margin in zip(configs, luck + rng.normal(0, seed_spread, 5), strict=True):
            row = {"step": 1, "margin/x": margin, "margin_high/x": margin + 0.196}
            if not shares_deals:
                row["eval_seed"] = config.seed
            runs.append(run_groups.Run(None, config, [row]))
        estimate = estimates.point(runs, "margin/x", "steps", [1] * 5).estimate("mean")
        covered.append(abs(estimate.value) <= estimate.half)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


@pytest.mark.slow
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


@pytest.mark.parametrize(
    "words", ["s", "s/1-a", "s/*/*", "A=s/1-*", "s/1-a/seed-0 s/1-a/seed-1 s/1-a/seed-2"]
)
def test_an_unfinished_run_is_left_out_and_named_however_the_path_is_written(run, runs, words):
    group = Path("s/1-a")
    group.mkdir(parents=True)
    write_groups(Path("s"), {"a": Group("1-a", Config(steps=200), [0, 1, 2])})
    for seed, margins in enumerate([[0, 1], [0], [0, 3]]):
        runs(f"x{seed}", margins, seed=seed)
        Path(f"runs/x{seed}").rename(group / f"seed-{seed}")
    done = run("compare", *words.split(), "--json")
    (result,) = json.loads(done.stdout)["results"]
    assert (result["runs"], result["step"], result["mean"]) == (2, 200, 2)
    assert "left out: s/1-a/seed-1\n" in slashed(done.stderr)


def test_only_measured_values_are_reported(runs, tmp_path):
    runs("x0", [1, None, None, 7], seed=0, steps=400)
    runs("x1", [None, None, None, 5], seed=1, steps=400)
    runs("x2", [None, None, 2], seed=2, steps=300)
    folder = tmp_path / "runs"
    (result,) = compare(folder / "x0", at=250).results
    assert (result["step"], result["mean"]) == (100, 1)
    with pytest.raises(ValueError, match="x1 has no measurement of margin/greedy by 300"):
        compare({"x": folder / "x*"})
    with pytest.raises(ValueError, match=r"at step 100 and .*x2 at step 300"):
        compare({"x": folder / "x[02]"})


def test_a_damaged_line_is_named(run, runs, tmp_path):
    log = tmp_path / "runs/a1/metrics.jsonl"
    log.write_text(log.read_text().replace("200", "oops"))
    assert "a1/metrics.jsonl, line 2" in slashed(run("compare", "runs").stderr)


def test_real_runs_compare(run, tiny_run):
    assert "512" in run("compare", tiny_run, "--metric", "ppo/entropy").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nothing*", "no run folder matches"),
        ("runs/a0 --metric margin/gredy", "margin/greedy"),
        ("runs/a0 --axis time", "--axis"),
        ("runs/a* --at 250", "ends at 200"),
        ("runs/a* --baseline b", "must be one of 'all'"),
        ("runs/a0 --format jpg", "--format"),
        ("runs", "same settings and seed"),
    ],
)
def test_bad_comparisons_are_refused(run, runs, words, message):
    runs("copy", [0, 1])
    done = run("compare", *words.split())
    assert done.exit_code == 2 and message in done.stderr


@pytest.mark.slow
def test_a_fixed_agent_is_a_reference_row_and_line(run, tmp_path):
    keys = {**TINY, **SIX, "eval_every": 256, "eval_opponents": ["random"], "eval_deals": 5}
    train(Config(**keys), tmp_path / "a")
    words = "compare", "a", "--reference", "nash", "--reference", "greedy", "--json"
    found = {(r["agent"], r["metric"]): r for r in json.loads(run(*words).stdout)["references"]}
    assert found["nash", "exact/exploitability"]["value"] < 1e-4
    wanted = exploitability("greedy", reward="tricks", **SIX)
    assert found["greedy", "exact/tricks_exploitability"]["value"] == wanted
    low, high = found["greedy", "margin/random"]["value_ci"]
    assert low < evaluate("greedy", "random", deals=50_000, **SIX).margin < high

    comparison = compare(tmp_path / "a", metrics="exact/tricks_exploitability", references="greedy")
    assert comparison.table()[1][-1][::5] == ["greedy (reference)", f"{wanted:.3f}"]
    assert list(comparison.plot().axes[0].lines[-1].get_ydata()) == [wanted, wanted]
    assert "a metric of strength" in run(*words, "--metric", "ppo/kl").stderr
    train(Config(**keys, trump="none"), tmp_path / "b")
    assert "different games" in run(*words, "b").stderr
