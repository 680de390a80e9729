"""docs/research.md, as it is written."""

import json
import re
import shlex

from typer.testing import CliRunner

from lobewise.profiles.table import read_features
from lobewise.volume.nifti import write_nifti
from lobewise_cli.main import app
from tests.support.environment import ROOT
from tests.support.small_scans import small_scan, small_series, use_true_masks

PAGE = (ROOT / "docs" / "research.md").read_text(encoding="utf-8")
QUICKER = {"fit": ["--bootstraps", "5", "--repeats", "1"]}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_every_command_of_the_tutorial_runs_from_the_scans_to_the_validation(tmp_path, monkeypatch):
    header = blocks("csv")[0].splitlines()[0]
    for prefix, numbers in (("", range(1, 11)), ("other-", range(11, 15))):
        rows = [header]
        for number in numbers:
            name, ill = f"P{number:03}", number % 2
            (folder := tmp_path / f"{prefix}scans").mkdir(exist_ok=True)
            if number == 1:
                small_series(folder / name, number, 150 * ill, PatientID=name)
            else:  # NIfTI is much quicker, with no SR and no SEG to write.
                scan = small_scan(number, 150 * ill)
                write_nifti(folder / f"{name}.nii", scan.hu, scan.grid)
            site = "North" if number % 4 < 2 else "South"
            rows.append(f"{name},{'COVID-19' if ill else 'influenza'},{site},{number % 3 > 0},yes")
        (tmp_path / f"{prefix}diagnoses.csv").write_text("\n".join(rows))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lobewise.fitting.wu.TREES", 30)
    segmented = use_true_masks(monkeypatch)

    for line in "".join(blocks("sh")).splitlines():
        _, *arguments = shlex.split(line)
        arguments += QUICKER.get(arguments[0], [])
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    validation = json.loads((tmp_path / "validated" / "validation.json").read_text())
    assert (validation["combined"]["patients"], validation["texture_forest"]["patients"]) == (4, 4)
    assert validation["combined"]["auc"] == 1  # The positives' lesions are 150 HU denser.
    again = read_features(tmp_path / "again.csv")
    assert len(again) == 1316
    assert again.items() <= read_features(tmp_path / "one" / "features.csv").items()
    written = {path.name for path in (tmp_path / "one").iterdir()}
    assert [name for name in written if f"`{name}" not in PAGE] == []

    names = {}
    exec(blocks("python")[0], names)
    assert names["tried"].records["combined"].patients == 4
    assert len(segmented) == 14 + 2  # The batches in Python resumed.
