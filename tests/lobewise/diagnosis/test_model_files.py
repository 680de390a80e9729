import json
import re
from copy import deepcopy
from math import exp, nan

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lobewise.diagnosis.loading import DiagnosisModels, load_diagnosis_models, read_model
from lobewise.diagnosis.model_file import ModelFile, product_name
from lobewise.diagnosis.scoring import score
from lobewise.errors import DeclinedError
from lobewise.profiles.names import FEATURES
from lobewise.report.signs import SIGNS, Kind, Sign, SignSource, confirm
from tests.support.environment import ROOT

# The manual's example of a typed file. Its numbers are made up.
TYPED = json.loads(re.search(r"```json\n(.*?)```", (ROOT / "docs/fitting.md").read_text(), re.S)[1])
CASE = {"lbp-3D-k_ngtdm_Contrast": 0.03, "wavelet-HLL_firstorder_Mean": -1.0}
READ = {"halo": True, "distribution": "peripheral"}
TREE = {
    key: TYPED[key] for key in ("format", "classes", "cohort", "preprocessing", "validation")
} | {
    "cutoff": 0.5,
    "inputs": {"halo": {"frequencies": {"true": 1, "false": 3}}, "age": {"median": 50}},
    "columns": [{"input": "halo"}, {"input": "age"}],
    "trees": [[0, 0.5, 0.1, [1, 60, 0.7, 0.9]]],
}


def applied(document, answers, features=CASE, signs=None):
    models = DiagnosisModels({"combined": ModelFile.model_validate(document)}, {})
    return score(confirm(signs or {}, answers), answers, features, models).combined


def saved(document, folder, name="combined.json"):
    (folder / name).write_text(document if isinstance(document, str) else json.dumps(document))
    return folder


def changed(path, value, document=TYPED):
    document = place = deepcopy(document)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return document


def test_a_typed_file_takes_the_shipped_models_place_and_names_a_diagnosis(tmp_path):
    models = load_diagnosis_models(saved(TYPED, tmp_path))
    result = score(confirm({}, READ), {}, CASE, models).combined
    radscore = 0.4 + 0.9 * (0.03 - 0.02) / 0.01 - 0.6 * (-1 - 0.5) / 1.5
    assert result.radscore == pytest.approx(radscore)
    assert result.probability == pytest.approx(1 / (1 + exp(1.5 - 1.2 - 0.8 - radscore)))
    assert (result.verdict, result.signs_used) == ("COVID-19", ("halo", "distribution"))
    assert models.files["pcr_clinical"] == load_diagnosis_models().files["pcr_clinical"]


def test_no_two_features_share_a_spelling():
    assert [product_name(name.upper().replace("-", ".")) for name in FEATURES] == list(FEATURES)


def test_a_reference_model_never_names_a_diagnosis():
    result = applied(TYPED | {"reference": True}, READ)
    assert result.probability > 0.9
    assert (result.verdict, result.cutoff) == (None, None)


def test_a_case_far_outside_the_fitted_range_gets_no_verdict():
    name = "wavelet-HLL_firstorder_Mean"
    ranged = changed(("inputs", "wavelet.HLL_firstorder_Mean", "range"), [-2, 2])
    assert applied(ranged, READ, CASE | {name: -3.9}).verdict == "COVID-19"
    for document, value in ((ranged, -4.1), (TYPED, -9)):
        result = applied(document, READ, CASE | {name: value})
        assert (result.verdict, result.outside_range) == (None, (name,))


def test_there_is_no_verdict_while_an_unknown_sign_could_change_it():
    middling = CASE | {"lbp-3D-k_ngtdm_Contrast": 0.02}
    assert applied(TYPED, {}, middling).verdict is None
    assert applied(TYPED, {"halo": True}, middling).verdict == "COVID-19"


def test_a_suggested_sign_counts_only_for_a_model_fitted_on_such_signs():
    signs = {"halo": Sign(value=True, source=SignSource.SUGGESTED)}
    assert "halo" in applied(TYPED, {}, signs=signs).unknown
    assert "halo" not in applied(TYPED | {"accepts_suggested": True}, {}, signs=signs).unknown


