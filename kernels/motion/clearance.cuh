// Whether configurations bring the shapes that a chain carries near to others. Those stay where they are now, and so
// does each carried one in the frame of the last moving axis before it. Bounding spheres and boxes come first, then
// GJK.
#pragma once
#include "motion/chain.cuh"
#include "queries/probes.cuh"

// A shape in lanes of places.
struct Moved {
  int shape;
  Vec3 position;
  Basis axes;
};

class Clearance {
 public:
  DEVICE Clearance(const Fields& fields, const Chain& chain_)
      : f(fields),
        chain(chain_),
        request(chain.request),
        carried(request.carried + uint64(chain.query) * chain.motion.shapes) {
    if (!chain.motion.couples) return;
    Real qpos[MOST_JOINTS];
    for (int j = 0; j < chain.joints; ++j) qpos[j] = request.present[uint64(chain.world) * chain.joints + j];
    place(qpos);
    for (int i = 0; i < chain.motion.shapes; ++i) {
      const Located& now = f.located[shape_of(i)];
      carried[i] = now;
      if (i >= chain.motion.own_shapes) carried[i].position -= f.world[chain.world].origin;
      if (!request.carriers[i]) continue;
      const Moved& by = frames[request.carriers[i] - 1];
      const auto local = [&](Float3 a) { return of_lane(by.axes.to_local(in_lanes(a)), 0); };
      carried[i] = {local(now.position - of_lane(by.position, 0)), local(now.x), local(now.y), local(now.z)};
    }
  }

  // The first couple that is within the clearance, or -1. The robot's own shapes may come as near as they like.
  template <bool ANY> SLOW_PATH Int first_touch(const Real* qpos, Mask lanes, float clearance) {
    Int found = -1;
    if (!chain.motion.couples) return found;
    place(qpos);
    int last = -1;
    Moved own{};
    float own_radius = 0.0f;
    for (int at = 0; at < chain.motion.couples; ++at) {
      const ShapeCouple& couple = request.couples[at];
      if (couple.carried != last) own = moved(last = couple.carried), own_radius = bounding_radius(own.shape);
      const Shape& shape = f.shape[shape_of(couple.other)];
      const float gap = couple.is_own ? 0.0f : clearance;
      const Vec3 apart = own.position - position_of(couple.other);
      Mask near = lanes;
      if (request.carriers[couple.other]) {
        near = near && length_squared(apart) < square(own_radius + bounding_radius(shape_of(couple.other)) + gap);
      } else if (const Vec3 local = in_lanes(axes_of(carried[couple.other])).to_local(apart);
                 shape.kind == ShapeKind::PLANE) {
        near = near && local.z < own_radius + gap;
      } else {
        const Vec3 outside = greater(magnitudes(local) - in_lanes(shape.half_extents), zero3());
        near = near && length_squared(outside) < square(own_radius + shape.radius + gap);
      }
      if (!any(near) || !any(near = touch<ANY>(own, moved(couple.other), near, gap, kept[at % KEPT_AXES]))) continue;
      found = select(near, Int(at), found);
      if (ANY || !any(lanes = lanes && !near)) break;
    }
    return found;
  }

  // For each joint, at most how far any carried point moves when it does by 1.
  DEVICE void find_levers(float* levers) const {
    int moving = 0;
    for (int i = 0; i < chain.motion.axes; ++i) moving += request.axes[i].column >= 0;
    for (int j = 0; j < chain.joints; ++j) levers[j] = 0.0f;
    float reach = 0.0f;
    for (int i = chain.motion.axes - 2; i >= 0; --i) {
      const ChainAxis& axis = request.axes[i];
      for (int k = 0; axis.column >= 0 && k < chain.motion.shapes; ++k) {
        if (request.carriers[k] == moving)
          reach = max_of(reach, length(carried[k].position) + bounding_radius(shape_of(k)));
      }
      if (axis.column >= 0)
        --moving, levers[axis.column] += magnitude(axis.ratio) * (axis.kind == AxisKind::SLIDE ? 1.0f : reach);
      reach += length(axis.position);
      if (axis.kind != AxisKind::SLIDE) continue;
      const float travel = axis.column < 0 ? 0.0f : max_of(-chain.lower[axis.column], chain.upper[axis.column]);
      reach += magnitude(chain.fixed()[i]) + magnitude(axis.ratio) * min_of(travel, WIDEST_RANGE);
    }
  }

 private:
  DEVICE int shape_of(int i) const {
    const int own = chain.motion.own_shapes;
    return i < own ? f.world[chain.world].first_shape + i : f.world[f.scene->shared_world].first_shape + i - own;
  }
  DEVICE float bounding_radius(int shape) const { return length(f.shape[shape].half_extents) + f.shape[shape].radius; }

  DEVICE void place(const Real* qpos) {
    int count = 0;
    chain.walk(qpos, [&](const ChainAxis&, const ChainFrame& frame) {
      frames[count++] = {0, frame.position, basis_of(frame.rotation)};
    });
  }

  DEVICE Vec3 position_of(int i) const {
    if (!request.carriers[i]) return in_lanes(carried[i].position);
    const Moved& by = frames[request.carriers[i] - 1];
    return by.position + by.axes.to_world(in_lanes(carried[i].position));
  }

  DEVICE Moved moved(int i) const {
    const Basis own = in_lanes(axes_of(carried[i]));
    if (!request.carriers[i]) return {shape_of(i), position_of(i), own};
    const Basis& by = frames[request.carriers[i] - 1].axes;
    return {shape_of(i), position_of(i), {by.to_world(own.x), by.to_world(own.y), by.to_world(own.z)}};
  }

