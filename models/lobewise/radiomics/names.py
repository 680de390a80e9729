"""The names of the features, spelt and ordered as by pyradiomics."""

from collections.abc import Iterable
from itertools import product


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


SHAPE_CLASSES = {
    "shape": _words("""
        Elongation Flatness LeastAxisLength MajorAxisLength Maximum2DDiameterColumn
        Maximum2DDiameterRow Maximum2DDiameterSlice Maximum3DDiameter MeshVolume MinorAxisLength
        Sphericity SurfaceArea SurfaceVolumeRatio VoxelVolume"""),
    "shape2D": _words("""
        Elongation MajorAxisLength MaximumDiameter MeshSurface MinorAxisLength Perimeter
        PerimeterSurfaceRatio PixelSurface Sphericity"""),
}
IMAGE_CLASSES = {
    "firstorder": _words("""
        10Percentile 90Percentile Energy Entropy InterquartileRange Kurtosis Maximum
        MeanAbsoluteDeviation Mean Median Minimum Range RobustMeanAbsoluteDeviation
        RootMeanSquared Skewness TotalEnergy Uniformity Variance"""),
    "glcm": _words("""
        Autocorrelation ClusterProminence ClusterShade ClusterTendency Contrast Correlation
        DifferenceAverage DifferenceEntropy DifferenceVariance Id Idm Idmn Idn Imc1 Imc2
        InverseVariance JointAverage JointEnergy JointEntropy MCC MaximumProbability SumAverage
        SumEntropy SumSquares"""),
    "gldm": _words("""
        DependenceEntropy DependenceNonUniformity DependenceNonUniformityNormalized
        DependenceVariance GrayLevelNonUniformity GrayLevelVariance HighGrayLevelEmphasis
        LargeDependenceEmphasis LargeDependenceHighGrayLevelEmphasis
        LargeDependenceLowGrayLevelEmphasis LowGrayLevelEmphasis SmallDependenceEmphasis
        SmallDependenceHighGrayLevelEmphasis SmallDependenceLowGrayLevelEmphasis"""),
    "glrlm": _words("""
        GrayLevelNonUniformity GrayLevelNonUniformityNormalized GrayLevelVariance
        HighGrayLevelRunEmphasis LongRunEmphasis LongRunHighGrayLevelEmphasis
        LongRunLowGrayLevelEmphasis LowGrayLevelRunEmphasis RunEntropy RunLengthNonUniformity
        RunLengthNonUniformityNormalized RunPercentage RunVariance ShortRunEmphasis
        ShortRunHighGrayLevelEmphasis ShortRunLowGrayLevelEmphasis"""),
    "glszm": _words("""
        GrayLevelNonUniformity GrayLevelNonUniformityNormalized GrayLevelVariance
        HighGrayLevelZoneEmphasis LargeAreaEmphasis LargeAreaHighGrayLevelEmphasis
        LargeAreaLowGrayLevelEmphasis LowGrayLevelZoneEmphasis SizeZoneNonUniformity
        SizeZoneNonUniformityNormalized SmallAreaEmphasis SmallAreaHighGrayLevelEmphasis
        SmallAreaLowGrayLevelEmphasis ZoneEntropy ZonePercentage ZoneVariance"""),
    "ngtdm": _words("Busyness Coarseness Complexity Contrast Strength"),
}
CLASSES = SHAPE_CLASSES | IMAGE_CLASSES
# Functions of other features, which a parameter file gets only by naming them.
ON_REQUEST = {
    "shape": ("Compactness1", "Compactness2", "SphericalDisproportion"),
    "shape2D": ("SphericalDisproportion",),
    "firstorder": ("StandardDeviation",),
}
LBP_IMAGES = ("lbp-3D-m1", "lbp-3D-m2", "lbp-3D-k")


def wavelet_images(axes: int) -> list[str]:
    """The bands, with the letter for x first and the approximation last."""
    approximation, *details = ("wavelet-" + "".join(band) for band in product("LH", repeat=axes))
    return [*details, approximation]


def log_image(sigma_mm: float) -> str:
    return f"log-sigma-{sigma_mm}-mm-3D".replace(".", "-")


def _profile(shape: str, images: Iterable[str]) -> tuple[str, ...]:
    blocks = [("original", shape), *product(images, IMAGE_CLASSES)]
    return tuple(f"{image}_{group}_{name}" for image, group in blocks for name in CLASSES[group])


_LOG_IMAGES = (log_image(2.0), log_image(3.0))
# Huang's 1,316 features, and the 660 that a 2D image has under the same settings.
FEATURE_NAMES = _profile("shape", ["original", *wavelet_images(3), *_LOG_IMAGES, *LBP_IMAGES])
SLICE_FEATURE_NAMES = _profile("shape2D", ["original", *wavelet_images(2), *_LOG_IMAGES])

# Wu's 14 features, each with the co-occurrence feature that defines it.
TEXTURE_DEFINITIONS = {
    "contourlet_energy": "JointEnergy",
    "contourlet_inertia": "Contrast",
    "contourlet_inverse_difference_moment": "Idm",
    "contourlet_entropy": "JointEntropy",
    "contourlet_correlation": "Correlation",
    "contourlet_cluster_tendency": "ClusterTendency",
    "contourlet_contrast": "Contrast",
    "contourlet_homogeneity": "Id",
    "contourlet_variance": "SumSquares",
    "contourlet_maximum_probability": "MaximumProbability",
    "contourlet_sum_mean": "SumAverage",
    "contourlet_difference_mean": "DifferenceAverage",
    "contourlet_sum_entropy": "SumEntropy",
    "contourlet_difference_entropy": "DifferenceEntropy",
}
TEXTURE_NAMES = tuple(TEXTURE_DEFINITIONS)
