"""Tunes two settings with Optuna, which stops poor trials early through `train`'s callback.

python examples/optuna_pruning.py --trials 20
"""

from pathlib import Path

import typer

from turnover_train import DivergedError, Progress, load_config, train

try:
    import optuna
except ImportError as error:
    raise ImportError("this example needs the optuna extra: pip install '.[optuna]'") from error

METRIC = "margin/greedy"


def main(
    trials: int = 12, steps: int = 100_000, seed: int = 0, out: Path = Path("runs/optuna")
) -> None:
    def objective(trial: optuna.Trial) -> float:
        config = load_config(
            "smoke",
            steps=steps,
            eval_every=steps // 4,
            eval_opponents=["greedy"],
            learning_rate=trial.suggest_float("learning_rate", 1e-4, 0.1, log=True),
            entropy=trial.suggest_float("entropy", 0.01, 0.3, log=True),
        )
        margins = []

        def report(progress: Progress) -> None:
            if METRIC in progress.metrics:  # only every `eval_every` steps
                margins.append(progress.metrics[METRIC])
                trial.report(margins[-1], progress.step)
                if progress.step < progress.steps and trial.should_prune():
                    raise optuna.TrialPruned  # an exception in the callback ends the run

        train(config, out / f"trial-{trial.number}", callback=report)
        return margins[-1]

    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
    )
    study.optimize(objective, n_trials=trials, catch=[DivergedError])
    pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    # The best of many noisy scores is too high, so measure these settings again on other seeds.
    print(f"Pruned {len(pruned)} of {trials} trials. The best settings: {study.best_params}")


if __name__ == "__main__":
    typer.run(main)
