"""The IBSI-1 digital phantom and its 3D reference values (Zwanenburg et al. 2020, CC BY 4.0).

The values are given to three digits, and were read from the IBSI test of MIRP (oncoray/mirp).
"""

import numpy as np
import pytest

from lobewise.radiomics import extract_arrays
from tests.reference.cases import as_image
from tests.reference.peer import disagreements


def digits(text):
    return np.array([int(digit) for digit in text if digit.isdigit()], np.int16).reshape(4, 4, 5)


PHANTOM = digits("""
    14411 14611 41641 44641   14411 11611 11311 44611
    14411 11111 11911 11611   14411 11111 11111 11611""")
MASK = digits("""
    11111 11111 11111 11111   11111 11111 01111 11111
    11100 11111 11011 11111   11100 11111 11111 11111""")
PARAMS = {"setting": {"binWidth": 1}}
REFERENCE = {
    "shape": """MeshVolume 556 VoxelVolume 592 SurfaceArea 388 SurfaceVolumeRatio 0.698
        Sphericity 0.843 Maximum3DDiameter 13.1 Elongation 0.816 Flatness 0.749""",
    "firstorder": """Mean 2.15 Variance 3.05 Skewness 1.08 Median 1 Minimum 1 10Percentile 1
        90Percentile 4 Maximum 6 InterquartileRange 3 Range 5 MeanAbsoluteDeviation 1.55
        RobustMeanAbsoluteDeviation 1.11 Energy 567 RootMeanSquared 2.77 Entropy 1.27
        Uniformity 0.512""",
    "glcm": """MaximumProbability 0.503 JointAverage 2.14 SumSquares 3.1 JointEntropy 2.4
        DifferenceAverage 1.43 DifferenceVariance 3.06 DifferenceEntropy 1.56 SumAverage 4.29
        SumEntropy 1.92 JointEnergy 0.303 Contrast 5.32 Id 0.677 Idn 0.851 Idm 0.618 Idmn 0.898
        InverseVariance 0.0604 Correlation 0.157 Autocorrelation 5.06 ClusterTendency 7.07
        ClusterShade 16.6 ClusterProminence 145 Imc1 -0.157 Imc2 0.52""",
    "glrlm": """ShortRunEmphasis 0.705 LongRunEmphasis 3.06 LowGrayLevelRunEmphasis 0.603
        HighGrayLevelRunEmphasis 9.7 ShortRunLowGrayLevelEmphasis 0.352
        ShortRunHighGrayLevelEmphasis 8.54 LongRunLowGrayLevelEmphasis 2.39
        LongRunHighGrayLevelEmphasis 17.6 GrayLevelNonUniformity 21.8
        GrayLevelNonUniformityNormalized 0.43 RunLengthNonUniformity 26.9
        RunLengthNonUniformityNormalized 0.513 RunPercentage 0.68 GrayLevelVariance 3.46
        RunVariance 0.574 RunEntropy 2.43""",
    "glszm": """SmallAreaEmphasis 0.255 LargeAreaEmphasis 550 LowGrayLevelZoneEmphasis 0.253
        HighGrayLevelZoneEmphasis 15.6 SmallAreaLowGrayLevelEmphasis 0.0256
        SmallAreaHighGrayLevelEmphasis 2.76 LargeAreaLowGrayLevelEmphasis 503
        LargeAreaHighGrayLevelEmphasis 1490 GrayLevelNonUniformity 1.4
        GrayLevelNonUniformityNormalized 0.28 SizeZoneNonUniformity 1
        SizeZoneNonUniformityNormalized 0.2 ZonePercentage 0.0676 GrayLevelVariance 2.64
        ZoneVariance 331 ZoneEntropy 2.32""",
    "gldm": """SmallDependenceEmphasis 0.045 LargeDependenceEmphasis 109
        LowGrayLevelEmphasis 0.693 HighGrayLevelEmphasis 7.66
        SmallDependenceLowGrayLevelEmphasis 0.00963 SmallDependenceHighGrayLevelEmphasis 0.736
        LargeDependenceLowGrayLevelEmphasis 102 LargeDependenceHighGrayLevelEmphasis 235
        GrayLevelNonUniformity 37.9 DependenceNonUniformity 4.86
        DependenceNonUniformityNormalized 0.0657 GrayLevelVariance 3.05 DependenceVariance 22.1
        DependenceEntropy 4.4""",
    "ngtdm": "Coarseness 0.0296 Contrast 0.584 Busyness 6.54 Complexity 13.5 Strength 0.763",
}


@pytest.fixture(scope="module")
def features():
    return extract_arrays(PHANTOM, MASK, (2, 2, 2), PARAMS)


def three_digits(value):
    return float(f"{value:.3g}")


@pytest.mark.parametrize("group", REFERENCE)
def test_features_have_the_reference_values(features, group):
    words = REFERENCE[group].split()
    expected = dict(zip(words[::2], map(float, words[1::2]), strict=True))
    assert {k: three_digits(features[f"original_{group}_{k}"]) for k in expected} == expected


def test_kurtosis_departs_from_ibsi_by_three(features):
    assert three_digits(features["original_firstorder_Kurtosis"] - 3) == -0.355


def test_axis_lengths_depart_from_ibsi_by_dividing_by_n(features):
    n = MASK.sum()
    lengths = [features[f"original_shape_{axis}AxisLength"] for axis in ("Major", "Minor", "Least")]
    assert [three_digits(length * (n / (n - 1)) ** 0.5) for length in lengths] == [11.4, 9.31, 8.54]


def test_pyradiomics_agrees(features, pyradiomics):
    theirs = pyradiomics.extract(as_image(PHANTOM, (2, 2, 2)), as_image(MASK, (2, 2, 2)), PARAMS)
    assert len(theirs) == 107
    assert disagreements(features, theirs) == {}
