"""Images that are laid on surfaces."""

import io
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import UnidentifiedImageError

from ovphysx.description import Floats

MOST_SIDE = 2048  # pixels; a larger image is scaled down
CUBE_FACES = 6


@dataclass(frozen=True, eq=False)
class Image:
    pixels: NDArray[np.uint8]  # [faces, rows, columns, RGB]. A cube's faces look along +x, -x, +y, -y, +z and -z


class Texture(NamedTuple):
    image: Image
    repeat: tuple[float, float] = (1.0, 1.0)


def decoded(content: bytes, faces: int = 1) -> Image:
    """The faces are stacked in the file. Raises a ValueError if it is no image."""
    try:
        with Pillow.open(io.BytesIO(content)) as file:
            picture = file.point(lambda value: value / 257) if file.mode == "I;16" else file
            size = min(file.width, MOST_SIDE), min(max(file.height // faces, 1), MOST_SIDE)
            pixels = np.asarray(picture.convert("RGB").resize((size[0], faces * size[1]), Pillow.Resampling.BOX))
    except UnidentifiedImageError:
        raise ValueError("it is no image of a known format") from None
    except (OSError, SyntaxError, Pillow.DecompressionBombError) as error:
        raise ValueError(str(error)) from None
    return Image(pixels.reshape(faces, size[1], size[0], 3))


def encoded(picture: Pillow.Image) -> bytes:
    """As a PNG file."""
    picture.convert("RGB").save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def box_projection(places: Floats, normals: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """As in kernels/rendering/textures.cuh: coordinates about an image's centre, and the face of a cube.

    `places` are [t, 3, 3], from -1 to 1 within a skin's bounds, and `normals` [t, 3].
    """
    axis = 2 - np.abs(normals[:, ::-1]).argmax(axis=1)
    is_back = np.take_along_axis(normals, axis[:, None], 1)[:, 0] < 0
    columns = np.array([(1, 2), (0, 2), (0, 1)])[axis]
    uvs = np.take_along_axis(places, columns[:, None], 2) / 2
    uvs[..., 0] *= np.where(is_back ^ (axis == 1), -1, 1)[:, None]
    return uvs, 2 * axis + is_back
