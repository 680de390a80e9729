"""Whole fits on simulated cohorts."""

import json
import re
from base64 import b64decode
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.special import expit

from lobewise.diagnosis.loading import load_diagnosis_models
from lobewise.diagnosis.scoring import score
from lobewise.errors import DeclinedError
from lobewise.fitting import huang, run, schuster
from lobewise.fitting.cohort import assign_folds
from lobewise.fitting.diagrams import nomogram_scales
from lobewise.fitting.options import ControlBy, FitOptions, Method, silently
from lobewise.fitting.patients import build_cohort
from lobewise.fitting.resampling import Resampler
from lobewise.fitting.table import read_table
from lobewise.report.scores import SCORE_TITLES
from lobewise.report.signs import confirm
from tests.support.cohorts import simulate, write_csv

QUICK = FitOptions("diagnosis", bootstraps=5, repeats=1, methods=(Method.HUANG,))
MARKUP = "<script>$\\alert(1)$</script>"


def cohort_of(columns, folder, options=QUICK):
    return build_cohort(read_table(write_csv(columns, folder / "cohort.csv"), options, []), [])


def results_of(columns, folder, **changes):
    options = replace(QUICK, **changes)
    return run.fit_cohort(cohort_of(columns, folder, options), options, [], silently)


def fit(columns, folder, **changes):
    path = write_csv(columns, folder / "cohort.csv")
    return run.fit(path, folder / "out", replace(QUICK, **changes))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """One fit with every method, on two images a patient: its folder, result and inner results."""
    folder, rng = tmp_path_factory.mktemp("whole"), np.random.default_rng(1)
    columns = {name: np.repeat(values, 2) for name, values in simulate(effect=1.5).items()}
    columns["contourlet_energy"] = columns["contourlet_energy"] + rng.normal(0, 0.5, 308)
    columns["diagnosis"] = np.where(columns["diagnosis"] == "COVID-19", "COVID-19", MARKUP)
    columns["patient"] = np.char.add("=", columns["patient"])
    seen, render = [], run.render_page
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "render_page", lambda *given: seen.append(given[0]) or render(*given))
        result = fit(columns, folder, methods=tuple(Method))
    return folder / "out", result, seen[0]


def test_every_score_is_fitted_and_validated(whole):
    validation = json.loads((whole[0] / "validation.json").read_text())
    assert list(validation) == list(SCORE_TITLES)
    assert all(entry["auc_interval"][0] > 0.6 for entry in validation.values())
    combined = validation["combined"]
    assert combined["auc"] > max(
        validation[name]["auc"] for name in ("signs_only", "radiomics_only")
    )
    assert combined["bootstrap"]["corrected_auc"] < combined["apparent_auc"]
    assert set(huang.FIXED_FEATURES[:3]) < set(combined["inputs"])
    assert {"naive_bayes", "nearest_neighbours", "decision_tree"} < combined["comparisons"].keys()
    assert "fever" in set(validation["pcr_clinical"]["inputs"])
    assert "fever" not in validation["pcr_radiological"]["inputs"]
    assert 0.7 < validation["pcr_clinical"]["reader"]["auc"] < 0.9
    assert validation["pcr_clinical"]["split_80_20"]["auc"] > 0.7
    assert validation["texture_forest"]["by_image"]["auc"] > 0.7


@pytest.mark.parametrize(
    ("folder", "count"), [(".", 6), ("huang_fixed", 3), ("schuster_refitted", 2)]
)
def test_the_model_files_give_the_probabilities_of_the_fitted_models(whole, folder, count):
    out, _, results = whole
    models, cohort = load_diagnosis_models(out / folder), results.cohort
    names = [name for name in SCORE_TITLES if (out / folder / f"{name}.json").exists()]
    prefix = "huang_fixed/" * (folder == "huang_fixed")
    expected = {name: results.models[prefix + name].fitted.predict(cohort.values) for name in names}
    for row in range(0, len(cohort), 5):
        answers = {name: given[row] for name, given in cohort.answers.items()}
        features = {cohort.columns[i].input: cohort.values[row, i] for i in cohort.features}
        scores = score(confirm({}, answers), answers, features, models)
        for name in names:
            result = getattr(scores, name)
            assert result.probability == pytest.approx(expected[name][row], abs=1e-4)
            positive = result.probability >= result.cutoff
            assert result.verdict == ("COVID-19" if positive else MARKUP)
    assert len(names) == count


