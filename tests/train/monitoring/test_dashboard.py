import math
import re

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from typer.testing import CliRunner

from helpers import ROOT, SIX, TINY, metrics, settings
from turnover_agents import evaluate, exploitability, load_agent
from turnover_agents.evaluation.arena import play_pairs
from turnover_cli.app import app
from turnover_env.engine.dealing import derive_seed
from turnover_env.records.record_text import parse_record
from turnover_train import Config, train
from turnover_train.monitoring.snapshot_rating import SnapshotRating
from turnover_train.monitoring.strength import objective_games

WATCHED = {**TINY, **SIX, "eval_every": 128, "eval_deals": 20, "eval_opponents": ["greedy"]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "watched"
    train(Config(**WATCHED), folder)
    return folder


@pytest.fixture(scope="module")
def events(run):
    return EventAccumulator(str(run)).Reload()


def first_text(events, tag):
    return events.Tensors(tag)[0].tensor_proto.string_val[0]


@pytest.mark.slow
def test_every_chart_of_the_overview_has_data(run, events):
    layout = Layout.FromString(first_text(events, "custom_scalars__config__"))
    charts = [chart for category in layout.category for chart in category.chart]
    logged = events.PluginTagToContent("scalars")
    assert len(charts) == 12
    for chart in charts:
        bands = [tag for s in chart.margin.series for tag in (s.value, s.lower, s.upper)]
        patterns = [*chart.multiline.tag, *map(re.escape, bands)]
        assert patterns and all(any(re.match(p, tag) for tag in logged) for p in patterns), chart


def test_the_config_hyperparameters_and_a_game_are_shown(run, events):
    assert b"horizon = 8" in first_text(events, "config")
    (content,) = events.PluginTagToContent("hparams").values()
    assert parse_session_start_info_plugin_data(content).hparams["horizon"].number_value == 8
    assert b"| Trick | Leader |" in first_text(events, "sample_game")
    assert parse_record(metrics(run)[-1]["sample_game"]).is_over


def test_the_logged_exploitability_is_the_agents(run):
    logged = metrics(run)[-1]["exact/exploitability"]
    assert logged == pytest.approx(exploitability(load_agent(run), **SIX))


def test_every_metric_is_explained(run):
    page = (ROOT / "docs/dashboard.md").read_text("utf-8")
    for logged in metrics(run)[-1]:
        tag = re.sub("_low|_high", "", logged).replace("greedy", "NAME")
        kind = tag.partition("/")[0]
        assert f"`{tag}`" in page or f"`{kind}/*`" in page, tag


@pytest.mark.slow
def test_ratings_go_on_across_a_resumption(run, tmp_path):
    def stop(progress):
        if progress.step == 384:
            raise RuntimeError("a crash between checkpoints")

    with pytest.raises(RuntimeError):
        train(Config(**WATCHED), tmp_path, callback=stop)
    train(None, tmp_path, resume=True)
    whole, parts = ([row["rating/elo"] for row in metrics(each)] for each in (run, tmp_path))
    assert whole == parts and len(set(whole)) > 1


def test_a_rating_is_the_mean_of_what_each_snapshot_implies(run):
    ladder = SnapshotRating(load_agent(run).network, {})
    result = evaluate("greedy", "random", deals=50)
    share = (100 * result.share + 0.5) / 101
    gap = 400 * math.log10(share / (1 - share))
    ratings = [ladder.update(lambda snapshot: result)["rating/elo"] for _ in range(3)]
    assert ratings == pytest.approx([gap, 1.5 * gap, 2.25 * gap])


@pytest.mark.parametrize(
    ("game", "tag", "heading"),
    [
        ({"episode": "match", "target": 9, "reward": "win"}, "match_share", "matches to 9"),
        ({"reward": "stake", "stake": 500}, "winnings", "for a stake of 500"),
    ],
)
@pytest.mark.slow
def test_a_run_is_measured_by_its_objective(game, tag, heading, tmp_path):
    keys = {**SIX, **game, "eval_every": 512, "eval_deals": 20, "report_deals": 20}
    words = ["train", "smoke", "--out", str(tmp_path), *settings(**keys)]
    assert heading in CliRunner().invoke(app, words, catch_exceptions=False).stdout
    row = metrics(tmp_path)[-1]
    games, deals = objective_games(Config(**keys), 20)
    stream = derive_seed("monitor", 0)
    agent = load_agent(tmp_path, seed=stream)
    result = play_pairs(agent, "greedy", deals=deals, stream=stream, conditions=games)
    assert row[f"{tag}/greedy"] == (result.winnings if "stake" in game else result.share)
    assert (result.games["rounds"].max() > 1) == (tag == "match_share")
    assert row[f"{tag}_low/greedy"] < row[f"{tag}/greedy"] < row[f"{tag}_high/greedy"]
    layout = first_text(EventAccumulator(str(tmp_path)).Reload(), "custom_scalars__config__")
    assert Layout.FromString(layout).category[0].chart[0].margin.series[0].value == f"{tag}/random"


def test_the_hyperparameters_follow_a_run_that_is_extended(tmp_path):
    train(Config(**TINY), tmp_path)
    train(Config(**TINY), tmp_path, resume=True, steps=640)
    events = EventAccumulator(str(tmp_path)).Reload()
    (content,) = events.PluginTagToContent("hparams").values()
    assert parse_session_start_info_plugin_data(content).hparams["steps"].number_value == 640
    assert [event.step for event in events.Tensors("loss/total")] == [128, 256, 384, 512, 640]
