"""Our statistics against Schuster's printed p-values, and against independent libraries."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve

from lobewise.fitting import roc
from lobewise.fitting.kernels import lasso_path
from lobewise.fitting.logistic import (
    Scaling,
    fit_logistic,
    likelihood_ratio_test,
    stepwise,
    with_intercept,
)
from lobewise.fitting.schuster import spearman_p
from lobewise.fitting.selection import mrmr, uncorrelated, varying
from lobewise.fitting.univariate import association, contingency_test


def sample(seed, size=150, columns=8):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(size, columns)) + 0.6 * rng.normal(size=(size, 1))
    positive = rng.random(size) < expit(values[:, :3] @ [1.2, -0.8, 0.4])
    return stats.zscore(values, ddof=1), positive


def fitted(values, positive):
    return fit_logistic(values, positive, Scaling.unchanged(values, np.arange(values.shape[1])))


@pytest.mark.parametrize(
    ("negative", "positive", "printed"),
    [
        pytest.param((148, 80, 12), (115, 102, 6), "0.02", id="onset, all levels"),
        pytest.param((148, 92), (115, 108), "0.04", id="onset a week or more"),
        pytest.param((228, 12), (217, 6), "0.3", id="onset over two weeks"),
        pytest.param((56, 213), (38, 206), "0.16", id="dyspnoea"),
        pytest.param((77, 82, 36), (54, 77, 60), "0.006", id="saturation, all levels"),
        pytest.param((77, 118), (54, 137), "0.03", id="saturation under 95"),
        pytest.param((159, 36), (131, 60), "0.005", id="saturation under 90"),
        pytest.param((85, 184), (53, 191), "0.02", id="cough"),
        pytest.param((125, 144), (78, 166), "0.001", id="asthenia"),
        pytest.param((211, 58), (165, 79), "0.008", id="myalgia"),
        pytest.param((228, 41), (200, 44), "0.5", id="headache"),
        pytest.param((247, 22), (228, 16), "0.6", id="ear, nose and throat"),
        pytest.param((217, 52), (172, 72), "0.0097", id="non-rounded consolidation"),
        pytest.param((246, 23), (227, 17), "0.6", id="rounded consolidation"),
        pytest.param((212, 57), (212, 32), "0.02", id="consolidation predominant"),
        pytest.param((241, 28), (237, 7), "0.001", id="central"),
        pytest.param((220, 49), (170, 74), "0.002", id="mixed"),
        pytest.param((221, 18, 30), (215, 10, 19), "0.2", id="effusion, all levels"),
        pytest.param((251, 18), (234, 10), "0.3", id="unilateral effusion"),
        pytest.param((239, 30), (225, 19), "0.3", id="bilateral effusion"),
        pytest.param((248, 21), (218, 26), "0.3", id="adenomegaly"),
    ],
)
def test_the_p_values_of_schusters_tables_2_and_3(negative, positive, printed):
    assert round(contingency_test(negative, positive)[0], len(printed) - 2) == float(printed)


def test_the_rows_that_schuster_prints_as_under_one_in_a_thousand():
    present = [(160, 210), (89, 229), (72, 213), (31, 82), (73, 152), (16, 102), (99, 216)]
    present += [(38, 173), (60, 99), (38, 141), (60, 14), (75, 17), (61, 17), (16, 51)]
    for negative, positive in present:
        assert contingency_test((269 - negative, negative), (244 - positive, positive))[0] < 0.001


@pytest.mark.parametrize("table", [((30, 20), (18, 32)), ((9, 9, 12), (4, 20, 6))])
def test_chi_square_agrees_with_scipy(table):
    assert contingency_test(*table)[0] == pytest.approx(stats.chi2_contingency(table).pvalue)


def test_small_counts_get_fishers_test():
    assert contingency_test((3, 1), (1, 3)) == (pytest.approx(34 / 70), "Fisher")


def test_a_number_gets_students_test_only_if_it_looks_normal():
    values, positive = sample(0)
    age = values[:, 0]
    expected = sm.stats.ttest_ind(age[positive], age[~positive])[1]
    assert association(age, positive) == (pytest.approx(expected), "Student")
    assert association(np.exp(2 * age), positive)[1] == "Mann-Whitney"


def test_spearman_agrees_with_scipy():
    first, second = (sample(1)[0][:, :2] > 0).T.astype(float)
    assert spearman_p(first, second) == pytest.approx(stats.spearmanr(first, second).pvalue)


@pytest.mark.parametrize("seed", range(3))
def test_logistic_regression_agrees_with_statsmodels(seed):
    values, positive = sample(seed)
    ours, theirs = fitted(values, positive), sm.Logit(positive, with_intercept(values)).fit(disp=0)
    assert not ours.separated
    assert ours.coefficients == pytest.approx(theirs.params, abs=1e-7)
    assert ours.errors == pytest.approx(theirs.bse, abs=1e-7)
    alone = sm.Logit(positive, with_intercept(values[:, 2:3])).fit(disp=0)
    assert likelihood_ratio_test(values[:, 2], positive) == pytest.approx(alone.llr_pvalue, 1e-4)


@pytest.mark.parametrize("both_directions", [False, True])
def test_stepwise_ends_where_statsmodels_finds_no_lower_aic(both_directions):
    values, positive = sample(4)

    def aic(chosen):
        return sm.Logit(positive, with_intercept(values[:, sorted(chosen)])).fit(disp=0).aic

    chosen = set(stepwise(values, positive, both_directions=both_directions))
    assert {0, 1} <= chosen < set(range(8))
    assert all(aic(chosen ^ {i}) > aic(chosen) for i in (range(8) if both_directions else chosen))


def test_stepwise_drops_a_copy_and_keeps_what_it_must():
    values, positive = sample(4)
    chosen = stepwise(np.column_stack([values, values[:, 0]]), positive, keep=[7])
    assert (0 in chosen, 7 in chosen, 8 in chosen) == (True, True, False)


def test_a_sign_seen_in_one_class_only_gets_firths_finite_coefficient():
    sign = np.repeat([0.0, 1, 0], [12, 8, 20])
    positive = np.arange(40) < 20
    model = fitted(sign[:, None], positive)
    assert model.separated
    # For a 2 x 2 table, Firth's estimate is the odds ratio with a half added to each cell.
    assert model.coefficients[1] == pytest.approx(np.log((8.5 / 0.5) / (12.5 / 20.5)), abs=1e-4)
    assert likelihood_ratio_test(sign, positive) < 0.001


def test_complete_separation_gives_the_optimum_of_firths_likelihood():
    values = sample(5, size=30, columns=3)[0]
    positive, design = values[:, 0] > 0, with_intercept(values)

    def loss(beta):
        logit = sm.Logit(positive, design)
        return -logit.loglike(beta) - np.linalg.slogdet(-logit.hessian(beta))[1] / 2

    best = optimize.minimize(loss, np.zeros(4))
    assert loss(fitted(values, positive).coefficients) == pytest.approx(best.fun, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_lasso_path_agrees_with_scikit_learn(seed):
    values, positive = sample(seed, columns=20)
    lambdas = np.geomspace(0.2, 0.002, 40)
    path = lasso_path(with_intercept(values), positive.astype(float), lambdas)
    for index in (8, 20, 39):
        strength = 1 / (lambdas[index] * len(values))
        theirs = LogisticRegression(C=strength, l1_ratio=1, solver="saga", tol=1e-8, max_iter=9999)
        theirs.fit(values, positive)
        assert path[index, 1:] == pytest.approx(theirs.coef_[0], abs=2e-3)


def test_constant_and_nearly_constant_features_are_dropped():
    values = np.zeros((100, 4))
    values[:4, 1], values[:6, 2], values[:, 3] = 1, 1, np.arange(100)
    assert varying(values).tolist() == [2, 3]


def test_the_correlation_filter_leaves_no_pair_above_the_limit_and_drops_nothing_needlessly():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(80, 10)).repeat(6, axis=1) + 0.6 * rng.normal(size=(80, 60))
    kept = uncorrelated(stats.zscore(values, ddof=1))
    clashes = np.abs(np.corrcoef(values.T)) > 0.7
    assert clashes[np.ix_(kept, kept)].sum() == len(kept)
    assert clashes[:, kept].any(axis=1).all()


def test_mrmr_prefers_a_weaker_new_feature_to_a_copy_of_the_best():
    rng = np.random.default_rng(0)
    positive = np.arange(400) % 2 == 0
    best, weaker = rng.normal(size=(2, 400)) + np.outer([1.5, 0.7], positive)
    values = np.column_stack([best + 0.3 * rng.normal(size=400), weaker, best])
    assert mrmr(stats.zscore(values, ddof=1), positive).tolist() == [2, 1, 0]


def textbook_delong(positive, scores):
    """The covariance of several AUCs from every pair of patients (DeLong 1988)."""
    wins = np.heaviside(scores[:, positive, None] - scores[:, None, ~positive], 0.5)
    cases, others = wins.mean(axis=2), wins.mean(axis=1)
    return np.cov(cases) / positive.sum() + np.cov(others) / (~positive).sum()


@pytest.mark.parametrize("seed", range(3))
def test_auc_and_delong_agree_with_scikit_learn_and_the_textbook(seed):
    values, positive = sample(seed)
    scores = values[:, [0, 2]].T.round(1)  # With ties.
    first, second = (roc.estimate_auc(positive, row) for row in scores)
    assert first.auc == pytest.approx(roc_auc_score(positive, scores[0]))
    assert roc.auc(positive, scores[0]) == pytest.approx(first.auc)
    covariance = textbook_delong(positive, scores)
    assert first.interval == pytest.approx(
        stats.norm.interval(0.95, first.auc, covariance[0, 0] ** 0.5)
    )
    z = (first.auc - second.auc) / np.sqrt([1, -1] @ covariance @ [1, -1])
    assert first.p_value_against(second) == pytest.approx(2 * stats.norm.sf(abs(z)))


def test_neither_repeats_nor_copies_of_a_patients_image_narrow_the_interval():
    values, positive = sample(0)
    once = roc.estimate_auc(positive, values[:, 0]).interval
    assert roc.estimate_auc(positive, np.tile(values[:, 0], (5, 1))).interval == pytest.approx(once)
    patient = np.arange(len(values)).repeat(4)
    images = roc.estimate_auc(positive[patient], values[patient, 0])
    assert images.by_patient(patient).interval == pytest.approx(once)


def test_a_score_that_knows_only_the_stratum_has_a_stratified_auc_of_a_half():
    strata = np.repeat([0, 1], 10)
    positive = np.isin(np.arange(20), [0, 1, *range(12, 20)])
    assert roc.auc(positive, strata * 1.0) == pytest.approx(0.8)
    assert roc.estimate_auc(positive, strata * 1.0, strata).auc == 0.5


def test_youdens_cutoff_reaches_the_best_point_of_scikit_learns_curve():
    values, positive = sample(2)
    called = values[:, 0] >= roc.youden_cutoff(positive, values[:, 0])
    false_rate, true_rate, _ = roc_curve(positive, values[:, 0])
    index = called[positive].mean() - called[~positive].mean()
    assert index == pytest.approx((true_rate - false_rate).max())


def test_the_measures_of_huangs_combined_model_follow_from_its_counts():
    positive, called = np.repeat([True, False], [89, 65]), np.repeat([1, 0, 1, 0], [80, 9, 6, 59])
    measures = roc.classification(positive, called.astype(bool))
    values = [measure.value for measure in measures.values()]
    assert values == pytest.approx([0.899, 0.907, 0.930, 0.868, 0.903], abs=1e-3)
    wilson = stats.binomtest(80, 89).proportion_ci(method="wilson")
    assert measures["sensitivity"].interval == pytest.approx(tuple(wilson))
    benefit = roc.net_benefit(positive, called * 1.0, np.array([0.2]))
    assert benefit == pytest.approx((80 - 6 / 4) / 154)


@pytest.mark.parametrize("cases", [3, 30])
def test_a_perfect_auc_is_not_certain(cases):
    positive = np.arange(100) < cases
    exact = stats.binomtest(cases, cases).proportion_ci().low
    assert roc.estimate_auc(positive, 1.0 * positive).interval == pytest.approx((exact, 1))
    assert roc.estimate_auc(positive, -1.0 * positive).interval == pytest.approx((0, 1 - exact))


@pytest.mark.parametrize("total", [1, 7, 60, 1000])
def test_wilson_intervals_agree_with_statsmodels(total):
    for count in np.linspace(0, total, 13):
        expected = sm.stats.proportion_confint(count, total, method="wilson")
        assert roc._proportion(count, total).interval == pytest.approx(expected, abs=1e-12)
