"""Area and volume of a mask's marching-cubes surface (Lorensen and Cline 1987)."""

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.region import Array

# A cube's corners as (z, y, x), numbered by their bit in its case, and the corners of each edge.
CORNERS = np.array([(z, y, x) for z in (0, 1) for y, x in ((0, 0), (0, 1), (1, 1), (1, 0))])
EDGES = np.array(
    [(level + n, level + (n + 1) % 4) for level in (0, 4) for n in range(4)]
    + [(n, n + 4) for n in range(4)]
)
# The classic triangulation of cases 0 to 127, in the variant that pyradiomics 3.0.1 uses, three
# hexadecimal edge numbers to a triangle. Case 255 - n is case n turned inside out.
TRIANGULATION = """
    - 083 190 183198 12a 08312a 92a029 2832a8a98 b23 b2008b 190b23 b2119b98b 3a1ba3 a1008a8ba
    9033b9ba9 98aba8 478 043473 190478 194147173 12a478 34730412a 92a902478 2a9297273479 478b23
    b47b24204 190478b23 47b94bb29192 3a1ba3478 ba114b10447b 4789033b9ba9 47b4b99ba 954 954083
    054015 854835315 12a954 08312a954 2a5542240 2a5325354834 954b23 b2008b954 054015b23
    215258b28548 3a1ba3954 549a1008a8ba 54050ba5bb03 548a58ba8 789579 309539357 780017715 157173
    78957912a 12a309395357 0288258572a5 2a5253357 579789b23 579972209b27 b23018178157 21b17b157
    7895793a1ba3 5705097b0a10ba0 ba003ba50078570 ba557b 65a 08365a 19065a 18319865a 165126
    165126083 965906026 598582526832 b2365a b2008b65a 190b2365a b2119b98b65a 63b653513
    08b0b50515b6 63b036065059 65969bb98 47865a 04347365a 19047865a 19414717365a 478165126
    043473165126 478965906026 739479329596269 b2347865a b47b2420465a 190b2347865a
    47b94bb2919265a 47863b653513 51b5b610b47b04b 47863b036065059 65969b4797b9 a4964a a4964a083
    01aa60640 18316886461a 149124264 149124264083 024426 832824426 b23a4964a b2008ba4964a
    b2301aa60640 64161a148b2118b 964369139b63 18b081b61149641 63b036640 86468b 67a78a89a
    67a0a709a073 67a1a7178018 67a1a7173 126168189678 269129679309739 078706602 273267
    b2367a78a89a 207b2709767a9a7 67a1a7178018b23 b2117ba61167 896678169b63136 09167b
    07870603bb60 67b
"""


def _triangles() -> tuple[Array, Array]:
    """Every triangle's case, and its three vertices within the cube."""
    cases, edges = [], []
    for case, word in enumerate(TRIANGULATION.split()):
        for start in range(0, len(word) - 2, 3):
            triangle = [int(digit, 16) for digit in word[start : start + 3]]
            cases += [case, 255 - case]
            edges += [triangle, triangle[::-1]]
    return np.array(cases), CORNERS[EDGES].mean(axis=1)[edges]


CASE, VERTICES = _triangles()


def area_and_volume(padded: Array, spacing_zyx_mm: Array) -> tuple[float, float]:
    """In mm² and mm³, for a mask with an empty border.

    The volume sums the tetrahedra between the array's corner and each triangle. Both sums are
    linear in the cubes, so each case is measured once and weighted by where and how often it is.
    """
    census = _census(padded.view(np.uint8))[CASE]
    cubes, positions_mm = census[:, 0], census[:, 1:] * spacing_zyx_mm
    a, b, c = (VERTICES * spacing_zyx_mm).transpose(1, 0, 2)
    normal = np.cross(b - a, c - a)
    area = (cubes * np.linalg.norm(normal, axis=1)).sum() / 2
    volume = ((cubes[:, None] * a + positions_mm) * normal).sum() / 6
    return float(area), float(volume)


@kernel
def _census(mask: Array) -> Array:
    """For each case, the number of cubes and the sum of their (z, y, x)."""
    census = np.zeros((256, 4), np.int64)
    cases = np.empty(mask.shape[2] - 1, np.uint8)
    for z in range(mask.shape[0] - 1):
        for y in range(mask.shape[1] - 1):
            cases[:] = 0
            for bit in range(8):
                row = mask[z + CORNERS[bit, 0], y + CORNERS[bit, 1], CORNERS[bit, 2] :]
                for x in range(len(cases)):
                    cases[x] |= row[x] << bit
            for x in range(len(cases)):
                if 0 < cases[x] < 255:
                    census[cases[x], 0] += 1
                    census[cases[x], 1] += z
                    census[cases[x], 2] += y
                    census[cases[x], 3] += x
    return census
