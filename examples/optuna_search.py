"""Search for a learning rate with Optuna: `pip install optuna`, and run this file."""

from pathlib import Path
from typing import Any

import optuna

import icl_noise


def search(settings: dict[str, Any], trials: int, store: Path) -> optuna.Study:
    """Run trials until the study in `store` has this many, so that a repeat resumes the search."""

    def objective(trial: optuna.Trial) -> float:
        rate = trial.suggest_float("recipe.lr", 1e-4, 1e-1, log=True)
        results = icl_noise.run(settings | {"recipe.lr": rate, "baseline": []}, store=store)
        # The summary has the error at the last k, in a row for each sigma_test.
        return float(icl_noise.summarise(results).error.mean())

    store.mkdir(exist_ok=True)
    storage = f"sqlite:///{store}/search.db"
    study = optuna.create_study(storage=storage, study_name="recipe.lr", load_if_exists=True)
    finished = sum(trial.state.is_finished() for trial in study.trials)
    # A trial whose training diverges fails, and the search goes on.
    study.optimize(objective, n_trials=trials - finished, catch=(icl_noise.UserError,))
    return study


if __name__ == "__main__":
    print(search({"task.dim": 5}, trials=20, store=Path("outputs")).best_params)
