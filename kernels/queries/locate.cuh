// Places the shapes between steps, for queries. Their bounds go where a step keeps its own, and share its trees.
#pragma once
#include "collision/broad/search.cuh"

// What Python has put into `request`: 64-bit words, in the order of the struct's members.
template <class Request> DEVICE const Request& request_of(const Fields& f) {
  static_assert(sizeof(Request) <= 8 * REQUEST_WIDTH, "the field table gives a request too few words");
  return *reinterpret_cast<const Request*>(f.request);
}

DEVICE BasisT<float> axes_of(const Located& shape) { return {shape.x, shape.y, shape.z}; }

// A static shape gets the very bounds that a step gives it: the shared ones are not placed again.
STAGE void locate_shapes(const Fields& f, const Tile& tile, Batch shapes) {
  const ShapeLanes shape = gather(f.shape, shapes.index);
  const SurfaceLanes surface = gather(f.surface, shapes.index);
  const Mask attached = shape.body >= 0, is_plane = shape.kind == int(ShapeKind::PLANE);
  PlacedLanes placed{shape.position,      shape.radius, shape.rotation,        shape.half_extents,
                     surface.rest_offset, zero3(),      surface.contact_offset};
  if (uses(f, Feature::CONTACT_LAWS)) add_margins(f, shapes.index, placed.rest_offset, placed.reach);
  Int flags = absence_of(shape.kind);
  if (any(attached)) {
    const Int body = select(attached, shape.body, Int(tile.first_body));
    BodyStateLanes state = gather(f.state, body);
    if (is_shared_tile(f, tile)) state.position += gather(f.world, gather(f.body, body).world).origin;
    flags = select(attached, gather(f.body_flags, body), flags);
    attach(placed, attached, is_plane, state);
    placed.rest_offset = select(attached, Real(0.0f), placed.rest_offset);
  }
  const Basis axes = basis_of(placed.rotation);
  scatter(f.located, shapes.index, shapes.active, LocatedLanes{placed.position, axes.x, axes.y, axes.z});
  store_bounds(f, shapes, placed, is_plane, flags);
}
