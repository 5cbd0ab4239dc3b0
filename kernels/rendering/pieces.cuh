// Places the visible pieces of each world. All is in the frame of that world. See docs/design/rendering.md.
#pragma once
#include "queries/rays.cuh"

struct Picture {
  const View* view;
  const Piece* pieces;
  const PieceCopy* copies;  // [worlds, pieces], as the next is
  PlacedPiece* placed;
  float* bounds;  // [worlds, 6, pieces]
  const float *nodes, *leaves;
  const ShadedFacet* facets;
  const Image* images;
  const int* texels;
  const Light* lights;  // [worlds, lights]
  const Pose* cameras;
  byte* color;  // each of the four images may be null
  float* depth;
  Vertex* normals;
  int* labels;

  DEVICE uint64 first_of(int world) const { return uint64(world) * view->pieces; }
  DEVICE BoundsArray bounds_in(int world) const { return {bounds + 6 * first_of(world), uint64(view->pieces)}; }
};

template <class T> DEVICE Vec3T<T> times_rows(const Vec3T<T> (&rows)[3], Vec3T<T> a) {
  return {dot(rows[0], a), dot(rows[1], a), dot(rows[2], a)};
}

// A normal goes the other way than a point does.
template <class T> DEVICE Vec3T<T> times_columns(const Vec3T<T> (&rows)[3], Vec3T<T> a) {
  return a.x * rows[0] + a.y * rows[1] + a.z * rows[2];
}

namespace over {
DEVICE Range pieces(const Fields& f, const Tile&) {
  const View& view = *request_of<Picture>(f).view;
  return {0, view.worlds * view.pieces};
}
}  // namespace over

STAGE void place_piece(const Fields& f, const Tile&, int index) {
  const Picture& picture = request_of<Picture>(f);
  const int count = picture.view->pieces, world = index / count, own = index % count;
  const Piece& piece = picture.pieces[own];
  const PieceCopy& copy = picture.copies[index];
  Float3 position = piece.position, scale = splat(1.0f), low = splat(-INFINITE), high = splat(INFINITE);
  QuatT<float> rotation = piece.rotation;
  if (copy.body >= 0) {
    const BodyState& body = f.state[copy.body];
    position = body.position + rotate(body.rotation, position), rotation = body.rotation * rotation;
  }
  if (piece.is_shared)
    position += (copy.body >= 0 ? f.world[f.body[copy.body].world].origin : Float3{}) - f.world[world].origin;
  const BasisT<float> axes = basis_of(rotation);
  if (piece.form == Form::DEFORMABLE) {
    low = shape_bounds(f).corner(0, copy.shape), high = shape_bounds(f).corner(3, copy.shape);
  } else if (piece.form != Form::PLANE) {
    if (copy.shape >= 0) scale = f.sizing[copy.shape].factor;
    for (int turn = 0; turn < piece.axis; ++turn) scale = {scale.y, scale.z, scale.x};
    const Float3 middle = position + axes.to_world(scale * piece.center),
                 half = axes.extent_of(scale * piece.half_extents);
    const Float3 reach = half + slack_at(magnitudes(middle) + half);
    low = middle - reach, high = middle + reach;
  }
  if (!is_finite(low) || !is_finite(high)) low = splat(INFINITE), high = splat(-INFINITE);
  picture.placed[index] = {position, {(1.0f / scale.x) * axes.x, (1.0f / scale.y) * axes.y, (1.0f / scale.z) * axes.z}};
  store_bounds(picture.bounds + 6 * picture.first_of(world), count, own, low, high);
}
