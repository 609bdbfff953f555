"""The `turnover` command. `turnover COMMAND --help` lists its flags.

## JSON

Every object has `format_version` (1). A key that ends in `_ci` is a 95% interval, as `[low, high]`.

**`eval`** has `agent`, `seed`, the game (`episode`, `target`, `stake`, `scores`, its size and
rules) and `results`. Each result has the fields of `turnover_agents.Result` but `agent`, `episode`
and `games`. With `--sprt` it also has `sprt`, with the fields of `turnover_agents.Verdict`.

**`grade`** has `seed`, and the fields of `turnover_agents.Grade`.

**`tournament`** has the game, `deals`, `seed`, `time_limit`, `results` for each ordered pair, and
`ratings`, each with `agent`, `rating`, `rating_ci` and its `faults` by cause. For a sweep it
has `study` and no `ratings`, and each result has `game`, `method`, `opponent`, `played`, `seeds`,
`forfeits`, and `margin`, `share` and any `winnings`, each with its `_ci` and its values `_by_seed`.

**`exploit`** has `agent`, `start_from`, `reward`, `steps`, the size, a `result`, and a `curve` of
`step`, `cpu_seconds`, `margin` and `margin_ci`.

**`exploitability`** has `agent`, `agent_network`, `agent_nash_reward`, the size, `reward`,
`exploitability`, and that of `uniform` play.

**`compare`** has `groups`, `axis`, `at`, `baseline`, `across`, `statistic`, `results`,
`references` and `curves`. A reference has `agent`, `metric`, `value` and `value_ci`. A result has
`group`, `runs`, `metric`, how it `played`, with `--across` its `method` and its value `across`,
the runs' mean `step` and `cpu_seconds`, `mean`, `iqm` and with a
baseline `difference`, each with its `_ci`, and `seeds`: each run's `seed`, `run`, `value` and
`step`. A curve has `group`, `metric`, up to 200 points in `x`, `value`, `low` and `high`, and each
run's values in `seeds`.

**`analyze`** has `agent`, `agent_network` and `seed`, and leaves out a measure that does not apply.

- For a position: `measure`, `best`, `is_solved` and `opponent_holds`, as in
  `turnover_agents.Analysis`, and `cards`, best first. Each has `card`, `policy`, and the measures
  and `loss`, with their `_error`.
- For records: their number in `records`, `has_stake`, `players`, `plays` and `worst`. `players`
  has, by name and then by `all`, `leading`, `following`, `early`, `middle` and `late`:
  `decisions`, `mistakes`, and each measure's average loss with its `_ci`. A play has `source`,
  `round`, `trick`, `role`, `stage`, `player`, `seat`, `card`, `is_forced`, `is_mistake`, and by
  measure `best_cards`, `losses` and `errors`. `best` is the best card in `measure`, which is
  `margin` unless the play was a mistake only for the money or the match. `margin`, `pot` and
  `equity` are the judge's estimates before the play, for its best card.
"""

__all__: list[str] = []


def __getattr__(name: str) -> str:
    # `__version__` is read on first use, so that `--help` does not wait for numpy.
    if name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from turnover_env import __version__

    return __version__
