// A pinhole camera in each world, with a ray for each pixel. Colour follows Lambert's law: the albedo, times the
// ambient light plus each unshadowed light's strength times its cosine.
#pragma once
#include "rendering/sight.cuh"
#include "rendering/textures.cuh"

// The surfaces that rays have met. The lanes of misses hold those of piece 0.
struct Spots {
  Mask lanes;
  Vec3 position, normal, flat_normal;  // the normals face the rays
  Vec3 color;
  Real bulge;
  Int label;

  DEVICE Spots(const Picture& picture, int world, const Rays& rays, const Sight& sight)
      : lanes(sight.piece >= 0), position(rays.at(sight.distance)) {
    const Int number = max_of(sight.piece, Int(0));
    const PieceLanes piece = gather(picture.pieces, number);
    const PlacedPieceLanes placed = gather(picture.placed + picture.first_of(world), number);
    const PieceCopyLanes copy = gather(picture.copies + picture.first_of(world), number);
    const Vec3 rates{length(placed.rows[0]), length(placed.rows[1]), length(placed.rows[2])};
    Vec3 flat = sight.detail, smooth = flat;
    TexturePlace own{0.0f, 0.0f, 0.0f, 0};
    color = copy.color, label = select(lanes, piece.label, Int(0)), bulge = 0.0f;
    if (const Mask on_mesh = sight.facet > 0; any(on_mesh)) {
      const ShadedFacetLanes facet = gather(picture.facets, sight.facet);
      const Vec3 tints[3] = {unpacked(facet.colors[0]), unpacked(facet.colors[1]), unpacked(facet.colors[2])};
      flat = select(on_mesh, facet.normal, flat),
      smooth = select(on_mesh, times_columns(facet.normals, sight.detail), smooth);
      color = select(on_mesh, color * times_columns(tints, sight.detail), color);
      bulge = select(on_mesh, facet.bulge / least(rates), bulge);
      own = {dot(sight.detail, {facet.u[0], facet.u[1], facet.u[2]}),
             dot(sight.detail, {facet.v[0], facet.v[1], facet.v[2]}),
             select(on_mesh, facet.density * greatest(rates), Real(0.0f)), 0};
    }
    flat_normal = unit_vector(times_columns(placed.rows, flat));
    const Real cosine = dot(flat_normal, rays.direction), side = select(lanes, -sign_of(cosine), Real(0.0f));
    flat_normal = side * flat_normal, normal = side * unit_vector(times_columns(placed.rows, smooth));
    const Mask textured = lanes && copy.image > 0;
    if (!picture.color || !any(textured)) return;
    const Vec3 per_half = reciprocals(greater(piece.half_extents, splat<Real>(TINY)));
    const TexturePlace box = box_projection(
        per_half * (times_rows(placed.rows, position - placed.position) - piece.center), flat, per_half * rates);
    const Mask is_mapped = own.density > 0.0f;
    const TexturePlace place{
        select(is_mapped, copy.repeat[0] * own.u, copy.repeat[0] * box.u + 0.5f),
        select(is_mapped, copy.repeat[1] * own.v, copy.repeat[1] * box.v + 0.5f),
        select(is_mapped, own.density, box.density) * max_of(magnitude(copy.repeat[0]), magnitude(copy.repeat[1])),
        box.face};
    const float spread = picture.view->intrinsics[0] * float(picture.view->samples);
    const Real footprint = sight.distance / (spread * max_of(magnitude(cosine), Real(LEAST_TEXTURE_COSINE)));
    color =
        select(textured, color * texture_color(picture, select(textured, copy.image, Int(0)), place, footprint), color);
  }
};

DEVICE Vec3 light_on(const Fields& f, const Picture& picture, int world, const Spots& spots, Real distance) {
  const View& view = *picture.view;
  // From the flat facet itself, its neighbours would shade a surface that looks smooth.
  const Real lift = SHADOW_LIFT * (greatest(magnitudes(spots.position)) + distance) + spots.bulge;
  Vec3 total = zero3();
  for (int i = 0; i < view.lights; ++i) {
    const Light& light = picture.lights[uint64(world) * view.lights + i];
    Real amount = 1.0f;
    if (light.kind != LightKind::AMBIENT) {
      const bool is_point = light.kind == LightKind::POINT;
      const Vec3 way = is_point ? in_lanes(light.place) - spots.position : in_lanes(light.place),
                 towards = normalized(way);
      const Real squared = is_point ? max_of(length_squared(way), Real(TINY)) : Real(1.0f);
      amount = dot(spots.normal, towards) / squared;
      Mask lit = spots.lanes && amount > 0.0f;
      if (view.has_shadows && light.casts_shadows && any(lit)) {
        const Rays rays{spots.position + lift * spots.flat_normal, towards};
        lit =
            lit &&
            look<true>(f, picture, world, rays, lit, is_point ? root(squared) - lift : Real(FARTHEST_SHADOW)).piece < 0;
      }
      amount = select(lit, amount, Real(0.0f));
    }
    total += amount * in_lanes(light.strength);
  }
  return total;
}

