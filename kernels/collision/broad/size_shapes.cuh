// Gives a shape its present size, from its loaded size and the factor that was written. Hulls and meshes keep their
// vertices, which clones share, and are stretched as they are read.
#pragma once
#include "core/tile.cuh"

DEVICE void size_shape(const Fields& f, int index) {
  Sizing& sizing = f.sizing[index];
  Shape& shape = f.shape[index];
  if (sizing.kind == ShapeKind::PLANE) return;
  Float3 factor = sizing.factor;
  for (int turn = 0; turn < sizing.axis; ++turn) factor = {factor.y, factor.z, factor.x};
  const Float3 stretch = sizing.stretch = sizing.loaded_stretch * factor;
  const bool oval = sizing.kind <= ShapeKind::CAPSULE && least(stretch) != greatest(stretch);
  shape.kind = oval ? int(ShapeKind::OVAL) : sizing.kind;
  shape.half_extents = stretch * (sizing.half_extents + splat(oval ? sizing.radius : 0.0f));
  shape.radius = oval ? 0.0f : stretch.x * sizing.radius;
  if (shape.body >= 0)
    shape.position = sizing.position + rotate(shape.rotation, (factor - splat(1.0f)) * sizing.center);
  f.surface[index].size = least(factor) * sizing.size;
}

STAGE void size_shapes(const Fields& f, const Tile&, int shape) { size_shape(f, shape); }