def test_installing_a_fit_leaves_the_published_models_in_use(whole):
    out, result, _ = whole
    site, shipped = load_diagnosis_models(out), load_diagnosis_models()
    for name in ("pcr_radiological", "pcr_clinical"):
        assert site.files[name] == shipped.files[name]
        assert (out / result.validation[name]["file"]).is_file()
    assert any("published models stay in use" in note for note in result.notes)


def test_a_model_of_two_pneumonias_says_nothing_about_clear_lungs(whole):
    scores = score(confirm({}, {"ground_glass": False}), {}, {}, load_diagnosis_models(whole[0]))
    fitted = [result for _, result in scores.items() if not result.reference]
    assert ["No lesion" in result.reason for result in fitted] == [True] * 6


def test_the_forest_has_500_trees_in_a_small_file_and_finds_the_planted_features(whole):
    out, result, results = whole
    assert len(result.models["texture_forest"].trees) == 500
    assert (out / "texture_forest.json").stat().st_size < 250_000
    leading = [index for index in results.importance if index in results.cohort.texture][:2]
    assert set(leading) < set(results.cohort.texture[:3])
    assert set(results.cohort.clinical) < results.importance.keys()


def test_a_tree_has_no_leaf_under_three_patients(whole):
    tree = whole[2].models["tree_clinical"].fitted.estimator.tree_
    assert tree.node_count > 1
    assert tree.n_node_samples.min() >= 3


