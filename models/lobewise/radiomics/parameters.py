"""pyradiomics parameter files. What is not supported is refused by name."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

import pywt
import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)
from pydantic.alias_generators import to_camel

from lobewise.errors import DeclinedError
from lobewise.radiomics.names import CLASSES, IMAGE_CLASSES, ON_REQUEST

ParameterSource = str | PathLike[str] | Mapping[str, Any] | None

MAX_LEVELS = 65_535
MAX_WAVELET_TAPS = 24
MAX_DISTANCE = 10
IMAGE_TYPES = (
    "Original",
    "Wavelet",
    "LoG",
    "LBP3D",
    "Square",
    "SquareRoot",
    "Logarithm",
    "Exponential",
    "Gradient",
)
# Accepted only with the value that describes what is computed here.
FIXED_SETTINGS = {
    "lbp3DIcosphereRadius": 1,
    "lbp3DIcosphereSubdivision": 1,
    "lbp3DLevels": 2,
    "level": 1,
    "start_level": 0,
    "symmetricalGLCM": True,
}

# In the order of the numbers, from 1, that a file may give instead.
Interpolator = Literal[
    "sitkNearestNeighbor",
    "sitkLinear",
    "sitkBSpline",
    "sitkGaussian",
    "sitkLabelGaussian",
    "sitkHammingWindowedSinc",
    "sitkCosineWindowedSinc",
    "sitkWelchWindowedSinc",
    "sitkLanczosWindowedSinc",
    "sitkBlackmanWindowedSinc",
]


Distance = Annotated[int, Field(gt=0, le=MAX_DISTANCE)]


class _Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, allow_inf_nan=False
    )


class ImageSettings(_Section):
    """The settings that one image type may override."""

    bin_width: PositiveFloat = 25.0
    bin_count: Annotated[int, Field(gt=0, lt=MAX_LEVELS)] | None = None
    voxel_array_shift: float = 0.0
    force_2d: bool = Field(False, alias="force2D")
    force_2d_dimension: Literal[0, 1, 2] = Field(0, alias="force2Ddimension")
    # An integer stays one, because pyradiomics spells 2 and 2.0 differently in its names.
    sigma: tuple[PositiveInt | PositiveFloat, ...] = ()
    wavelet: str = "coif1"
    gradient_use_spacing: bool = True
    distances: Annotated[tuple[Distance, ...], Field(min_length=1)] = (1,)
    gldm_a: NonNegativeInt = Field(0, alias="gldm_a")

    @field_validator("wavelet")
    @classmethod
    def _is_short_and_discrete(cls, name: str) -> str:
        known = name in pywt.wavelist(kind="discrete")
        if not known or pywt.Wavelet(name).dec_len > MAX_WAVELET_TAPS:
            raise ValueError(f"{name} is no discrete wavelet of up to {MAX_WAVELET_TAPS} taps")
        return name

    def axes(self, dimensions: int) -> tuple[int, ...]:
        """The [z, y, x] axes along which texture is read. A 2D image lacks z."""
        left_out = self.force_2d_dimension if self.force_2d else None
        return tuple(axis for n, axis in enumerate(range(3 - dimensions, 3)) if n != left_out)


class Settings(ImageSettings):
    """The `setting` section."""

    label: PositiveInt | None = None
    label_channel: NonNegativeInt | None = Field(None, alias="label_channel")
    additional_info: bool = False
    minimum_dimensions: Literal[1, 2, 3] = Field(2, alias="minimumROIDimensions")
    minimum_size: PositiveInt | None = Field(None, alias="minimumROISize")
    geometry_tolerance: PositiveFloat = 1e-4
    correct_mask: bool = False
    normalize: bool = False
    normalize_scale: PositiveFloat = 1.0
    remove_outliers: PositiveFloat | None = None
    resampled_pixel_spacing: tuple[NonNegativeFloat, ...] | None = None
    interpolator: Interpolator = "sitkBSpline"
    pre_crop: bool = False
    pad_distance: NonNegativeInt = 5
    resegment_range: Annotated[tuple[float, ...], Field(min_length=1, max_length=2)] | None = None
    resegment_mode: Literal["absolute", "relative", "sigma"] = "absolute"
    resegment_shape: bool = False

    @field_validator("interpolator", mode="before")
    @classmethod
    def _by_name(cls, given: object) -> object:
        names = dict(enumerate(get_args(Interpolator), start=1))
        return names.get(given, given) if isinstance(given, int) else given


class VoxelSettings(_Section):
    """The `voxelSetting` section. `voxelBatch` only bounds pyradiomics' memory, and is not used."""

    kernel_radius: Distance = 1
    masked_kernel: bool = True
    init_value: float = Field(0.0, allow_inf_nan=True)
    voxel_batch: int = -1


