import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from lobewise.forms.evidence import Evidence
from lobewise.forms.seg import write_seg
from lobewise.phantom.series import make_datasets
from lobewise.report.model import Report
from lobewise.volume.model import Volume
from tests.support.dicom import block, read_series, save
from tests.support.environment import program
from tests.support.reports import phantom_report


@dataclass
class Case:
    volume: Volume
    lobes: np.ndarray
    lesions: np.ndarray
    report: Report
    evidence: Evidence
    seg: Path


@pytest.fixture
def make_case(tmp_path_factory):
    """A tiny series with random masks and its SEG, under the phantom's findings."""

    def make(datasets=None, burden=1.0, **attributes):
        folder = tmp_path_factory.mktemp("case")
        datasets = datasets or make_datasets(block((12, 13, 17)), **attributes)
        volume = read_series(save(datasets, folder / "images"))
        rng = np.random.default_rng(0)
        lobes = rng.integers(0, 6, volume.hu.shape, np.uint8)
        lobes[[0, 4]] = 0
        lesions = rng.integers(0, 3, volume.hu.shape, np.uint8) * (lobes > 0) * (burden > 0)
        report = phantom_report(volume, burden=burden)
        seg = write_seg(folder / "seg.dcm", report, volume.source, lobes, lesions)
        stored = Evidence(source=volume.source, seg=seg).model_dump_json()
        evidence = Evidence.model_validate_json(stored)
        return Case(volume, lobes, lesions, report, evidence, folder / "seg.dcm")

    return make


@pytest.fixture
def dciodvfy(tmp_path):
    """The errors that dciodvfy finds in an object, which it must recognise as `iod`."""

    def errors(data: bytes, iod: str):
        (path := tmp_path / "verified.dcm").write_bytes(data)
        output = subprocess.run([program("dciodvfy"), path], capture_output=True).stderr
        lines = output.decode(errors="replace").splitlines()
        assert iod in lines
        return [line for line in lines if "Error" in line or "Abort" in line]

    return errors
