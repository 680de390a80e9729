"""Find, check and load the model files."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from pydantic import ValidationError

from lobewise.diagnosis.json_input import read_json_object
from lobewise.diagnosis.model_file import FORMAT, ModelFile
from lobewise.errors import DeclinedError
from lobewise.profiles.names import FEATURES
from lobewise.report.scores import SCORE_TITLES, Standing

MAX_MODEL_FILE_MB = 32
VALIDATION_FILE = "validation.json"
_SHIPPED = {
    Path(__file__).with_name("published"): Standing.CONFIRMED,
    Path(__file__).with_name("reference"): Standing.TRIAL,
}


@dataclass(frozen=True)
class DiagnosisModels:
    """The models by score name, a digest of each one's file, and the standing of each."""

    files: dict[str, ModelFile]
    versions: dict[str, str]
    standings: dict[str, Standing] = field(default_factory=dict)

    def standing(self, name: str) -> Standing:
        return self.standings.get(name, Standing.INSTALLED)


def load_diagnosis_models(folder: Path | str | None = None) -> DiagnosisModels:
    """The shipped models, with each file in a site's folder in the place of its namesake."""
    paths = {path.stem: path for shipped in _SHIPPED for path in sorted(shipped.glob("*.json"))}
    own = {} if folder is None else _site_files(Path(folder))
    standings = {name: _SHIPPED[path.parent] for name, path in paths.items() if name not in own}
    paths |= own
    files, versions = {}, {}
    for name in filter(paths.__contains__, SCORE_TITLES):
        files[name] = read_model(paths[name])
        if foreign := foreign_features(files[name].features):
            raise DeclinedError(
                f"{paths[name].name} does not match this product: it needs {len(foreign)} features"
                f" that Lobewise does not measure, such as {foreign[0]!r}."
            )
        versions[name] = sha256(paths[name].read_bytes()).hexdigest()[:12]
    return DiagnosisModels(files, versions, standings)


def foreign_features(names: Iterable[str]) -> list[str]:
    return sorted(set(names).difference(FEATURES))


def _site_files(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise DeclinedError(f"The model folder {folder} does not exist.")
    paths = {
        path.stem.lower(): path
        for path in sorted(folder.glob("[!.]*"))
        if path.suffix.lower() == ".json" and path.name != VALIDATION_FILE
    }
    expected = "Name each after its score: " + ", ".join(f"{name}.json" for name in SCORE_TITLES)
    if strays := sorted(paths.keys() - SCORE_TITLES.keys()):
        raise DeclinedError(f"{paths[strays[0]].name} is not a model file's name. {expected}.")
    if not paths:
        raise DeclinedError(f"The model folder {folder} holds no model files. {expected}.")
    return paths


def read_model(path: Path) -> ModelFile:
    document = read_json_object(path, MAX_MODEL_FILE_MB)
    if document.get("format") != FORMAT:
        raise DeclinedError(
            f'{path.name} is not a model file that this release reads: it needs "format": {FORMAT}.'
        )
    try:
        return ModelFile.model_validate(document)
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        place = ".".join(map(str, first["loc"]))[:200]
        cause = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise DeclinedError(f"{path.name}: {place}{': ' * bool(place)}{cause}.") from error


def write_model(model: ModelFile, path: Path) -> None:
    """Write a file with one input, term or tree to a line."""
    document = model.model_dump(mode="json", exclude_defaults=True)
    path.write_text(_layout(document, "", 0) + "\n", encoding="utf-8")


def _layout(value: object, key: str, depth: int) -> str:
    indent = "  " * (depth + 1)
    if isinstance(value, dict) and depth < 2:
        lines = [f"{_compact(k)}: {_layout(v, k, depth + 1)}" for k, v in value.items()]
        brackets = "{}"
    elif isinstance(value, list) and key in {"terms", "columns", "trees", "notes", "other_checks"}:
        lines = [_compact(item, tight=key == "trees") for item in value]
        brackets = "[]"
    else:
        return _compact(value)
    body = ",\n".join(indent + line for line in lines)
    return f"{brackets[0]}\n{body}\n{indent[2:]}{brackets[1]}"


def _compact(value: object, tight: bool = False) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":") if tight else None)
