"""Replays successive halving on the histories of finished full grids, and prints a Markdown table.

A trial that halving trains is identical to the same trial of a full grid, so the replay selects the trial that
`cxrsev nas` would. Pass one sweep directory per seed. The functions mirror src/experiments/sweep/trials.cpp.
"""

import argparse
import json
import math
from dataclasses import dataclass
from pathlib import Path

from context import read_rows

LOWER_IS_BETTER_METRICS = ("loss", "mae", "rmse")


@dataclass(frozen=True)
class Trial:
    number: int
    scores: list[float]  # the selection metric of each epoch, negated if lower is better
    val_losses: list[float]
    gflops: float
    has_diverged: bool  # after the epochs in `scores`

    def get_final_key(self) -> tuple[float, ...]:
        """Returns a key by which the best trial sorts first."""
        return -max(self.scores), -self.scores[-1], self.gflops, self.number

    def get_pruning_key(self, epoch_count: int) -> tuple[float, ...]:
        scores = self.scores[:epoch_count]
        return -max(scores), -scores[-1], self.val_losses[len(scores) - 1], self.number


@dataclass(frozen=True)
class Grid:
    directory: Path
    metric: str
    epoch_count: int
    trials: list[Trial]

    def rank_trials(self) -> list[Trial]:
        return sorted((trial for trial in self.trials if not trial.has_diverged), key=Trial.get_final_key)

    def format_score(self, score: float) -> str:
        return f"{-score if self.metric in LOWER_IS_BETTER_METRICS else score:.4f}"


def read_grid(directory: Path) -> Grid:
    trials = []
    settings = set()
    for row in read_rows(directory / "trials.csv"):
        run = directory / f"trial-{int(row['trial']):02}"
        has_diverged = (run / "diverged.txt").exists()
        if row["status"] != "finished" and not has_diverged:
            raise SystemExit(f"{run} has the status '{row['status']}', expected 'finished' as in a complete full grid")
        train_config = json.loads((run / "config.json").read_text())["train"]
        metric = train_config["select_by"]
        settings.add((metric, train_config["epochs"]))
        history = read_rows(run / "history.csv") if (run / "history.csv").exists() else []
        sign = -1 if metric in LOWER_IS_BETTER_METRICS else 1
        values = [float(epoch[f"val_{metric}"] or "nan") for epoch in history]
        scores = [-math.inf if math.isnan(value) else sign * value for value in values]
        val_losses = [float(epoch["val_loss"]) for epoch in history]
        trials.append(Trial(int(row["trial"]), scores, val_losses, float(row["gflops"] or 0), has_diverged))
    if len(settings) != 1:
        raise SystemExit(f"the trials of {directory} differ in train.epochs, which halving does not allow")
    return Grid(directory, *settings.pop(), trials)


def plan_pause_epochs(trial_count: int, epoch_count: int, factor: int, round_count: int) -> list[int]:
    pause_epochs: list[int] = []
    for remaining_rounds in range(round_count - 1, 0, -1):
        pause_epoch = math.ceil(epoch_count / factor**remaining_rounds)
        if trial_count > 1 and pause_epoch != epoch_count and pause_epoch not in pause_epochs:
            pause_epochs.append(pause_epoch)
            trial_count = math.ceil(trial_count / factor)
    return pause_epochs


def replay_halving(grid: Grid, factor: int, pause_epochs: list[int]) -> tuple[Trial, int]:
    """Returns the selected trial and the total number of epochs trained."""
    active_trials, promoted_count = grid.trials, len(grid.trials)
    trained_epochs = {trial.number: 0 for trial in grid.trials}
    for pause_epoch in pause_epochs:
        trained_epochs |= {trial.number: len(trial.scores[:pause_epoch]) for trial in active_trials}
        promoted_count = math.ceil(promoted_count / factor)
        keyed_trials = [
            (trial.get_pruning_key(pause_epoch), trial)
            for trial in active_trials
            if not trial.has_diverged or len(trial.scores) >= pause_epoch
        ]
        active_trials = [trial for _, trial in sorted(keyed_trials)[:promoted_count]]
    trained_epochs |= {trial.number: len(trial.scores) for trial in active_trials}
    finished_trials = [trial for trial in active_trials if not trial.has_diverged]
    if not finished_trials:
        raise SystemExit(f"every promoted trial of {grid.directory} diverges; the replay does not model that case")
    return min(finished_trials, key=Trial.get_final_key), sum(trained_epochs.values())


def format_schedule_row(grids: list[Grid], factor: int, round_count: int) -> str:
    first_grid = grids[0]
    pause_epochs = plan_pause_epochs(len(first_grid.trials), first_grid.epoch_count, factor, round_count)
    trials, epoch_counts = zip(*(replay_halving(grid, factor, pause_epochs) for grid in grids), strict=True)
    scores = [max(trial.scores) for trial in trials]
    best_scores = [max(grid.rank_trials()[0].scores) for grid in grids]
    cells = [
        f"Factor {factor}, {round_count} rounds" if round_count > 1 else "Full grid",
        ", ".join(map(str, pause_epochs)),
        f"{sum(epoch_counts) / len(grids):.0f}",
        ", ".join(str(trial.number) for trial in trials),
        ", ".join(str(grid.rank_trials().index(trial) + 1) for grid, trial in zip(grids, trials, strict=True)),
        ", ".join(map(first_grid.format_score, scores)),
        f"{max(best - score for best, score in zip(best_scores, scores, strict=True)):.4f}",
        f"{sum(score >= min(best_scores) for score in scores)} of {len(grids)}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("directories", type=Path, nargs="+", help="the output directories of the full grids")
    parser.add_argument("--factors", type=int, nargs="+", default=[2, 3, 4], help="values of sweep.halving_factor")
    parser.add_argument("--rounds", type=int, nargs="+", default=[2, 3, 4], help="values of sweep.halving_rounds")
    options = parser.parse_args()
    if min(options.factors + options.rounds) < 2:
        parser.error("every value of --factors and --rounds must be at least 2")
    grids = [read_grid(directory) for directory in options.directories]
    if len({(grid.metric, grid.epoch_count, len(grid.trials)) for grid in grids}) > 1:
        parser.error("the grids differ in train.select_by, train.epochs or their trial count")

    best_scores = [max(grid.rank_trials()[0].scores) for grid in grids]
    print(
        f"Over {len(grids)} full grids, the best val_{grids[0].metric} is from "
        f"{grids[0].format_score(min(best_scores))} to {grids[0].format_score(max(best_scores))}.\n\n"
        "| Schedule | Pruning epochs | Epochs trained | Selected trial | Its rank in the grid | Its metric "
        "| Largest gap to the grid's best | Within the grids' range |\n" + "|---" * 8 + "|"
    )
    print(format_schedule_row(grids, factor=2, round_count=1))
    for factor in options.factors:
        for round_count in options.rounds:
            print(format_schedule_row(grids, factor, round_count))


if __name__ == "__main__":
    main()
