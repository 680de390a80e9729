"""Ask a peer in the reference environment for its features, and compare them with ours."""

import json
import math
import os
import subprocess
import tempfile
from pathlib import Path

import SimpleITK as sitk

HERE = Path(__file__).parent
VENV = Path(os.environ.get("LOBEWISE_REFERENCE_VENV", HERE.parents[1] / ".venv-reference"))
PYTHON = VENV / "bin" / "python"

HUANG = {
    "setting": {"binWidth": 25, "additionalInfo": False},
    "imageType": {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [2.0, 3.0]}, "LBP3D": {}},
}
# pyradiomics' fastest usual setting. On a small lesion the crop moves some of its LoG features.
HUANG_CROPPED = HUANG | {"setting": HUANG["setting"] | {"preCrop": True, "padDistance": 10}}


class PeerError(Exception):
    pass


class Peer:
    """A running `radiomics` or `flash_radiomics`, to be used in a `with` block."""

    def __init__(self, package: str = "radiomics") -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.process = subprocess.Popen(
            [PYTHON, HERE / "run_peer.py", package],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=self.folder.name,  # flash-radiomics leaves a file for each extraction.
        )
        self.seconds = self.cpu_seconds = 0.0
        self.diagnostics = {}

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *_) -> None:
        with self.folder, self.process:
            self.process.kill()

    def extract(self, image: sitk.Image, mask: sitk.Image, params: dict, maps=False) -> dict:
        """The peer's features, or its maps of them. `seconds` is then how long they took."""
        request = {"params": params, "maps": maps}
        for role, content in (("image", image), ("mask", mask)):
            request[role] = str(Path(self.folder.name, f"{role}.mha"))
            bare = sitk.Image(content)  # MetaImage warns of each NIfTI field that it cannot hold.
            for key in bare.GetMetaDataKeys():
                bare.EraseMetaData(key)
            sitk.WriteImage(bare, request[role])
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline() or '{"error": "the peer died"}')
        if "error" in answer:
            raise PeerError(answer["error"])
        self.seconds, self.cpu_seconds = answer["seconds"], answer["cpu_seconds"]
        self.diagnostics, found = answer["diagnostics"], answer["features"]
        if maps:
            return {k: sitk.ReadImage(Path(self.folder.name, file)) for k, file in found.items()}
        return found


def disagreements(ours: dict, theirs: dict, original: float = 1e-6, filtered: float = 1e-3) -> dict:
    """Their features that ours miss by more than a relative tolerance.

    The absolute tolerance is for values that are zero but for rounding, or the root of such.
    """
    wrong = {}
    for name, expected in theirs.items():
        value = ours.get(name, math.inf)
        tolerance = original if name.startswith("original_") else filtered
        rooted = name.endswith(("MCC", "Imc2", "AxisLength", "Flatness", "m2_firstorder_Minimum"))
        close = math.isclose(value, expected, rel_tol=tolerance, abs_tol=1e-7 if rooted else 1e-12)
        if not (close or (math.isnan(value) and math.isnan(expected))):
            wrong[name] = (value, expected)
    return wrong
