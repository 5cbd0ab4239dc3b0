"""The picture of a simulation or a recording: its worlds apart, and a camera that frames and follows."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.geometry.skins import Skin, square_skin
from ovphysx.model.table import Column
from ovphysx.rendering.pieces import EVERY_WORLD, STATIC, Framing, Piece, are_covered, bounds, with_copies
from ovphysx.view.canvas import Canvas
from ovphysx.view.grid import Grid
from ovphysx.view.page import Page

_ALL, _ROOT = "All", "/scene"
_GROUND_COLOR, _GROUND_RADII = (0.6, 0.62, 0.65), 20.0
_GROUND_DEPTH = 1e-3  # of its width


class Display:
    """To follow a body, the whole picture is moved by `shift`, so the browser keeps control of its camera."""

    def __init__(self, page: Page) -> None:
        self._page, gui = page, page.server.gui
        self._root, self.shift = page.server.scene.add_frame(_ROOT, show_axes=False), np.zeros(3)
        self._choice = gui.add_dropdown("World", (_ALL,))
        self._follows = gui.add_checkbox("Follow", True, hint="Keep the selected body, or else a free robot, in view")
        gui.add_button("Frame", hint="Fit the selected body, or else all that moves, into view").on_click(
            self._ask_to_frame
        )
        self._frames, self._labels = dict[int, Any](), dict[int, Any]()
        self._canvas: Canvas | None = None
        self._followed: tuple[int, Floats] | None = None
        self._wants_frame, self._alone = False, _ALL

    @property
    def worlds(self) -> Column:
        """Those that are drawn."""
        return self.grid.worlds if self._alone == _ALL else np.array([int(self._alone)])

    def node_of(self, world: int) -> str:
        """The name of the frame that moves with a world."""
        if world not in self._frames:
            self._frames[world] = self._page.server.scene.add_frame(f"{_ROOT}/world_{world}", show_axes=False)
        return str(self._frames[world].name)

    def show(
        self,
        pieces: list[Piece],
        parents: Floats,
        grid: Grid,
        on_batch: Callable[[Any, Column], None] = lambda *_: None,
    ) -> None:
        """Draws other pieces. With another grid, browsers that connect from now on first see what moves."""
        self._pieces = with_copies(pieces, grid.worlds) if grid.has_copies else pieces
        self._on_batch, self._owners = on_batch, np.full(len(parents) + 1, EVERY_WORLD)
        self._owners[[piece.parent for piece in pieces]] = [piece.world for piece in pieces]
        is_new, self.grid, self._owners = grid is not getattr(self, "grid", None), grid, self._owners[:-1]
        if is_new:
            grid.fit(self._pieces, parents)
            self._choice.options, self._choice.visible = (_ALL, *map(str, grid.worlds)), len(grid.worlds) > 1
            self._alone, self._followed = self._choice.value, None
            self._add_labels()
        self._rebuild(parents)
        if is_new:
            centre, radius = np.split(self._sphere(parents, None), [3])
            self._page.start_at(grid.up_axis, centre + self.shift, float(radius[0]), self._radius)

    def move(
        self,
        parents: Floats,
        skins: Mapping[int, Skin],
        scales: Floats | None = None,
        selected: Collection[int] | None = None,
        followed: int | None = None,
    ) -> None:
        """`selected` and `followed` are among the parents."""
        if self._choice.value != self._alone:
            self._alone, self._wants_frame, selected = self._choice.value, True, None
            self._rebuild(parents)
        self.grid.grow(parents[:, :3], self._owners)
        offsets, drawn = self.grid.offsets, self.worlds
        for world in self.grid.worlds.tolist():
            self._frames[world].position, self._frames[world].visible = offsets[world], world in drawn
        assert self._canvas
        self._canvas.move(parents, offsets, skins, scales)
        self._follow(followed if self._follows.value else None, parents, offsets)
        if self._wants_frame:
            self._wants_frame, sphere = False, self._sphere(parents, selected, skins)
            self._page.frame(sphere[:3] + self.shift, float(sphere[3]))

    def restart(self) -> None:
        self.grid.restart()
        self._followed, self._wants_frame = None, self._wants_frame or bool(self.shift.any())

    def label(self, remarks: Mapping[int, str]) -> None:
        for world, label in self._labels.items():
            label.text = ", ".join(filter(None, (f"World {world}", remarks.get(world))))

    async def _ask_to_frame(self, _: Any) -> None:
        self._wants_frame = True

    def _follow(self, parent: int | None, parents: Floats, offsets: Floats) -> None:
        before, self._followed = self._followed, None
        if parent is not None and np.isfinite(place := parents[parent, :3] + offsets[self._owners[parent]]).all():
            self._followed = parent, place
            if before and before[0] == parent:
                self._root.position = self.shift = self.shift + before[1] - place

    def _drawn_pieces(self) -> list[Piece]:
        worlds = {*self.worlds.tolist(), EVERY_WORLD}
        return [piece for piece in self._pieces if piece.world in worlds]

    def _sphere(
        self, parents: Floats, selected: Collection[int] | None, skins: Mapping[int, Skin] | None = None
    ) -> Floats:
        offsets, pieces = self.grid.offsets, self._drawn_pieces()
        pieces = [piece for piece in pieces if selected and piece.parent in selected] or pieces
        nodes = [
            (skins or {}).get(it.deformable, it.skin).points + offsets[it.world]
            for it in pieces
            if it.deformable is not None and it.skin
        ]
        return Framing(pieces).sphere(
            parents + np.pad(offsets[self._owners], ((0, 0), (0, 4))), np.vstack([np.zeros((0, 3)), *nodes])
        )

    def _rebuild(self, parents: Floats) -> None:
        old, pieces = self._canvas, self._drawn_pieces()
        size = float(np.linalg.norm(np.ptp(bounds(pieces, parents), axis=0))) / 2
        self._radius = max(size, float(self._sphere(parents, None)[3]))
        pieces += self._grounds(pieces)
        self._canvas = Canvas(self._page.server.scene, _ROOT, pieces, parents, self._radius, self._on_batch)
        if old:
            old.remove()

    def _grounds(self, pieces: list[Piece]) -> list[Piece]:
        """A square of each plane that has a texture, or that is one world's among several."""
        is_tiled, squares = len(self.worlds) > 1, []
        for plane in (piece for piece in pieces if piece.skin is None and piece.parent == STATIC):
            is_tile = is_tiled and plane.world != EVERY_WORLD
            if is_tile or plane.texture:
                half = min(self.grid.first_width, self.grid.spacing) / 2 if is_tile else _GROUND_RADII * self._radius
                x, y, _, *_ = poses.relative(plane.pose, np.r_[self.grid.centre_of(plane.world), poses.IDENTITY[3:]])
                skin = _square(round(x, 4), round(y, 4), half, _GROUND_DEPTH * min(half, self._radius), self._squares)
                squares.append(plane._replace(skin=skin, color=plane.color or _GROUND_COLOR, shape=-1))
        floors = [piece for piece in pieces if piece.skin and piece.parent == STATIC and piece.deformable is None]
        return [
            it
            for it, is_covered in zip(squares, are_covered(squares, floors), strict=True)
            if it.texture or not is_covered
        ]

    def _add_labels(self) -> None:
        for label in self._labels.values():
            label.remove()
        self._labels, self._squares = {}, dict[tuple[float, ...], Skin]()
        for world in self.grid.worlds.tolist():
            node = self.node_of(world)
            if len(self.grid.worlds) > 1:
                place = self.grid.corner_of(world)
                self._labels[world] = self._page.server.scene.add_label(
                    f"{node}/label", f"World {world}", position=place
                )


def _square(x: float, y: float, half: float, depth: float, known: dict[tuple[float, ...], Skin]) -> Skin:
    """With a plane's own texture coordinates. Those that are alike are one skin, and so one batch."""
    if (key := (x, y, half, depth)) not in known:
        skin = square_skin(half, half)
        points = skin.points + np.array([x, y, -depth])
        known[key] = replace(skin, points=points, uvs=points[skin.triangles, :2])
    return known[key]
