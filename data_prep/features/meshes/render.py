"""Draw a mesh on the CPU, from the front, a little to the right and from above."""

import numba
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, laplace
from scipy.spatial.transform import Rotation

from data_prep.features.meshes.surface import Surface

VIEW = Rotation.from_euler("yx", [-32, 22], degrees=True).as_matrix()
LIGHT = np.array([-0.4, 0.7, 0.6])


def render(surface: Surface, side: int) -> Image.Image:
    size = 2 * side  # drawn large and scaled down, for smooth edges
    corners = surface.triangles @ VIEW.T
    low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    corners = (corners - (low + high) / 2) * (0.86 * size / (high - low)[:2].max()) + size / 2
    faces, weights, depths = _rasterise(corners, size)
    drawn = faces >= 0

    normals = surface.normals[faces[drawn]] @ VIEW.T
    normals *= np.where(normals[:, 2:] < 0, -1, 1)  # either side of a face may be its outside
    light = 0.5 + 0.52 * (normals @ LIGHT).clip(0)
    # Shade hollows and outline steps, or a white shape would be lost on the white ground.
    depths[~drawn] = depths[drawn].min(initial=size) - size / 20
    hollow = ((gaussian_filter(depths, size / 80) - depths) / (size / 25)).clip(0, 1)
    outline = (np.abs(laplace(depths)) / (size / 60)).clip(0, 1)
    light *= ((1 - 0.25 * hollow) * (1 - 0.5 * outline))[drawn]

    pixels = np.full((size, size, 3), 255, np.uint8)
    pixels[drawn] = 255 * (surface.colours(faces[drawn], weights[drawn]) * light[:, None]).clip(0, 1)
    return Image.fromarray(pixels[::-1]).reduce(2)


@numba.njit(cache=True, nogil=True)
def _rasterise(triangles: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pixel: the nearest face or -1, the barycentric weights on it, and its height over the page."""
    faces, weights = np.full((size, size), -1), np.zeros((size, size, 3), np.float32)
    depths = np.full((size, size), -np.inf)
    for face in range(len(triangles)):
        (ax, ay, az), (bx, by, bz), (cx, cy, cz) = triangles[face]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if abs(area) < 1e-12:
            continue
        for y in range(int(min(ay, by, cy)), int(max(ay, by, cy)) + 1):
            for x in range(int(min(ax, bx, cx)), int(max(ax, bx, cx)) + 1):
                a = ((bx - x) * (cy - y) - (cx - x) * (by - y)) / area
                b = ((cx - x) * (ay - y) - (ax - x) * (cy - y)) / area
                c = 1 - a - b
                depth = a * az + b * bz + c * cz
                if min(a, b, c) > -1e-9 and depth > depths[y, x]:
                    faces[y, x], depths[y, x] = face, depth
                    weights[y, x] = a, b, c
    return faces, weights, depths