@dataclass(frozen=True)
class Parameters:
    settings: Settings
    image_types: dict[str, ImageSettings]
    features: dict[str, tuple[str, ...]]
    voxel: VoxelSettings


def load_parameters(
    source: ParameterSource, dimensions: int, overrides: Mapping[str, Any] | None = None
) -> Parameters:
    """Read a YAML or JSON file, or its content. Without one, the settings are Huang's.

    `overrides` take the place of entries in its `setting` section.
    """
    if source is None:
        image_types = {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [2.0, 3.0]}}
        source = {"imageType": image_types | ({"LBP3D": {}} if dimensions == 3 else {})}
    content = read_parameters(source)
    _refuse_unknown(content, ("setting", "imageType", "featureClass", "voxelSetting"), "section")

    shared = _section(content.get("setting"), "setting") | dict(overrides or {})
    settings = _validate(Settings, shared, "setting")
    inherited = settings.model_dump(by_alias=True, include=set(ImageSettings.model_fields))
    chosen = _section(content.get("imageType"), "imageType") or {"Original": {}}
    _refuse_unknown(chosen, IMAGE_TYPES, "imageType")
    types = {
        name: _validate(ImageSettings, inherited | _section(own, name), f"{name} setting")
        for name, own in chosen.items()
    }
    if "LoG" in types and not types["LoG"].sigma:
        raise DeclinedError("imageType LoG needs a list of sigma values")
    if "LBP3D" in types and dimensions != 3:
        raise DeclinedError("imageType LBP3D needs a 3D image")
    classes = _section(content.get("featureClass"), "featureClass")
    default = dict.fromkeys(["shape" if dimensions == 3 else "shape2D", *IMAGE_CLASSES])
    voxel = _section(content.get("voxelSetting"), "voxelSetting")
    return Parameters(
        settings,
        types,
        _features(classes or default),
        _validate(VoxelSettings, voxel, "voxelSetting"),
    )


def read_parameters(source: str | PathLike[str] | Mapping[str, Any]) -> dict[str, Any]:
    """A parameter file's content, unchecked."""
    return _section(source if isinstance(source, Mapping) else _read(source), "the file")


def _read(path: str | PathLike[str]) -> object:
    try:
        parse = json.loads if Path(path).suffix.lower() == ".json" else yaml.safe_load
        content = parse(Path(path).read_bytes())
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise DeclinedError(f"the parameter file cannot be read: {error}") from error
    if content is None:
        raise DeclinedError("the parameter file is empty")
    return content


def _section(content: object, name: str) -> dict[str, Any]:
    if content is not None and not isinstance(content, Mapping):
        raise DeclinedError(f"parameters: {name} must hold names with their values")
    return dict(content or {})


def _refuse_unknown(names: Any, known: Any, kind: str) -> None:
    if unknown := [str(name) for name in names if name not in known]:
        raise DeclinedError(f"{kind} {', '.join(unknown)} is not supported")


Model = TypeVar("Model", bound=_Section)


def _validate(model: type[Model], values: dict[str, Any], kind: str) -> Model:
    # An empty value, as in `weightingNorm:`, is how these files leave a setting at its default.
    names = [field.alias for field in model.model_fields.values()]
    given = {name: value for name, value in values.items() if value is not None}
    _refuse_unknown(values, [*names, *FIXED_SETTINGS, *{"weightingNorm"} - set(given)], kind)
    for name, only in FIXED_SETTINGS.items():
        if given.pop(name, only) != only:
            raise DeclinedError(f"{kind} {name} is supported only as {str(only).lower()}")
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise DeclinedError(f"{kind} {first['loc'][0]}: {first['msg']}") from error


def _features(classes: dict[str, Any]) -> dict[str, tuple[str, ...]]:
    _refuse_unknown(classes, tuple(CLASSES), "featureClass")
    for group, names in classes.items():
        if not isinstance(names, list | tuple | None):
            raise DeclinedError(f"featureClass {group} must be empty or a list of features")
        _refuse_unknown(names or (), CLASSES[group] + ON_REQUEST.get(group, ()), f"{group} feature")
    return {group: tuple(names or CLASSES[group]) for group, names in classes.items()}
