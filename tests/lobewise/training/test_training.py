import json
from dataclasses import asdict

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from lobewise.errors import DeclinedError
from lobewise.segmentation.bundle import METADATA, WEIGHTS, read_version
from lobewise.segmentation.networks import SHIPPED
from lobewise.segmentation.tasks import LESIONS, LOBES, LUNGS
from lobewise.training import loop
from lobewise.training.breathing import (
    add_dependent_density,
    add_fissure_haze,
    exhale,
)
from lobewise.training.cases import make_case
from lobewise.training.disease import class_by_density, paste_lesions
from lobewise.training.evaluate import Comparison, measure
from lobewise.training.folder import open_folder
from lobewise.training.loss import partial_label_loss, unsteady_loss
from lobewise.training.patches import PatchCutter
from lobewise.training.recipe import FURTHER_RECIPES, RECIPES, Recipe
from lobewise.volume.grid import AIR_HU, Grid
from lobewise.volume.model import Volume
from lobewise.volume.nifti import write_nifti

CPU = torch.device("cpu")


def two_boxes(task, left="left lung", right="right lung"):
    """Two blocks of air in tissue. The left one, at high x, is the darker."""
    hu = np.zeros((32, 32, 48), np.int16)
    bits = np.ones(hu.shape, np.uint8)
    for columns, value, name in ((slice(26, 44), -960, left), (slice(4, 22), -704, right)):
        hu[4:28, 4:28, columns], bits[4:28, 4:28, columns] = value, task.label_bits[name]
    return Volume(hu, Grid.from_spacing(hu.shape, task.spacing_xyz_mm)), bits


def test_warped_patches_keep_labels_on_their_voxels_and_sides_in_patient_space():
    cutter = PatchCutter(make_case(*two_boxes(LUNGS), LUNGS), LUNGS, CPU)
    mirrored = set()
    for seed in range(20):
        hu, bits, _ = cutter.cut((24, 32, 48), np.random.default_rng(seed))
        left, right = bits == 2, bits == 4
        assert ((hu < -400) == (left | right))[bits > 0].float().mean() > 0.97
        assert left.nonzero()[:, 4].float().mean() > right.nonzero()[:, 4].float().mean()
        mirrored.add(bool(hu[left].median() > hu[right].median()))
    assert mirrored == {True, False}


def test_a_patch_knows_where_its_lungs_lie():
    volume, bits = two_boxes(LOBES)
    cutter = PatchCutter(make_case(volume, bits, LOBES), LOBES, CPU)
    for seed in range(5):
        _, bits, lungs_zyx = cutter.cut((64, 64, 96), np.random.default_rng(seed))
        for side, points in zip(("left lung", "right lung"), lungs_zyx, strict=True):
            voxels = (bits[0, 0] == LOBES.label_bits[side]).nonzero().float()
            assert points.mean(0) == pytest.approx(voxels.mean(0).numpy(), abs=4)


@pytest.mark.parametrize("haze", [exhale, add_dependent_density])
def test_haze_gathers_at_the_back_and_spares_air_and_tissue(haze):
    hu = torch.zeros(1, 1, 8, 100, 40)
    hu[..., :10, :], hu[..., 20:80, :] = AIR_HU, -850
    added = sum(haze(hu, (2.5, 1.25, 1.25), np.random.default_rng(seed)) - hu for seed in range(8))
    assert not added[hu != -850].any()
    assert added[..., 75:80, :].mean() > added[..., 20:25, :].mean() + 8 * 10


@pytest.mark.parametrize("seed", range(5))
def test_haze_on_a_fissure_fades_forwards_and_ends_abruptly_behind(seed):
    torch.manual_seed(seed)
    lung = torch.full((1, 1, 3, 200, 3), -850.0)
    column = add_fissure_haze(lung, (2.5, 1.25, 1.25), np.random.default_rng(seed))[0, 0, 1, :, 1]
    densest = int(column.argmax())
    assert -820 < column[densest] < -600
    assert column[0] < column[densest - 8] > column[densest + 8] + 5


