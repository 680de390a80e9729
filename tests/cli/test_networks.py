import csv
import json

from PIL import Image
from typer.testing import CliRunner

from lobewise.segmentation.tasks import LESIONS
from lobewise_cli.main import app
from recipes.segmentation.folders import write_index, write_scan
from tests.support.dicom import phantom


def test_a_site_tunes_a_network_on_one_patient_and_scores_it_on_another(tmp_path):
    entries = []
    for seed in (0, 1):
        chest = phantom(seed=seed)
        labels = (chest.lobes > 0) + chest.lesions
        entries.append(write_scan(tmp_path, f"chest{seed}", chest.volume, labels, fold=seed))
    write_index(tmp_path, LESIONS, entries)

    def run(command, *options):
        arguments = [command, tmp_path, "--network", "lesions", "--fold", 1, *options]
        result = CliRunner().invoke(app, map(str, arguments), catch_exceptions=False)
        assert result.exit_code == 0, result.output

    run(
        "train",
        "--out",
        tmp_path / "weights",
        "--start-from",
        "shipped",
        "--steps",
        2,
        "--batch",
        2,
        "--patch",
        16,
        64,
        64,
    )
    run("evaluate", "--weights", tmp_path / "weights", "--out", tmp_path / "scores")

    summary = json.loads((tmp_path / "scores" / "summary.json").read_text())
    assert summary["lung_dice"]["mean"] > 0.9
    assert 0 < summary["lung_surface_mm"]["mean"] < 3
    rows = csv.DictReader((tmp_path / "scores" / "scans.csv").read_text().splitlines())
    assert [row["scan"] for row in rows] == ["chest1"]
    assert Image.open(tmp_path / "scores" / "chest1.png").size == (1600, 800)
