"""`lobewise score`: the scores for signs and symptoms alone."""

from pathlib import Path
from typing import Annotated

import typer

from lobewise_cli.model_options import ModelsDir, Prevalence

app = typer.Typer()

MAX_ANSWERS_MB = 1


@app.command()
def score(
    file: Annotated[
        Path, typer.Argument(help='A flat JSON object, such as {"ground_glass": true}.')
    ],
    models_dir: ModelsDir = None,
    prevalence: Prevalence = None,
) -> None:
    """Print the scores for a set of signs and symptoms. What is omitted or null is unknown."""
    from lobewise.diagnosis import scoring
    from lobewise.diagnosis.json_input import read_json_object
    from lobewise.diagnosis.loading import load_diagnosis_models
    from lobewise.report.signs import CLINICAL, confirm, parse_answers

    answers = parse_answers(read_json_object(file, MAX_ANSWERS_MB))
    clinical = {name: value for name, value in answers.items() if name in CLINICAL}
    models = load_diagnosis_models(models_dir)
    scores = scoring.score(confirm({}, answers), clinical, None, models, prevalence)
    print(scores.model_dump_json(indent=2, ensure_ascii=True))