def test_patches_at_the_base_hold_the_lowest_lung():
    hu = np.zeros((120, 24, 24), np.int16)
    bits = np.full(hu.shape, LESIONS.label_bits["clear lung"], np.uint8)
    bits[:20] = LESIONS.label_bits["background"]
    volume = Volume(hu, Grid.from_spacing(hu.shape, LESIONS.spacing_xyz_mm))
    cutter = PatchCutter(make_case(volume, bits, LESIONS), LESIONS, CPU)
    patches = [cutter.cut((24, 16, 16), np.random.default_rng(n), at_base=True) for n in range(8)]
    assert all({1, 2} <= set(patch.bits.unique().tolist()) for patch in patches)


def test_a_faded_consolidation_may_be_either_kind_of_lesion():
    clear, solid = (
        torch.full((1, 1, 4, 8, 8), LESIONS.label_bits[name], dtype=torch.uint8)
        for name in ("clear lung", "consolidation")
    )
    air = torch.full(clear.shape, -800.0)
    hu, bits = paste_lesions(air, clear, air + 800, solid, strength=0.25)
    torch.testing.assert_close(hu, air + 200)
    assert (bits == LESIONS.label_bits["lesion"]).all()


@pytest.mark.parametrize(
    ("label", "level_hu", "taught"),
    [
        ("lesion", -600, "ground glass"),
        ("lesion", -400, "lesion"),
        ("lesion", -200, "consolidation"),
        ("ground glass", -200, "ground glass"),
    ],
)
def test_density_classes_only_what_the_labels_left_open(label, level_hu, taught):
    bits = torch.full((1, 1, 2, 8, 8), LESIONS.label_bits[label], dtype=torch.uint8)
    classed = class_by_density(torch.full(bits.shape, float(level_hu)), bits, (2.5, 1.25, 1.25))
    assert (classed == LESIONS.label_bits[taught]).all()


def test_a_partial_label_teaches_only_what_it_knows():
    names = ("unlabelled", "lesion", "not lesion")
    bits = torch.tensor([LESIONS.label_bits[name] for name in names], dtype=torch.uint8)
    logits = torch.zeros(1, 4, 1, 1, 3, requires_grad=True)
    partial_label_loss(logits, bits.view(1, 1, 1, 1, 3), LESIONS).backward()
    unlabelled, lesion, not_lesion = logits.grad[0, :, 0, 0].T
    assert unlabelled.abs().max() < 1e-7
    assert lesion[2] == lesion[3] < 0 < lesion[1]
    assert not_lesion[0] == not_lesion[1] < 0 < not_lesion[2]


def test_steadiness_draws_a_rescanned_patch_to_the_plain_one_and_never_the_reverse():
    plain = torch.zeros(1, 4, 2, 8, 8, requires_grad=True)
    fainter = (plain.detach() - torch.tensor([0, 0, 1, 1]).view(4, 1, 1, 1)).requires_grad_()
    assert unsteady_loss(plain, plain) == 0
    unsteady_loss(fainter, plain).backward()
    assert plain.grad is None
    assert fainter.grad[0, 2:].sum() < 0 < fainter.grad[0, :2].sum()


@pytest.mark.parametrize(
    ("task", "names"),
    [(LESIONS, ("clear lung", "ground glass")), (LOBES, ("left upper lobe", "right lower lobe"))],
    ids=["lesions", "lobes"],
)
def test_training_lowers_the_loss(task, names, tmp_path):
    losses = []
    cases = [make_case(*two_boxes(task, *names), task)]
    recipe = Recipe(steps=20, batch=1, patch_zyx=(16, 24, 40), learning_rate=0.02)
    loop.train(cases, task, recipe, tmp_path, CPU, on_step=lambda step, loss: losses.append(loss))
    assert np.mean(losses[-5:]) < 0.7 * losses[0]


def test_an_interrupted_run_ends_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    cases, recipe = [make_case(*two_boxes(LUNGS), LUNGS)], Recipe(5, 2, (16, 16, 16))
    loop.train(cases, LUNGS, recipe, tmp_path / "whole", CPU)

    def interrupt(step, loss):
        if step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        loop.train(cases, LUNGS, recipe, tmp_path / "cut", CPU, on_step=interrupt)
    with pytest.raises(DeclinedError, match="other settings"):
        loop.train(cases, LUNGS, Recipe(9, 2, (16, 16, 16)), tmp_path / "cut", CPU)
    with pytest.raises(DeclinedError, match="other settings"):
        loop.train(cases, LUNGS, recipe, tmp_path / "cut", CPU, SHIPPED / "lungs")
    steps = []
    loop.train(
        cases, LUNGS, recipe, tmp_path / "cut", CPU, on_step=lambda step, loss: steps.append(step)
    )
    assert steps == [4, 5]
    torch.testing.assert_close(
        load_file(tmp_path / "cut" / WEIGHTS), load_file(tmp_path / "whole" / WEIGHTS)
    )


