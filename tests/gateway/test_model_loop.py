"""The whole loop: pushed phantoms, a laboratory's table, a fit, a release, and the next PDF.

The two diseases are toys, and their true masks stand in for the networks'. So this shows that the
parts fit together, and says nothing of clinical accuracy.
"""

import subprocess
from dataclasses import replace
from itertools import count

import numpy as np

from lobewise.volume.model import Volume
from lobewise_services.intake.listener import listening
from lobewise_services.site_models import jobs
from tests.support.chests import DENSE, GLASS, Chest
from tests.support.environment import free_port, program
from tests.support.gateway import Gateway, path, series_of, work
from tests.support.peers import send

DISEASES = {"COVID-19": GLASS, "Influenza": DENSE}
# A block of one lung is all that a score needs, and is much quicker to measure.
BLOCK = np.s_[16:46, 100:140, 160:230]


def phantom(disease: str, seed: int):
    rng = np.random.default_rng(seed)
    whole = Chest().ball((80, 0, 30), rng.uniform(6, 8), DISEASES[disease]).segmentation()
    hu = whole.image.hu[BLOCK] + rng.normal(0, 20, whole.image.hu[BLOCK].shape).astype("f")
    masks = {name: getattr(whole, name)[BLOCK].copy() for name in ("lobes", "lesions")}
    return replace(whole, image=Volume(hu, whole.image.grid.crop(BLOCK)), **masks)


def test_a_site_gets_from_its_outcomes_to_a_released_model_in_the_next_pdf(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "NICENESS", 0)  # Or the other tests would starve the fit.
    numbers = count()

    def push(disease: str, **attributes) -> tuple[str, str]:
        number = next(numbers)
        masks = phantom(disease, number)
        who = {"PatientID": f"P{number}", "PatientName": "", "AccessionNumber": f"A{number}"}
        files = series_of(masks, **who | attributes)
        assert set(send(gateway.settings.dicom_port, files)) == {0}
        work(gateway.store, files[0].StudyInstanceUID, masks)
        return files[0].StudyInstanceUID, f"A{number},{disease}"

    def record(studies: list[tuple[str, str]]) -> None:
        table = "\n".join(["Accession number,Diagnosis", *(row for _, row in studies)])
        answer = scientist.post("/api/v1/outcomes/table?apply=true", content=table).json()
        assert answer.get("recorded") == len(studies), answer

    def combined() -> dict:
        return scientist.get("/api/v1/models").json()["models"][0]

    def pdf(uid: str) -> str:
        content = gateway.http.get(path(uid, "report.pdf")).content
        text = subprocess.check_output([program("pdftotext"), "-", "-"], input=content)
        return " ".join(text.decode().split())

    with (
        Gateway(tmp_path, dicom_port=free_port(), site_name="St Anne") as gateway,
        listening(gateway.store),
    ):
        scientist = gateway.as_role("scientist")
        record([push(disease) for disease in [*DISEASES] * 6])
        asked = {"positive": "COVID-19", "negative": "Influenza", "bootstraps": 0}
        fit = f"/api/v1/fits/{scientist.post('/api/v1/fits', json=asked).json()['id']}"
        assert scientist.post("/api/v1/fits", json=asked).status_code == 409
        jobs.run_next_fit(gateway.store, gateway.context.models)
        assert scientist.get(fit).json()["state"] == "done", scientist.get(fit).json()
        assert "Radscore" in scientist.get(f"{fit}/report.html").text

        # A patient of the cohort comes back, and is no test of the model.
        record([returning := push("COVID-19", PatientID="P0", StudyDate="20250101")])
        model = combined()
        assert (model["origin"], model["standing"], model["in_reports"]) == (
            "fitted",
            "trial",
            True,
        )
        assert (model["record"]["patients"], model["left_out"]) == (
            0,
            {"it was fitted on them": 12},
        )
        release = f"/api/v1/models/{model['id']}/release"
        assert scientist.put(release).status_code == 422
        score = gateway.http.get(path(returning[0], "report")).json()["scores"]["combined"]
        assert (score["probability"], score["verdict"], score["reference"]) == (None, None, False)
        assert score["trial"]["probability"] > 0.5
        assert "Radscore" not in pdf(returning[0])

        record([push(disease) for disease in [*DISEASES] * 20])
        assert combined()["record"]["patients"] == 40
        assert scientist.put(release).status_code == 204
        assert scientist.delete(fit).status_code == 409
        uid, _ = push("Influenza")
        text = pdf(uid)
        assert "probability of COVID-19 versus Influenza; Verdict: Influenza" in text
        assert "Tested on 20 positive and 20 negative patients of this site" in text
        signature = gateway.http.post(path(uid, "verify")).json()["verification"]
        assert signature["organization"] in text
        assert signature["organization"] == "St Anne"

        assert scientist.delete(release).status_code == 204
        assert "Radscore" not in pdf(push("Influenza")[0])
        assert gateway.as_role("scientist", site="other").get(fit).status_code == 404
        assert scientist.delete(fit).status_code == 204
        assert combined()["origin"] == "reference"