@pytest.mark.parametrize(
    ("features", "reason"),
    [
        (None, "needs the features of a scan"),
        ({}, "No lesion"),
        ({"original_shape_Flatness": 1.0}, "lacks features"),
        (CASE | {"lbp-3D-k_ngtdm_Contrast": nan}, "too small"),
    ],
)
def test_no_number_without_grounds(features, reason):
    result = applied(TYPED, READ, features)
    assert (result.probability, result.radscore, result.verdict) == (None, None, None)
    assert reason in result.reason


def test_a_tree_shows_its_path_and_stops_at_what_is_unknown():
    known = applied(TREE, {"halo": True, "age": 70}, None)
    assert known.path == ("Halo sign? Yes", "Age above 60? Yes")
    assert (known.probability, known.verdict) == (0.9, "COVID-19")
    unknown = applied(TREE, {"age": 70}, None)
    assert (unknown.path, unknown.ask_next) == (("Halo sign? Unknown",), "halo")
    assert (unknown.probability, unknown.range) == (pytest.approx(0.3), (0.1, 0.9))
    assert applied(TREE, {}, None).probability is None


def test_dozens_of_unknown_signs_are_summed_without_listing_their_combinations():
    flags = [name for name, term in SIGNS.items() if term.kind is Kind.FLAG]
    terms = [{"input": name, "coefficient": 2**0.5 / n} for n, name in enumerate(flags, start=1)]
    centre = sum(term["coefficient"] for term in terms) / 2
    document = TYPED | {
        "inputs": {name: {} for name in flags} | {"fever": {}},
        "radscore": None,
        "logistic": {"intercept": -centre, "terms": [*terms, {"input": "fever", "coefficient": 1}]},
    }
    assert applied(document, {"fever": False}).probability == pytest.approx(0.5, abs=0.002)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (TYPED | {"format": 2}, '"format": 1'),
        (json.dumps(TYPED).replace("HLL_firstorder", "XYZ"), "does not match this product"),
        (changed(("logistic", "terms", 0, "input"), "fever"), "does not list fever"),
        (changed(("logistic", "terms", 1, "among"), ["apical"]), "needs `among`"),
        (changed(("logistic", "intercept"), nan), "logistic.intercept"),
        (changed(("inputs", "lbp.3D.k_ngtdm_Contrast", "deviation"), 0), "deviation"),
        (changed(("inputs", "lbp.3D.k_ngtdm_Contrast"), {}), "mean and deviation"),
        (changed(("inputs", "halo", "frequencies"), {"often": 1}), "true or false"),
        (TYPED | {"radscore": None}, "must then define"),
        (TYPED | {"cut_off": 0.5}, "cut_off"),
        (changed(("trees", 0, 0), 7, TREE), "tree node"),
        ('{"format": 1, "format": 2}', "twice"),
        ("[" * 100_000, "nested too deeply"),
        (" " * 33 * 2**20, "larger than the limit"),
        ("\x80\x04K\x01.", "not valid JSON"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "file",
)
def test_a_bad_file_is_refused_at_start_up(tmp_path, document, cause):
    with pytest.raises(DeclinedError, match=f"combined.json.*{cause}"):
        load_diagnosis_models(saved(document, tmp_path))


def test_a_folder_that_would_change_nothing_is_refused(tmp_path):
    with pytest.raises(DeclinedError, match="does not exist"):
        load_diagnosis_models(tmp_path / "absent")
    with pytest.raises(DeclinedError, match="holds no model files"):
        load_diagnosis_models(tmp_path)
    with pytest.raises(DeclinedError, match=r"huang\.json is not a model file's name"):
        load_diagnosis_models(saved(TYPED, tmp_path, "huang.json"))


def places(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in children:
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from places(child, (*path, key))


ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "radscore", "halo", "age", "conclusion", "distribution", "mixed"]),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["input", "mean", "range", "median", "true"]), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from([(d, path) for d in (TYPED, TREE) for path in places(d)]), ANY_JSON)
def test_a_damaged_file_is_refused_or_gives_a_probability(tmp_path_factory, where, value):
    folder = saved(changed(where[1], value, where[0]), tmp_path_factory.getbasetemp(), "fuzz.json")
    try:
        model = read_model(folder / "fuzz.json")
    except DeclinedError:
        return
    for answers in ({"age": 70}, READ):
        result = applied(model, answers)
        assert result.reason or 0 <= result.probability <= 1