def test_a_bundle_names_the_weights_that_it_started_from(tmp_path):
    cases, start = [make_case(*two_boxes(LUNGS), LUNGS)], SHIPPED / "lungs"
    loop.train(cases, LUNGS, Recipe(1, 1, (16, 16, 16)), tmp_path, CPU, start)
    origin = json.loads((tmp_path / METADATA).read_text())["training"]["start_from"]
    assert origin["version"] == read_version(start) != read_version(tmp_path)
    assert origin["training"]["steps"] == FURTHER_RECIPES["lungs"].steps


@pytest.mark.parametrize("name", RECIPES)
def test_the_shipped_weights_name_the_committed_recipes(name):
    run = json.loads((SHIPPED / name / METADATA).read_text())["training"]
    stages = []
    while start := run.get("start_from"):
        stages.append((run, FURTHER_RECIPES[name]))
        run = start["training"]
    for recorded, recipe in [*stages, (run, RECIPES[name])]:
        settings = json.loads(json.dumps(asdict(recipe)))
        assert {"steps", "batch", "patch_zyx"} <= recorded.keys()
        assert all(recorded[key] == settings[key] for key in recorded.keys() & settings.keys())


def test_measures_count_only_labelled_slices():
    volume, bits = two_boxes(LESIONS, "lesion", "clear lung")
    predicted = np.select([bits == 12, bits == 2], [2, 1]).astype(np.uint8)
    predicted[:, :, 35:44] = np.minimum(predicted[:, :, 35:44], 1)
    bits[:10], predicted[:10] = LESIONS.label_bits["unlabelled"], 3
    measures = measure(Comparison(LESIONS, volume, bits, predicted))
    assert (measures["lung_dice"], measures["lung_surface_mm"]) == (1, 0)
    assert measures["lesion_dice"] == pytest.approx(2 / 3)
    assert measures["lesion_hd95_mm"] == pytest.approx(9 * 1.25)
    assert (measures["true_burden_percent"], measures["burden_error_points"]) == (50, 25)


def write_index(folder, labels, *entries):
    training = [{"image": "a.nii.gz", "label": "b.nii.gz"} | entry for entry in entries or [{}]]
    (folder / "dataset.json").write_text(
        json.dumps({"labels": labels, "training": training}), "utf-8-sig"
    )
    return open_folder(folder, LUNGS)


@pytest.mark.parametrize(
    "labels", [{"0": "Background", "7": "Left_Lung"}, {"background": 0, "left-lung ": 7}]
)
def test_label_names_are_read_as_people_spell_them(tmp_path, labels):
    assert write_index(tmp_path, labels).bits_of_value == {0: 1, 7: 2}


def test_a_patient_is_never_on_both_sides_of_a_split(tmp_path):
    folder = write_index(tmp_path, {}, *[{"patient": n % 7} for n in range(20)])
    for fold in range(5):
        trained, scored = ({entry.patient for entry in part} for part in folder.split(fold))
        assert scored
        assert not trained & scored
    with pytest.raises(DeclinedError, match="two folds"):
        write_index(tmp_path, {}, {"patient": "p", "fold": 0}, {"patient": "p", "fold": 1})


def test_faulty_labels_are_refused_by_cause(tmp_path):
    with pytest.raises(DeclinedError, match="no label 'liver'"):
        write_index(tmp_path, {"1": "liver"})
    volume, bits = two_boxes(LUNGS)
    folder = write_index(tmp_path, {"1": "background", "2": "left lung"})
    write_nifti(tmp_path / "a.nii.gz", volume.hu, volume.grid)
    write_nifti(tmp_path / "b.nii.gz", bits, volume.grid)
    with pytest.raises(DeclinedError, match="value 4 is not in"):
        folder.read(folder.entries[0])
    write_nifti(tmp_path / "b.nii.gz", bits, Grid.from_spacing(bits.shape, 1))
    with pytest.raises(DeclinedError, match="not on the image's grid"):
        folder.read(folder.entries[0])
