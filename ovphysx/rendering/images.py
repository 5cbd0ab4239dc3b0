"""The tables of kernels/rendering/textures.cuh: the mipmaps of all images, which all worlds share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image as Pillow

from ovphysx.geometry.textures import Image
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.render_records import IMAGE
from ovphysx.tensors.storage import dtype_of

_MOST_TEXELS = 2**31 - 1


def packed(colors: ArrayLike) -> NDArray[np.int32]:
    """One word for each RGB colour of bytes."""
    return np.asarray((np.asarray(colors).astype(np.int32) << np.array([0, 8, 16], np.int32)).sum(-1, dtype=np.int32))


class Mipmaps:
    def __init__(self) -> None:
        self._numbers: dict[Image | None, int] = {None: 0}
        self._levels, self._texels = [(0, 1, 1, 0, 1)], [packed([[255] * 3])]

    def __len__(self) -> int:
        return len(self._numbers)

    def number_of(self, image: Image | None) -> int:
        """Adds the image if it is new."""
        if image is not None and image not in self._numbers:
            faces, height, width, _ = image.pixels.shape
            first, smaller = sum(map(len, self._texels)), max(width, height).bit_length() - 1
            if first + 2 * faces * height * width > _MOST_TEXELS:
                raise PhysXValueError(f"the textures have more than {_MOST_TEXELS:,} texels together")
            self._numbers[image], pictures = len(self._levels), [Pillow.fromarray(face) for face in image.pixels]
            for level in range(smaller + 1):
                size = max(width >> level, 1), max(height >> level, 1)
                pictures = [picture.resize(size, Pillow.Resampling.BOX) for picture in pictures]
                self._levels.append((first, *size, smaller - level, faces))
                self._texels.append(packed(np.stack([np.asarray(picture) for picture in pictures])).ravel())
                first += len(self._texels[-1])
        return self._numbers[image]

    def tables(self) -> tuple[NDArray[Any], NDArray[np.int32]]:
        return np.array(self._levels, dtype_of(IMAGE)), np.concatenate(self._texels)
