import pytest

from turnover_train import Config, load_config
from turnover_train.config.files import parse_overrides, presets, to_toml

TEXT = "# réglages\nsteps = 1e6\nlearning_rate = 3e-4\npool_every = 1_000_000\nreward = 'win'\n"
MEANT = Config(steps=1_000_000, learning_rate=0.0003, pool_every=1_000_000, reward="win")


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("1e6", '"1e6"').replace("3e-4", '"3e-4"').rstrip().encode(),
    ],
)
def test_files_as_people_save_them_read_the_same(data, tmp_path):
    path = tmp_path / "mes réglages 1.toml"
    path.write_bytes(data)
    assert load_config(path) == MEANT


@pytest.mark.parametrize(
    ("typed", "key", "value"),
    [
        ("steps=1e6", "steps", 1_000_000),
        ("steps = 1_000_000", "steps", 1_000_000),
        ("steps=2.5E6", "steps", 2_500_000),
        ("learning_rate=3e-4", "learning_rate", 0.0003),
        ("entropy=.07", "entropy", 0.07),
        ("reward=win", "reward", "win"),
        ('reward="win"', "reward", "win"),
        ("start_from=2026-01-31", "start_from", "2026-01-31"),
        ("start_from=runs/lr=3 é", "start_from", "runs/lr=3 é"),
        ("opponents={greedy=0.25}", "opponents", {"greedy": 0.25}),
        ("opponents.greedy=0.25", "opponents", {"greedy": 0.25}),
        ("eval_opponents=[greedy, expert]", "eval_opponents", ["greedy", "expert"]),
        ("eval_opponents=greedy", "eval_opponents", ["greedy"]),
        ("eval_opponents=quick,deterministic=true", "eval_opponents", ["quick,deterministic=true"]),
    ],
)
def test_values_as_people_type_them(typed, key, value):
    assert getattr(load_config("smoke", **parse_overrides([typed])), key) == value


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("learning_rat=1", "unknown config key 'learning_rat' .did you mean 'learning_rate'"),
        ("lr=1", "did you mean 'learning_rate'"),
        ("ppo={clip=1}", "top level"),
        ("train={seed=1}", r"remove the line \[train\]"),
        ("module=a:B module_options.a=" + "[" * 101 + "]" * 101, "nests more than 100"),
        ("steps", "key=value"),
        ("steps=0", "steps = 0: .*greater than or equal to 1"),
        ("steps=1.5", "steps = 1.5"),
        ("steps=true", "steps = True"),
        ("steps=1,000", "steps = '1,000'"),
        ("steps=inf", "steps = inf"),
        ("steps=1e30", "steps"),
        ("learning_rate=nan", "learning_rate = nan"),
        ("learning_rate=-1e-3", "learning_rate"),
        ("gamma=1.1", "gamma"),
        ("games=1e9", "games = .*less than or equal to 131072"),
        ("games=131072 horizon=17", r"games \* horizon must be at most 2,097,152"),
        ("width=1e5", "width"),
        ("reward=points", "reward = 'points'.*'tricks', 'win' or 'stake'"),
        ("device=tpu", "device"),
        ("format_version=2", "format_version"),
        ("pool_share=0.6 opponents.greedy=0.6", "add up to at most 1"),
    ],
)
def test_a_bad_setting_is_refused_by_name(typed, message):
    with pytest.raises(ValueError, match=message):
        load_config("smoke", **parse_overrides(typed.split()))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"steps = 1\nreward=win", "not valid TOML.*line 2"),
        (b"module_options.a = " + b"[" * 5000, "nests more than 100"),
        ("\nstart_from = 'é'".encode("cp1252"), "not UTF-8.*line 2"),
        (b"#" * (1 << 21), "too large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_explained(data, message, tmp_path):
    (tmp_path / "bad.toml").write_bytes(data)
    with pytest.raises(ValueError, match=rf"bad\.toml.*{message}"):
        load_config(tmp_path / "bad.toml")


@pytest.mark.parametrize("name", presets())
def test_a_resolved_config_reads_back(name, tmp_path):
    config = load_config(name, opponents={"runs/été 1,deterministic=true": 0.5})
    (tmp_path / "config.toml").write_text(to_toml(config), encoding="utf-8")
    assert load_config(tmp_path / "config.toml") == config


@pytest.mark.parametrize(
    ("typed", "opponents", "options"),
    [
        ("opponents.greedy=0.3", {"expert": 0.2, "greedy": 0.3}, {}),
        ("opponents.a/b.c=0.1", {"expert": 0.2, "greedy": 0.2, "a/b.c": 0.1}, {}),
        ("opponents={} opponents.random=1", {"random": 1}, {}),
        ("opponents={} module_options.head.depth=3", {}, {"head": {"width": 2, "depth": 3}}),
    ],
)
def test_a_dotted_key_changes_that_key_alone(typed, opponents, options, tmp_path):
    (path := tmp_path / "c.toml").write_text(
        'opponents = { expert = 0.2, greedy = 0.2 }\nmodule = "a:B"\n'
        "module_options = { width = 1, head = { width = 2 } }"
    )
    config = load_config(path, **parse_overrides(typed.split()))
    assert config.opponents == opponents
    assert config.module_options == {"width": 1, "head": {"width": 2}} | options


@pytest.mark.parametrize("preset", presets())
def test_every_preset_takes_a_module(preset):
    assert load_config(preset, module="a:B").outcome_weight == 0
    with pytest.raises(ValueError, match="outcome_weight needs the built-in network"):
        load_config(preset, outcome_weight=0.5, module="a:B")