// Pixels come in squares, since a compact bundle of rays passes fewer pieces than a row does.
constexpr int SQUARE = 4;
DEVICE int squares_along(int pixels) { return (pixels + SQUARE - 1) / SQUARE; }
DEVICE int padded_pixels(const View& view) {
  return squares_along(view.width) * squares_along(view.height) * SQUARE * SQUARE;
}

namespace over {
DEVICE Range pixels(const Fields& f, const Tile&) {
  const View& view = *request_of<Picture>(f).view;
  return {0, view.worlds * padded_pixels(view)};
}
}  // namespace over

STAGE void render_pixels(const Fields& f, const Tile&, Batch batch) {
  const Picture& picture = request_of<Picture>(f);
  const View& view = *picture.view;
  const int world = batch.first / padded_pixels(view), square = batch.first % padded_pixels(view) / (SQUARE * SQUARE);
  const Int column = (batch.index & (SQUARE - 1)) + square % squares_along(view.width) * SQUARE;
  const Int row = truncated((1.0f / SQUARE) * to_real(batch.index & (SQUARE * SQUARE - 1))) +
                  square / squares_along(view.width) * SQUARE;
  const Mask lanes = column < view.width && row < view.height;
  const Int pixel = (row + world * view.height) * view.width + column;
  const Pose& camera = picture.cameras[world];
  const Basis axes = in_lanes(basis_of(camera.rotation));
  const bool is_sane = is_finite(camera.position) && is_finite(length_squared(camera.rotation));

  // The first sample is through the pixel's centre. With antialiasing, the colour is the mean of the others.
  const int others = picture.color && view.samples > 1 ? view.samples * view.samples : 0;
  const bool has_geometry = picture.depth || picture.normals || picture.labels;
  Vec3 color = zero3();
  for (int sample = others && !has_geometry; sample <= others; ++sample) {
    const auto shift = [&](int at) { return sample ? (float(at) + 0.5f) / float(view.samples) - 0.5f : 0.0f; };
    const Vec3 way = normalized(
        Vec3{1.0f, (view.intrinsics[2] - (to_real(column) + shift((sample - 1) % view.samples))) / view.intrinsics[0],
             (view.intrinsics[3] - (to_real(row) + shift((sample - 1) / view.samples))) / view.intrinsics[1]});
    const Rays rays{in_lanes(camera.position), axes.to_world(way)};
    Sight sight{view.max_distance, -1, 0, zero3()};
    if (is_sane && any(lanes)) sight = look<false>(f, picture, world, rays, lanes, sight.distance);
    const bool shades = picture.color && (sample || !others);
    Vec3 seen = in_lanes(view.background), normal = zero3();
    Int label = 0;
    if ((shades || picture.normals || picture.labels) && any(sight.piece >= 0)) {
      const Spots spots(picture, world, rays, sight);
      normal = select(spots.lanes, spots.normal, normal), label = spots.label;
      if (shades) seen = select(spots.lanes, spots.color * light_on(f, picture, world, spots, sight.distance), seen);
    }
    if (shades) color += Vec3{clamp(seen.x, 0.0f, 1.0f), clamp(seen.y, 0.0f, 1.0f), clamp(seen.z, 0.0f, 1.0f)};
    if (sample) continue;
    const Real infinity = (sight.distance + 2.0f) * INFINITE, miss = is_sane ? infinity : infinity - infinity;
    if (picture.depth) scatter(picture.depth, pixel, lanes, select(sight.piece < 0, miss, sight.distance * way.x));
    if (picture.normals) scatter(picture.normals, pixel, lanes, VertexLanes{without_negative_zero(normal)});
    if (picture.labels) scatter(picture.labels, pixel, lanes, label);
  }
  if (!picture.color) return;
  color = Real(255.0f / float(max_of(others, 1))) * color + splat<Real>(0.5f);
  const Int channels[3] = {truncated(color.x), truncated(color.y), truncated(color.z)};
  for_each_lane(lanes, [&](int i) {
    UNROLL for (int c = 0; c < 3; ++c) picture.color[3 * uint64(lane(pixel, i)) + c] = byte(lane(channels[c], i));
  });
}
