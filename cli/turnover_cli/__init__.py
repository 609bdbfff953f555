"""The `turnover` command. `turnover COMMAND --help` lists its flags.

## JSON

Every result, whether it is printed or saved, is one object that opens with two keys:

- `format_version` is 1. It is the version of the layout that is described here.
- `turnover_version` is the version of turnover-bridge that wrote the result, as a string.

A key that ends in `_ci` is a 95% interval, as `[low, high]`. Below, "the size" stands for the keys
`suits`, `ranks`, `piles`, `hand_cards`, `follow` and `trump`. "The game" stands for the size and
the keys `episode`, `target`, `stake` and `scores`.

**`eval`** has `agent`, `seed`, the game and `results`. Each result has the fields of
`turnover_agents.Result`, except for `agent`, `episode` and `games`. With `--sprt` it also has
`sprt`, which holds the fields of `turnover_agents.Verdict`.

**`grade`** has `seed` and the fields of `turnover_agents.Grade`.

**`tournament`** has the game, `deals`, `seed`, `time_limit`, `results` and `ratings`.

- There is a result for each ordered pair of agents.
- A rating has `agent`, `rating`, `rating_ci`, and the agent's `faults` by cause.
- The tournament of a sweep has `study`, and has no size and no `ratings`. Each of its results has
  `game`, `method`, `opponent`, `played`, `seeds` and `forfeits`. It also has `margin`, `share` and,
  with a stake, `winnings`. Each of those comes with its `_ci`, and with its values `_by_seed`.

**`exploit`** has `agent`, `start_from`, `reward`, `steps`, the size, a `result` and a `curve`. Each
point of the curve has `step`, `cpu_seconds`, `margin` and `margin_ci`.

**`exploitability`** has `agent`, `agent_network`, `agent_nash_reward`, the size, `reward` and
`exploitability`. For comparison, `uniform` is the exploitability of uniformly random play.

**`compare`** has `groups`, `axis`, `at`, `baseline`, `across`, `statistic`, `results`,
`references` and `curves`. `sweep` saves the same object.

- A result has `group`, `runs`, `metric`, how the agents `played`, and the runs' mean `step` and
  `cpu_seconds`. It has `mean`, `iqm` and, with a baseline, `difference`, each with its `_ci`. Its
  `seeds` list each run's `seed`, `run`, `value` and `step`. With `--across`, it also has its
  `method`, and its value of that config key in `across`.
- A reference has `agent`, `metric`, `value` and `value_ci`.
- A curve has `group`, `metric`, and up to 200 points in `x`, `value`, `low` and `high`. Its `seeds`
  hold each run's values.

**`analyze`** has `agent`, `agent_network` and `seed`. It leaves out a measure that does not apply.

- For a position, it has `measure`, `best`, `is_solved` and `opponent_holds`, as in
  `turnover_agents.Analysis`. It also has `cards`, with the best first. Each card has `card`,
  `policy`, the measures and `loss`. The measures and the loss each come with their `_error`.
- For records, it has their number in `records`, and `has_stake`, `players`, `plays` and `worst`.
- `players` is keyed by name, and then by `all`, `leading`, `following`, `early`, `middle` and
  `late`. Each entry has `decisions`, `mistakes`, and each measure's average loss with its `_ci`.
- A play has `source`, `round`, `trick`, `role`, `stage`, `player`, `seat`, `card`, `is_forced` and
  `is_mistake`. Its `best_cards`, `losses` and `errors` are keyed by measure. `best` is the best
  card in `measure`, which is `margin` unless the play was a mistake only for the money or the
  match. `margin`, `pot` and `equity` are the judge's estimates for its best card, before the play.
"""

__all__: list[str] = []


def __getattr__(name: str) -> str:
    # `__version__` is read on first use, so that `--help` does not wait for numpy.
    if name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from turnover_env import __version__

    return __version__
