import subprocess
import sys
from base64 import b64decode

import numpy as np
import pytest
from sklearn import metrics

from lobewise.fitting.curves import curves
from lobewise.fitting.record import MAX_ROC_POINTS, Record, evaluate, evaluate_by


def calibrated(size, seed=0):
    rng = np.random.default_rng(seed)
    probability = rng.random(size)
    return rng.random(size) < probability, probability


@pytest.mark.parametrize("decimals", [1, 6])
def test_a_record_equals_scikit_learns_figures_with_and_without_ties(decimals):
    positive, probability = calibrated(200)
    probability = probability.round(decimals)
    record = evaluate(positive, probability)
    false, true, _ = metrics.roc_curve(positive, probability, drop_intermediate=False)
    assert (record.patients, record.positives) == (200, positive.sum())
    assert record.auc == pytest.approx(metrics.roc_auc_score(positive, probability))
    assert record.auc_interval[0] < record.auc < record.auc_interval[1]
    assert record.brier_score == pytest.approx(metrics.brier_score_loss(positive, probability))
    assert record.roc.false_positive_rate == pytest.approx(false)
    assert record.roc.sensitivity == pytest.approx(true)
    assert Record.model_validate_json(record.model_dump_json()) == record


def test_true_probabilities_lie_on_the_diagonal_and_gain_their_known_net_benefit():
    record = evaluate(*calibrated(100_000))
    assert record.calibration.observed == pytest.approx(record.calibration.predicted, abs=0.015)
    assert sum(record.calibration.patients) == 100_000
    threshold = np.array(record.decision.threshold)
    assert record.decision.net_benefit == pytest.approx((1 - threshold) / 2, abs=0.02)
    assert len(record.roc.sensitivity) == MAX_ROC_POINTS
    assert (record.roc.sensitivity[0], record.roc.sensitivity[-1]) == (0, 1)


@pytest.mark.parametrize("positive", [[], [True] * 5, [True, False, False, False]])
def test_without_two_patients_of_each_class_there_are_counts_alone(positive):
    record = evaluate(positive, [0.5] * len(positive))
    assert (record.patients, record.auc, record.roc) == (len(positive), None, None)
    assert curves({"Few": record}).startswith("data:image/svg+xml;base64,")


@pytest.mark.parametrize("probability", [[0.5], [0.5, np.nan], [0.5, 50]])
def test_a_missing_probability_is_an_error_and_never_a_figure(probability):
    with pytest.raises(ValueError, match="one probability"):
        evaluate([True, False], probability)


def test_each_hospital_has_its_own_record_and_line():
    positive, probability = calibrated(400)
    probability[200:] = 1 - probability[200:]
    records = evaluate_by(["North"] * 200 + ["_South"] * 200, positive, probability)
    assert records["North"].auc > 0.75 > 0.25 > records["_South"].auc
    svg = b64decode(curves(records).partition(",")[2]).decode()
    assert "North" in svg
    assert "_South" in svg


def test_a_server_can_judge_and_draw_without_the_heavy_libraries():
    code = "import sys, lobewise.fitting.curves; print({'torch', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
