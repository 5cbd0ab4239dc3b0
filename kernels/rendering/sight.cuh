// What rays meet among the pieces of a world. With ANY, only whether they meet anything.
#pragma once
#include "rendering/meshes.cuh"

struct Sight {
  Real distance;     // until there is a hit: how far to look
  Int piece, facet;  // -1 for none, and 0 but on a mesh
  Vec3 detail;  // on a mesh, the weights of the facet's corners; else the normal in the piece's frame, of any length

  DEVICE void take(Mask lanes, Real by, int other, Int part, Vec3 more) {
    distance = select(lanes, by, distance), piece = select(lanes, Int(other), piece);
    facet = select(lanes, part, facet), detail = select(lanes, more, detail);
  }
};

// A ray passes out of a solid that it starts in or on.
DEVICE void look_at_solid(const Piece& piece, int number, const Rays& rays, Mask lanes, Sight& sight) {
  const Vec3 rows[3] = {in_lanes(piece.to_unit[0]), in_lanes(piece.to_unit[1]), in_lanes(piece.to_unit[2])};
  const Rays unit{times_rows(rows, rays.origin), times_rows(rows, rays.direction)};
  const float taper = piece.form == Form::CONE ? 0.5f : 0.0f;
  const Crossing crossing = piece.form == Form::ROUND ? cross_round(unit, piece.half_length, 1.0f)
                            : piece.form == Form::BOX ? cross_box(unit, splat(1.0f))
                                                      : cross_turned(unit, 1.0f - taper, taper);
  lanes = lanes && crossing.enter <= crossing.exit && crossing.enter > 0.0f && crossing.enter < sight.distance;
  if (!any(lanes)) return;
  const Vec3 normal = times_columns(rows, crossing.normal);
  const Real slack = SURFACE_SLACK * greatest(magnitudes(rays.origin));
  lanes = lanes && square(crossing.enter * dot(rays.direction, normal)) > square(slack) * length_squared(normal);
  sight.take(lanes, crossing.enter, number, 0, normal);
}

template <bool ANY> SLOW_PATH void look_at_mesh(const Picture& picture, int number, const Rays& rays, Mask lanes,
                                                bool is_one_sided, Sight& sight) {
  const Piece& piece = picture.pieces[number];
  const Vec3 rate = inverse_of(rays.direction), start = in_lanes(piece.center) - rays.origin;
  const Vec3 reach =
      signs(rate) * (in_lanes(piece.half_extents) + slack_at(magnitudes(start) + in_lanes(piece.half_extents)));
  lanes = lanes && comes_within(greatest((start - reach) * rate), least((start + reach) * rate), sight.distance);
  for_each_lane(lanes, [&](int i) {
    MeshHit hit{lane(sight.distance, i), 0, 0.0f, 0.0f};
    const MeshRay ray(of_lane(rays.origin, i), of_lane(rays.direction, i));
    if (cast_at_visual<ANY>(picture, piece, ray, is_one_sided, hit))
      sight.take(lane_numbers() == i, hit.distance, number, hit.facet, {1.0f - hit.u - hit.v, hit.u, hit.v});
  });
}

template <bool ANY>
SLOW_PATH Sight look(const Fields& f, const Picture& picture, int world, const Rays& rays, Mask lanes, Real limit) {
  constexpr int RUN = 32;
  const View& view = *picture.view;
  const BoundsArray bounds = picture.bounds_in(world);
  Sight sight{limit, -1, 0, zero3()};
  const RayPacket packet(rays, lanes, sight.distance, LEAST_PACKET_LEAVES + 1);
  for (int first = 0; first < view.pieces; first += RUN) {
    for (unsigned left = bounds.hits(packet, first, min_of(view.pieces - first, RUN)); left; left &= left - 1) {
      const int number = first + lowest_bit(left);
      const Piece& piece = picture.pieces[number];
      Mask near = piece.form == Form::PLANE ? lanes : packet.near(bounds, number);
      if (!any(near = ANY ? near && sight.piece < 0 : near)) continue;
      const uint64 own = picture.first_of(world) + number;
      const PlacedPiece& placed = picture.placed[own];
      const Vec3 rows[3] = {in_lanes(placed.rows[0]), in_lanes(placed.rows[1]), in_lanes(placed.rows[2])};
      const Vec3 offset = rays.origin - in_lanes(placed.position);
      if (piece.form == Form::PLANE) {
        const Real height = dot(rows[2], offset), distance = -height / dot(rows[2], rays.direction);
        sight.take(near && height > 0.0f && distance > 0.0f && distance < sight.distance, distance, number, 0,
                   {0.0f, 0.0f, 1.0f});
      } else if (piece.form == Form::DEFORMABLE) {
        Hits hits{sight.distance, zero3(), -1, -1};
        cast_at_deformable(f, picture.copies[own].shape, rays, near, hits);
        sight.take(hits.shape >= 0, hits.distance, number, 0, hits.normal);
      } else if (const Rays local{times_rows(rows, offset), times_rows(rows, rays.direction)};
                 piece.form == Form::MESH) {
        // A camera looks out of the housing that it is mounted in.
        const bool is_housing = view.carrier >= 0 && picture.copies[number].body == view.carrier;
        look_at_mesh<ANY>(picture, number, local, near, !ANY && (piece.is_one_sided || is_housing), sight);
      } else {
        look_at_solid(piece, number, local, near, sight);
      }
    }
  }
  return sight;
}