def test_the_report_holds_every_figure_and_users_text_stays_text(whole):
    page = (whole[0] / "report.html").read_text()
    pictures = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)" alt="([^"]+)"', page)
    for wanted in ("ROC", "calibration", "decision", "Risk", "LASSO", "Nomogram", "tree", "Select"):
        assert any(wanted in alt for _, alt in pictures), wanted
    texts = ["".join(ElementTree.fromstring(b64decode(svg)).itertext()) for svg, _ in pictures]
    assert any(MARKUP in text for text in texts)
    assert "<script" not in page
    assert (whole[0] / "predictions.csv").read_text().splitlines()[1].startswith("'=P0000,")


def test_reading_the_nomogram_gives_the_models_probability(whole):
    model = whole[2].models["radiomics_only"]
    cohort, fitted = model.cohort, model.fitted
    _, *inputs, totals, risks = nomogram_scales(cohort, fitted)

    def line(scale, convert=float):
        ticks = np.array([(convert(text), place) for place, text in scale[1] if text])
        return np.poly1d(np.polyfit(*ticks.T, 1))

    values = cohort.values[0, fitted.columns]
    points = sum(100 * line(scale)(value) for scale, value in zip(inputs, values, strict=True))
    log_odds = line(risks, lambda text: np.log(float(text) / (1 - float(text))))
    (reading,) = (log_odds - line(totals)(points)).roots
    assert expit(reading) == pytest.approx(fitted.predict(cohort.values)[0], abs=0.005)


def test_noise_gives_a_headline_near_a_half_although_it_can_be_fitted(tmp_path):
    columns = simulate(features=1316, effect=0, texture=False, seed=3)
    models = results_of(columns, tmp_path, repeats=2).models
    for name in ("radiomics_only", "combined"):
        assert models[name].apparent_auc > 0.85
        assert models[name].performance.auc.auc == pytest.approx(0.5, abs=0.1)
        assert models[name].bootstrap.optimism > 0.3


@pytest.mark.parametrize("procedure", [huang.fit_all, schuster.fit_all])
def test_a_fold_learns_nothing_from_its_held_out_patients(tmp_path, procedure):
    cohort, rows = cohort_of(simulate(), tmp_path), np.arange(100)
    values, positive = cohort.values.copy(), cohort.positive.copy()
    values[100:], positive[100:] = 1 - values[100:], ~positive[100:]
    tampered = replace(cohort, values=values, positive=positive)
    first, second = (procedure(c, rows, np.random.default_rng(0)) for c in (cohort, tampered))
    for name, model in first.items():
        assert model.cutoff == second[name].cutoff
        np.testing.assert_array_equal(model.predict(values), second[name].predict(values))


def test_folds_are_stratified_and_keep_a_patients_copies_together(tmp_path):
    cohort, rng = cohort_of(simulate(), tmp_path), np.random.default_rng(0)
    folds = Resampler(0).folds(cohort, 0)
    assert set(np.bincount(folds[cohort.positive])) == {17, 18}
    assert set(np.bincount(folds[~cohort.positive])) == {13}
    rows = rng.choice(154, 154)
    assert len(set(zip(rows, assign_folds(cohort, rows, rng), strict=True))) == len(set(rows))


def test_results_do_not_depend_on_the_number_of_threads(tmp_path, monkeypatch):
    outcomes = []
    for threads in (1, 3):
        monkeypatch.setattr("lobewise.fitting.resampling.cpu_count", lambda n=threads: n)
        model = results_of(simulate(), tmp_path).models["combined"]
        outcomes.append((model.performance.auc.auc, model.bootstrap))
    assert outcomes[0] == outcomes[1]


def test_of_correlated_forms_of_one_finding_only_the_strongest_enters(tmp_path):
    columns = simulate(features=0, texture=False, positives=200, negatives=200)
    rounded = (columns["ground_glass"] == "yes") & (np.arange(400) % 3 > 0)
    columns |= {"rounded_ground_glass": rounded, "bilateral": rounded}
    cohort = cohort_of(columns, tmp_path)
    entered = schuster.screen(cohort, np.arange(400))["radiological"].columns
    names = {cohort.columns[index].input for index in entered}
    assert {"ground_glass", "bilateral"} < names
    assert not {"rounded_ground_glass", "pleural_effusion"} & names


@pytest.mark.parametrize("by", ControlBy)
def test_control_takes_away_an_auc_that_only_a_confounder_gave(tmp_path, by):
    columns, rng = simulate(200, 200, features=4, effect=0, texture=False), np.random.default_rng(0)
    size = rng.normal(size=400) + 1.6 * (columns["diagnosis"] == "COVID-19")
    columns |= {"body_size": size, "original_glcm_Idm": size + rng.normal(0, 0.3, 400)}
    model = results_of(columns, tmp_path, controls=("body_size",), control_by=by).models["combined"]
    assert model.confounding.uncontrolled.auc > 0.8
    assert model.confounding.controls_uncontrolled.auc > 0.8
    assert model.performance.auc.auc == pytest.approx(0.5, abs=0.12)
    assert model.confounding.controls.auc == pytest.approx(0.5, abs=0.12)
    assert "body_size" not in {column.input for column in model.cohort.columns}


def test_a_reference_model_keeps_the_radscore_and_its_best_sign(tmp_path):
    columns = simulate(30, 30, features=3, effect=0, texture=False)
    columns["body_size"] = np.random.default_rng(0).normal(size=60)
    result = fit(columns, tmp_path, reference=True, controls=("body_size",))
    combined = result.models["combined"]
    assert (combined.reference, combined.accepts_suggested) == (True, True)
    assert combined.radscore
    assert combined.options
    assert "with no lung" in combined.validation.notes[0]
    assert "not clearly better than chance" in combined.validation.notes[1]


def test_separation_tiny_classes_and_gaps_are_handled_and_said(tmp_path):
    columns = simulate(6, 6, features=3, texture=False)
    columns["halo"] = np.where(columns["diagnosis"] == "COVID-19", "yes", "no")
    columns["fever"][:2] = ""
    columns["lbp-3D-k_ngtdm_Contrast"][0] = np.nan
    result = fit(columns, tmp_path, methods=(Method.HUANG, Method.SCHUSTER))
    notes = " ".join(result.notes)
    for said in ("Separation", "fewer than 20", "median: 1", "frequency stands in: 'fever'"):
        assert said in notes
    assert abs(result.models["signs_only"].logistic.terms[0].coefficient) < 10


def test_a_class_too_small_for_five_folds_is_refused(tmp_path):
    with pytest.raises(DeclinedError, match="Too few patients: 40 COVID-19 and 4 influenza"):
        fit(simulate(40, 4), tmp_path)


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "out/report.html").mkdir(parents=True)
    with pytest.raises(DeclinedError, match="cannot be written to"):
        fit(simulate(10, 10, features=0, texture=False), tmp_path)


def test_a_second_fit_leaves_no_model_of_the_first_and_names_foreign_features(tmp_path):
    columns = simulate(30, 30, features=0, texture=False)
    fit(columns, tmp_path)
    assert (tmp_path / "out/signs_only.json").exists()
    ill = columns["diagnosis"] == "COVID-19"
    result = fit({"diagnosis": ill, "f1": ill + np.random.default_rng(0).normal(size=60)}, tmp_path)
    assert not (tmp_path / "out/signs_only.json").exists()
    assert "such as 'f1'" in result.notes[-1]
    with pytest.raises(DeclinedError, match="does not match this product"):
        load_diagnosis_models(tmp_path / "out")
