"""Writes tests/reference/statistics.json: tests, intervals, curves and fits by statsmodels, SciPy and scikit-learn."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize, special, stats
from sklearn import calibration, linear_model, metrics
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

RNG = np.random.default_rng(5)


def compute_delong_p_value(targets: Any, first_scores: Any, second_scores: Any) -> float:
    """Uses the all-pairs definition of DeLong et al. (1988), since none of the reference libraries has this test."""
    pair_concordance = np.array(
        [
            (np.sign(scores[targets == 1, None] - scores[None, targets == 0]) + 1) / 2
            for scores in (first_scores, second_scores)
        ]
    )
    covariance = (
        np.cov(pair_concordance.mean(2)) / pair_concordance.shape[1]
        + np.cov(pair_concordance.mean(1)) / pair_concordance.shape[2]
    )
    contrast = np.array([1, -1])
    return float(
        2 * stats.norm.sf(abs(contrast @ pair_concordance.mean((1, 2))) / np.sqrt(contrast @ covariance @ contrast))
    )


def build_binary_case() -> dict[str, Any]:
    targets = RNG.integers(2, size=200)
    noise = RNG.normal(size=(2, 200))
    # Scores are quantized so that ties are frequent, and offset so that none lies on the edge of a calibration bin.
    first_scores, second_scores = (
        np.floor(50 * special.expit(slope * (targets - 0.5) + offsets)) / 50 + 0.01
        for slope, offsets in zip((2, 1), noise, strict=True)
    )
    false_positive_rates, true_positive_rates, _ = metrics.roc_curve(targets, first_scores, drop_intermediate=False)
    observed_frequencies, mean_probabilities = calibration.calibration_curve(targets, first_scores, n_bins=15)
    interval = stats.bootstrap(
        (targets, first_scores), metrics.roc_auc_score, paired=True, vectorized=False, method="percentile", rng=RNG
    ).confidence_interval
    return {
        "targets": targets,
        "first": first_scores,
        "second": second_scores,
        "delong_p": compute_delong_p_value(targets, first_scores, second_scores),
        "false_positive_rates": false_positive_rates,
        "true_positive_rates": true_positive_rates,
        "observed": observed_frequencies,
        "predicted": mean_probabilities,
        "auroc_interval": list(interval),
        "density": stats.gaussian_kde(first_scores)([0.1, 0.5]),
    }


def build_ordinal_case(present_grade_count: int) -> dict[str, Any]:
    targets = RNG.integers(present_grade_count, size=80)
    predictions = np.clip(targets + RNG.integers(-1, 3, size=80) // 2, 0, 3)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        targets, predictions, labels=range(4), zero_division=np.nan
    )
    kappa = metrics.cohen_kappa_score(targets, predictions, labels=range(4), weights="quadratic")
    return {
        "targets": targets,
        "predicted": predictions,
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "quadratic_kappa": kappa,
    }


def build_routing_case() -> dict[str, Any]:
    grades = RNG.choice(4, size=36, p=[0.4, 0.2, 0.2, 0.2])
    logits = 3 * (grades[:, None] - np.array([0.5, 1, 1.5]) + RNG.normal(size=(36, 3)))

    def fit_temperature(tier: int) -> float:
        is_branch_row = np.isin(grades, [0, tier + 1])

        def compute_loss(temperature: float) -> float:
            return float(
                metrics.log_loss(grades[is_branch_row] > 0, special.expit(logits[is_branch_row, tier] / temperature))
            )

        return float(optimize.minimize_scalar(compute_loss, bounds=(0.5, 20), options={"xatol": 1e-9}).x)

    def compute_macro_f1(thresholds: tuple[float, ...]) -> float:
        predictions = ((logits >= thresholds) * [1, 2, 3]).max(1)
        scores = []
        for grade in range(4):
            is_predicted, is_target = predictions == grade, grades == grade
            scores.append(2 * (is_predicted & is_target).sum() / (is_predicted.sum() + is_target.sum()))
        return float(np.mean(scores))

    meta_classifier = linear_model.LogisticRegression(class_weight="balanced", tol=1e-12, max_iter=10_000).fit(
        logits, grades
    )
    return {
        "grades": grades,
        "probabilities": special.expit(logits),
        "temperatures": [fit_temperature(tier) for tier in range(3)],
        "best_macro_f1": max(map(compute_macro_f1, itertools.product(*([*column, np.inf] for column in logits.T)))),
        "meta_probabilities": meta_classifier.predict_proba(logits),
    }


def main() -> None:
    p_values = [0.01, 0.04, 0.03, 0.04, 0.6]
    discordant_counts = [(0, 0), (0, 6), (3, 12), (12, 12), (5, 20), (40, 70)]
    reference = {
        "mcnemar": [[b, c, mcnemar([[1, b], [c, 1]], exact=b + c < 25).pvalue] for b, c in discordant_counts],
        "p_values": p_values,
        **{method: multipletests(p_values, method=method)[1] for method in ("bonferroni", "holm")},
        "wilson": [
            [k, n, *proportion_confint(k, n, method="wilson")] for k, n in [(0, 7), (3, 10), (50, 50), (328, 400)]
        ],
        "two_classes": build_binary_case(),
        "graded": [build_ordinal_case(4), build_ordinal_case(2)],
        "routing": build_routing_case(),
    }
    lines = [f"{json.dumps(key)}: {json.dumps(value, default=np.ndarray.tolist)}" for key, value in reference.items()]
    text = "{\n" + ",\n".join(lines).replace("NaN", "null") + "\n}\n"
    (Path(__file__).parents[2] / "tests/reference/statistics.json").write_text(text)


if __name__ == "__main__":
    main()
