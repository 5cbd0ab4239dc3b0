// Support mappings, s(d) = argmax of d.x over the shape (van den Bergen 1999). A convex shape is a core, which may be
// as little as a segment or a point, inflated by a radius.
#pragma once
#include "collision/narrow/support_map.cuh"
#include "collision/narrow/manifold.cuh"

template <class R> using MaskOf = decltype(R() < R());

template <class R, class I> struct CoreT {
  const Fields& f;
  I kind, shape;
  I first_cell, cells_per_side;  // of a hull
  Vec3T<R> position, half, stretch;
  BasisT<R> axes;  // of a triangle: its corners

  DEVICE CoreT(const Fields& fields, I index, const PlacedT<R, I>& placed, Vec3T<R> origin)
      : f(fields),
        kind(gather(f.shape, index).kind),
        shape(index),
        first_cell(0),
        cells_per_side(0),
        position(placed.position - origin),
        half(placed.half_extents),
        stretch(gather(f.sizing, index).stretch),
        axes(basis_of(placed.rotation)) {
    if (!any(is(ShapeKind::HULL))) return;
    const HullT<R, I> hull = gather(f.hull, select(is(ShapeKind::HULL), gather(f.shape, index).asset, I(0)));
    first_cell = hull.first_cell, cells_per_side = hull.cells_per_side;
  }

  DEVICE CoreT(const Fields& fields, Vec3T<R> a, Vec3T<R> b, Vec3T<R> c)
      : f(fields),
        kind(int(ShapeKind::TRIANGLE)),
        shape(0),
        first_cell(0),
        cells_per_side(0),
        position(R(1.0f / 3.0f) * (a + b + c)),
        half(),
        stretch(),
        axes{a, b, c} {}

  // One lane of a batch.
  template <class Lanes> DEVICE CoreT(const Lanes& lanes, int i)
      : f(lanes.f),
        kind(lane(lanes.kind, i)),
        shape(lane(lanes.shape, i)),
        first_cell(lane(lanes.first_cell, i)),
        cells_per_side(lane(lanes.cells_per_side, i)),
        position(of_lane(lanes.position, i)),
        half(of_lane(lanes.half, i)),
        stretch(of_lane(lanes.stretch, i)),
        axes{of_lane(lanes.axes.x, i), of_lane(lanes.axes.y, i), of_lane(lanes.axes.z, i)} {}

  DEVICE MaskOf<R> is(int which) const { return kind == which; }
  DEVICE Vec3T<R> to_world(Vec3T<R> local) const { return position + axes.to_world(local); }
  DEVICE Vec3T<R> triangle_normal() const { return normalized(cross(axes.y - axes.x, axes.z - axes.x)); }

  // The core's farthest point in a direction. Only the `wanted` lanes mean anything.
  SLOW_PATH Vec3T<R> support(const Vec3T<R>& direction, MaskOf<R> wanted = !MaskOf<R>{}) const {
    const Vec3T<R> local = axes.to_local(direction);
    if (any(is(ShapeKind::TRIANGLE))) {  // a batch has only triangles, or none
      return select(local.x >= local.y && local.x >= local.z, axes.x, select(local.y >= local.z, axes.y, axes.z));
    }
    Vec3T<R> point = signs(local) * half;
    if (const MaskOf<R> hulls = wanted && is(ShapeKind::HULL); any(hulls))
      point = select(hulls, stretch * support_points(f, cell_towards(local), stretch * local, hulls), point);
    if (const MaskOf<R> cones = is(ShapeKind::CONE), rims = wanted && (is(ShapeKind::CYLINDER) || cones); any(rims)) {
      const Vec3T<R> rim = on_rim(select(cones, R(-1.0f), sign_of(local.x)), rim_direction(local));
      const MaskOf<R> at_tip = cones && !(dot(rim, local) > half.x * local.x);
      point = select(rims, select(at_tip, Vec3T<R>{half.x, 0.0f, 0.0f}, rim), point);
    }
    if (const MaskOf<R> ovals = wanted && is(ShapeKind::OVAL); any(ovals))
      point = select(ovals, on_oval(sign_of(local.x), local), point);
    return to_world(point);
  }

  DEVICE I cell_towards(Vec3T<R> local) const { return support_cell(first_cell, cells_per_side, stretch * local); }

  // Where on a rim, as a point of the unit circle in y and z.
  DEVICE Vec3T<R> rim_direction(Vec3T<R> local) const {
    const Vec3T<R> across{0.0f, half.y * local.y, half.z * local.z};
    return select(length_squared(across) > TINY, normalized(across), Vec3T<R>{0.0f, 1.0f, 0.0f});
  }
  DEVICE Vec3T<R> on_rim(R end, Vec3T<R> around) const { return half * Vec3T<R>{end, around.y, around.z}; }

  DEVICE Vec3T<R> on_oval(R end, Vec3T<R> local) const {
    const SizingT<R, I> sizing = gather(f.sizing, shape);
    return stretch * (end * sizing.half_extents + sizing.radius * normalized(stretch * local));
  }
};
using Core = CoreT<float, int>;
using CoreLanes = CoreT<Real, Int>;
