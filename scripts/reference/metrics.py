"""Writes tests/reference/metrics.json: scikit-learn's metrics for seeded cases with ties and missing classes."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import metrics


def build_case(seed: int, sample_count: int, class_count: int, present_class_count: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    targets = rng.integers(present_class_count, size=sample_count)
    # Probabilities are multiples of 1/20, so that ties are frequent.
    class_weights = 1 + np.eye(class_count)[targets] * rng.uniform(0, 1, size=(sample_count, 1))
    probabilities = np.array([rng.multinomial(20, row / row.sum()) for row in class_weights]) / 20
    predictions = probabilities.argmax(1)
    weights = rng.integers(0, 4, size=sample_count)

    options = {"sample_weight": weights}
    macro_options = {"average": "macro", "zero_division": 0, **options}
    one_hot = np.eye(class_count)[targets]
    expected = {
        "accuracy": metrics.accuracy_score(targets, predictions, **options),
        "balanced_accuracy": metrics.balanced_accuracy_score(targets, predictions, **options),
        "macro_precision": metrics.precision_score(targets, predictions, **macro_options),
        "macro_recall": metrics.recall_score(targets, predictions, **macro_options),
        "macro_f1": metrics.f1_score(targets, predictions, **macro_options),
        "kappa": metrics.cohen_kappa_score(targets, predictions, **options),
        "brier": metrics.brier_score_loss(targets, probabilities, labels=range(class_count), **options),
    }
    evaluated_columns = slice(1, 2) if class_count == 2 else slice(None)
    expected["auroc"] = metrics.roc_auc_score(
        one_hot[:, evaluated_columns], probabilities[:, evaluated_columns], **options
    )
    if present_class_count == class_count:
        expected["auprc"] = metrics.average_precision_score(
            one_hot[:, evaluated_columns], probabilities[:, evaluated_columns], **options
        )
    if class_count == 2:
        for name, metric_function, label in [
            ("sensitivity", metrics.recall_score, 1),
            ("specificity", metrics.recall_score, 0),
            ("ppv", metrics.precision_score, 1),
            ("npv", metrics.precision_score, 0),
        ]:
            expected[name] = metric_function(targets, predictions, pos_label=label, zero_division=np.nan, **options)
    return {
        "classes": class_count,
        "targets": targets.tolist(),
        "probabilities": probabilities.flatten().tolist(),
        "weights": weights.tolist(),
        "expected": {name: None if math.isnan(value) else float(value) for name, value in expected.items()},
    }


def main() -> None:
    warnings.simplefilter("ignore")  # scikit-learn warns about the missing classes
    cases = [build_case(1, 60, 2, 2), build_case(2, 60, 4, 4), build_case(3, 40, 3, 2), build_case(4, 30, 2, 1)]
    text = "[\n" + ",\n".join(json.dumps(case) for case in cases) + "\n]\n"
    (Path(__file__).parents[2] / "tests/reference/metrics.json").write_text(text)


if __name__ == "__main__":
    main()
