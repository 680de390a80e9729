"""The report as plain text, to paste into a dictation system or a letter."""

from collections.abc import Sequence

from lobewise.diagnosis.revision import up_to_date
from lobewise.diagnosis.trial import clinical_scores
from lobewise.forms import wording
from lobewise.report.model import Report


def render_text(report: Report) -> str:
    """Lines are not wrapped, since whatever they are pasted into will wrap them."""
    report = up_to_date(report)
    sections: dict[str, Sequence[str | None]] = {
        "CHEST CT": _heading(report),
        "IMPRESSION": wording.impression_lines(report),
        "FINDINGS": [report.findings_text, report.not_assessed, wording.clinical_words(report)],
        "CAUTIONS": wording.cautions(report),
        "SCORES": [
            f"{wording.score_sentence(name, score)} {wording.score_grounds(score)}"
            for name, score in clinical_scores(report, with_reasons=True)
        ],
    }
    paragraphs = [
        "\n".join([title, *(wording.printable(line) for line in lines if line is not None)])
        for title, lines in sections.items()
        if lines
    ]
    made = f"Lobewise {report.provenance.software_version}. {report.notice}"
    return "\n\n".join([*paragraphs, made]) + "\n"


def _heading(report: Report) -> list[str | None]:
    patient, study = report.patient, report.study
    who = [
        wording.person_name(patient.name),
        patient.id and f"ID {patient.id}",
        patient.birth_date and f"born {patient.birth_date}",
    ]
    what = [
        wording.performed_words(study),
        study.accession_number and f"accession {study.accession_number}",
        wording.slices_words(report.series),
    ]
    return [
        report.site_name or report.series.institution,
        f"Patient: {'; '.join(each for each in who if each)}",
        f"Study: {'; '.join(each for each in what if each)}",
        f"{report.status.capitalize()}, version {report.version}. {wording.signing_words(report)}.",
        wording.replacement_words(report),
    ]
