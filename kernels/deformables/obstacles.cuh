// A rigid shape as deformables see it: where it is now, and the signed distances of points from it.
#pragma once
#include "collision/fields/distances.cuh"
#include "collision/materials.cuh"
#include "collision/narrow/core.cuh"
#include "deformables/proxies.cuh"

struct Obstacle {
  const Fields& f;
  int shape, kind;
  int node;  // of its proxy, or -1
  Placed placed;
  RigidMotion motion;
  BasisT<float> axes;

  DEVICE Obstacle(const Fields& fields, const Tile& tile, int world, int shape_)
      : f(fields),
        shape(shape_),
        kind(f.shape[shape].kind),
        node(-1),
        placed(f.placed[tile.placed_of(shape)]),
        motion({}, {}, 0.0f) {
    const ShapeMotion& start = f.shape_motion[tile.placed_of(shape)];
    const int body = f.shape[shape].body;
    if (body >= 0 && !is_immovable(f.body_flags[body])) node = tile.node_of(body);
    if (is_foreseen(tile)) {
      motion = node >= 0 ? RigidMotion(proxy_at(f, node))
                         : RigidMotion(start.pivot - origin_of(f, tile, shape, world), {start.linear, start.angular},
                                       f.deforming_world[world].time);
    }
    placed.position = motion.center + rotate(motion.turn, placed.position - start.pivot);
    placed.rotation = motion.turn * placed.rotation, axes = basis_of(placed.rotation);
    if (kind == ShapeKind::PLANE) placed.half_extents = rotate(motion.turn, placed.half_extents);
  }

  // A dynamic body without a proxy cannot be pushed, so it is met only in the next step.
  DEVICE bool is_foreseen(const Tile&) const { return node < 0 || f.has_proxy[node]; }
  DEVICE bool has_distances() const { return kind != ShapeKind::MESH || has_field(f, shape); }

  // Near the edges of a hull or a cone it is that from the farthest face's plane, which is never too much.
  SLOW_PATH Distance distance(const Vec3& point) const {
    Distance found;
    if (kind <= ShapeKind::BOX) {
      found = BoxDistances{placed.position, placed.half_extents, axes}(point, point);
    } else if (kind == ShapeKind::PLANE) {
      found = PlaneDistances{placed.position, placed.half_extents}(point, point);
    } else if (kind == ShapeKind::MESH) {
      found = FieldDistances(f, shape, placed.position, axes)(point, point);
    } else {
      const Vec3 local = in_lanes(axes).to_local(point - in_lanes(placed.position));
      found = kind == ShapeKind::HULL   ? from_hull(local)
              : kind == ShapeKind::OVAL ? from_oval(local)
                                        : from_turned(local);
      found.normal = in_lanes(axes).to_world(found.normal);
    }
    const float growth = placed.radius + placed.rest_offset;
    return {found.value - growth, found.normal, found.bound - growth};
  }

 private:
  DEVICE static Distance farther(const Distance& a, Real value, Vec3 normal) {
    const Real most = max_of(value, a.value);
    return {most, select(value > a.value, normal, a.normal), most};
  }

  // Its box closes the rim of a flat one.
  DEVICE Distance from_hull(Vec3 local) const {
    const Hull& hull = f.hull[f.shape[shape].asset];
    const Float3 shrink = reciprocals(f.sizing[shape].stretch);
    Distance found = BoxDistances{{}, placed.half_extents, basis_of(QuatT<float>{{}, 1.0f})}(local, local);
    for (int i = 0; i < hull.face_count; ++i) {
      const HullFace& face = f.hull_face[hull.first_face + i];
      const float level =
          dot(face.normal, f.hull_vertex[hull.first_vertex + f.hull_corner[face.first_corner]].position);
      const float scale = 1.0f / length(shrink * face.normal);
      const Vec3 normal = in_lanes(scale * (shrink * face.normal));
      found = farther(found, dot(normal, local) - scale * level, normal);
    }
    return found;
  }

  // This and the next are right to first order under an uneven stretch.
  DEVICE Distance from_oval(Vec3 local) const {
    const Sizing& sizing = f.sizing[shape];
    const Vec3 shrink = in_lanes(reciprocals(sizing.stretch)), plain = shrink * local;
    const Vec3 out = plain - clamp_to_box(plain, in_lanes(sizing.half_extents)), slope = shrink * normalized(out);
    const Real height = length(out) - sizing.radius;
    return {height / max_of(length(slope), Real(least(reciprocals(sizing.stretch)))), normalized(slope),
            least(sizing.stretch) * height};
  }

  DEVICE Distance from_turned(Vec3 local) const {
    const Float3 half = placed.half_extents;
    const float taper = kind == ShapeKind::CONE ? 0.5f : 0.0f;
    const Vec3 shrink = in_lanes(reciprocals(half)), plain = shrink * local, across{0.0f, plain.y, plain.z};
    const Vec3 around = select(length_squared(across) > TINY, normalized(across), Vec3{0.0f, 1.0f, 0.0f});
    const Vec3 slope = shrink * Vec3{taper, around.y, around.z}, outwards = normalized(slope);
    const Real side = (length(across) + taper * (plain.x + 1.0f) - 1.0f) / length(slope),
               end = magnitude(local.x) - half.x;
    const Vec3 along{sign_of(local.x), 0.0f, 0.0f};
    Distance found = farther({side, outwards, side}, end, along);
    const Mask at_rim = side > 0.0f && end > 0.0f && Real(taper) == 0.0f;
    const Vec3 away = side * outwards + end * along;
    found.value = select(at_rim, length(away), found.value),
    found.normal = select(at_rim, normalized(away), found.normal);
    found.bound = found.value * (min_of(half.y, half.z) / max_of(half.y, half.z));
    return found;
  }
};
