"""Reads the textures of MuJoCo's materials, which it has already decoded or generated."""

import numpy as np
from PIL import Image

from ovphysx.geometry.textures import CUBE_FACES, encoded
from ovphysx.importing.blueprint import TextureFile
from ovphysx.importing.mjcf.model import Compiled

_COLOR_ROLES = 1, 8  # of a material's textures: RGB and RGBA
_QUARTER_TURNS = -1, 1, 2, 0, 0, 0  # that stand the faces of OpenGL's cube upright for Z up


class Textures:
    def __init__(self, compiled: Compiled) -> None:
        self._compiled, self._files = compiled, dict[int, TextureFile]()

    def of(self, geom: int) -> TextureFile | None:
        model = self._compiled.model
        material = model.geom_matid[geom]
        if material < 0 or (texture := int(model.mat_texid[material, _COLOR_ROLES].max())) < 0:
            return None
        if texture not in self._files:
            self._files[texture] = self._file(texture)
        file, repeat, size = self._files[texture], model.mat_texrepeat[material], model.geom_size[geom, :2]
        kind = self._compiled.word("Geom", model.geom_type[geom])
        if file.faces > 1:
            return file
        if kind == "plane":  # which is endless here, with a repeat for each metre
            repeat = repeat / 2 / np.where(model.mat_texuniform[material] | (size == 0), 1, size)
        elif kind == "mesh" and model.mesh_texcoordadr[model.geom_dataid[geom]] >= 0:
            return file
        elif model.mat_texuniform[material]:
            repeat = repeat * np.where(size > 0, size, size[0])
        return file._replace(repeat=tuple(repeat.tolist()))

    def _file(self, texture: int) -> TextureFile:
        model, name = self._compiled.model, self._compiled.name("texture", texture)
        if name in self._compiled.unread_textures:
            return TextureFile(self._compiled.unread_textures[name])
        shape = model.tex_height[texture], model.tex_width[texture], model.tex_nchannel[texture]
        pixels = model.tex_data[model.tex_adr[texture] :][: np.prod(shape)].reshape(shape)
        pixels = pixels[..., :3] if shape[2] >= 3 else pixels[..., 0]
        if model.tex_type[texture] == 0 or shape[0] != CUBE_FACES * shape[1]:
            return TextureFile(name, encoded(Image.fromarray(pixels)))
        faces = map(np.rot90, np.split(pixels, CUBE_FACES), _QUARTER_TURNS)
        return TextureFile(name, encoded(Image.fromarray(np.concatenate(list(faces)))), faces=CUBE_FACES)
