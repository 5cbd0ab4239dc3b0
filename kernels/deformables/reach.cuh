// Finds the rigid bodies that deformables may meet in this step. They get proxies, and stay awake.
#pragma once
#include "deformables/patches.cuh"
#include "deformables/proxies.cuh"
#include "state/sleep.cuh"

STAGE void clear_proxies(const Fields& f, const Tile& tile, int body) { f.has_proxy[tile.node_of(body)] = 0; }

// Any particle may come to move as fast as the fastest does now.
DEVICE BoundsQuery reach_of(const Fields& f, const Tile& tile, const SoftBody& body) {
  Extent extent;
  Real farthest = 0.0f;
  for (int first = 0; first < body.type.particle_count; first += LANES) {
    const ParticleLanes own =
        gather(body.particles(), min_of(lane_numbers() + first, Int(body.type.particle_count - 1)));
    const Vec3 way = select(own.is_free == 0.0f, own.target - own.position, Real(tile.launch.dt) * own.velocity);
    extent.add(own.position), farthest = max_of(farthest, length_squared(way));
  }
  const float fall = square(tile.launch.dt) * length(f.world[body.own.world].gravity);
  return extent.bounds(lane(root(-least_lane(-farthest)), 0) + fall + body.skin() + body.margin());
}

DEVICE void add_proxy(const Fields& f, const Tile& tile, DeformingWorld& world, int body, float reach) {
  const int node = tile.node_of(body);
  Proxy& proxy = proxy_at(f, node);
  if (!f.has_proxy[node]) proxy.next = world.first_proxy, proxy.reach = 0.0f, world.first_proxy = node;
  f.has_proxy[node] = 1, proxy.reach = max_of(proxy.reach, reach);
  atomic_write(&counts_of(f, tile).has_proxies, 1);
  f.body_flags[body] &= ~BodyFlag::ASLEEP, f.rest[body].time = 0.0f;
}

STAGE void find_proxies(const Fields& f, const Tile& tile, int index) {
  DeformingWorld& world = f.deforming_world[index] = {};
  world.first_proxy = -1, world.margin = INFINITE;
  if (!deforms(f, index)) return;
  for_each_deformable(f, index, [&](const SoftBody& body) {
    world.margin = min_of(world.margin, body.margin());
    const BoundsQuery box = reach_of(f, tile, body);
    search_obstacles(f, body, box, [&](int shape) {
      const int other = f.shape[shape].body;
      if (other < 0) return;
      const ShapeMotion& motion = f.shape_motion[tile.placed_of(shape)];
      const Placed& placed = f.placed[tile.placed_of(shape)];
      const Float3 pivot = motion.pivot - origin_of(f, tile, shape, index);
      const float own = length(placed.position - motion.pivot) + length(placed.half_extents) + placed.radius;
      const float span = length(greater(box.high - pivot, pivot - box.low));
      const float reach = f.shape[shape].kind == ShapeKind::PLANE ? span : min_of(own, span);
      if (!is_immovable(f.body_flags[other])) return add_proxy(f, tile, world, other, reach);
      world.obstacle_speed = max_of(world.obstacle_speed, length(motion.linear) + reach * length(motion.angular));
    });
    for (int at = body.own.first_attachment; at < body.next.first_attachment; ++at) {
      const int other = f.attachment[at].body;
      if (other >= 0 && !is_immovable(f.body_flags[other])) add_proxy(f, tile, world, other, 0.0f);
    }
  });
}