  // A carried mesh counts as its bounding box.
  DEVICE CoreLanes core_of(const Moved& own, Vec3 origin) const {
    CoreLanes core(
        f, Int(own.shape),
        {own.position, 0.0f, {zero3(), 1.0f}, in_lanes(f.shape[own.shape].half_extents), 0.0f, zero3(), 0.0f}, origin);
    core.axes = own.axes;
    return core;
  }

  template <bool ANY>
  SLOW_PATH Mask touch(const Moved& own, const Moved& other, Mask lanes, float gap, Float3& axis) const {
    const Shape &a = f.shape[own.shape], &b = f.shape[other.shape];
    const float reach = gap + a.radius + b.radius;
    const Vec3 apart = own.position - other.position;
    if (b.kind == ShapeKind::PLANE)
      return lanes && dot(core_of(own, other.position).support(-other.axes.z, lanes), other.axes.z) < reach;
    const Basis turned{other.axes.to_local(own.axes.x), other.axes.to_local(own.axes.y),
                       other.axes.to_local(own.axes.z)};
    const Vec3 a_half = in_lanes(a.half_extents), b_half = in_lanes(b.half_extents),
               middle = other.axes.to_local(apart);
    const Vec3 extent = turned.extent_of(a_half);
    const Vec3 back{dot(magnitudes(turned.x), b_half), dot(magnitudes(turned.y), b_half),
                    dot(magnitudes(turned.z), b_half)};
    const Real between = max_of(greatest(magnitudes(middle) - b_half - extent),
                                greatest(magnitudes(own.axes.to_local(apart)) - a_half - back));
    if (!any(lanes = lanes && between < reach)) return lanes;
    if (b.kind == ShapeKind::MESH)
      return touch_triangles(core_of({own.shape, middle, turned}, zero3()), extent, other.shape, lanes, reach);
    const CoreLanes first = core_of(own, other.position), second = core_of(other, other.position);
    // The axis that parted them last time mostly does again. The margin keeps the answer that of GJK.
    if (const Vec3 way = other.axes.to_world(in_lanes(axis)); length_squared(axis) > 0.0f) {
      const Real least = dot(way, first.support(-way, lanes) - second.support(way, lanes));
      if (!any(lanes = lanes && least < reach + 10.0f * MOTION_PRECISION)) return lanes;
    }
    // GJK, which ends as soon as either bound on the distance has passed `reach`.
    Vec3 way = first.position - second.position;
    way = first.support(-way, lanes) - second.support(way, lanes);
    SimplexT<Real, Int> simplex{{way, {}, {}, {}}, {1.0f, 0.0f, 0.0f, 0.0f}};
    Mask clear{}, going = lanes;
    ROLLED for (int iteration = 1; iteration < MAX_CONVEX_ITERATIONS; ++iteration) {
      const Real squared = length_squared(way), upper = root(squared);
      const Mask touches = going && upper < max_of(reach, 2.0f * MOTION_PRECISION);
      if (ANY && any(touches)) return touches;
      if (!any(going = going && !touches)) break;
      const Vec3 tip = first.support(-way, going) - second.support(way, going);
      const Mask parted = going && dot(way, tip) > (reach - MOTION_PRECISION) * upper && dot(way, tip) > 0.0f;
      if (clear = clear || parted; !any(going = going && !parted)) break;
      const Nearest<Real> nearest = nearest_with(simplex, tip, going);
      going = going && nearest.squared < squared, way = select(going, nearest.point, way);
      keep_nearest(simplex, nearest, tip, going, [](int, Mask) {});
    }
    clear = clear || (lanes && length(way) >= max_of(reach, 2.0f * MOTION_PRECISION));
    if (any(clear)) axis = of_lane(normalized(other.axes.to_local(way)), lowest_bit(bits(clear)));
    return lanes && !clear;
  }

  // The cores are in the mesh's frame.
  SLOW_PATH Mask touch_triangles(const CoreLanes& cores, const Vec3& extent, int shape, Mask lanes, float reach) const {
    const Mesh& mesh = f.mesh[f.shape[shape].asset];
    const Float3 shrink = reciprocals(f.sizing[shape].stretch);
    Mask found{};
    for_each_lane(lanes, [&](int i) {
      const Core core(cores, i);
      const Float3 half = of_lane(extent, i) + splat(reach);
      bool touches = false;
      search_tree(triangle_bounds(f), mesh.first_node, mesh.triangle_count,
                  BoundsQuery{shrink * (core.position - half), shrink * (core.position + half), {}}, [&](int triangle) {
                    const auto corner = [&](int k) { return corner_of(f, shape, triangle, k); };
                    Simplex simplex;
                    touches = touches || length(closest_approach(core, Core(f, corner(0), corner(1), corner(2)),
                                                                 MOTION_PRECISION, simplex, reach)
                                                    .apart) < max_of(reach, 2.0f * MOTION_PRECISION);
                  });
      if (touches) found = found || lane_numbers() == i;
    });
    return found;
  }

  const Fields& f;
  const Chain& chain;
  const MotionRequest& request;
  Located* carried;
  Moved frames[MOST_JOINTS];
  Float3 kept[KEPT_AXES] = {};
};

// `outcomes` get the first couple that each configuration brings too near, or -1.
STAGE void check_clearance(const Fields& f, const Tile&, int query) {
  const Chain chain(f, query);
  Clearance clearance(f, chain);
  chain.for_each_start([&](const Batch& batch, const Real* qpos) {
    scatter(chain.request.outcomes + uint64(query) * chain.motion.count, batch.index, batch.active,
            clearance.first_touch<false>(qpos, batch.active, chain.motion.clearance));
  });
}
