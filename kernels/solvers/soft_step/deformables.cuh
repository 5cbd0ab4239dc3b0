// Couples deformables to the soft step: see deformables/proxies.cuh.
#pragma once
#include "deformables/solve.cuh"
#include "solvers/soft_step/robots/prepare.cuh"

DEVICE Relaxation deformable_relaxation(const Fields&) { return {1.0f, 1.0f}; }

STAGE void request_substeps_for_proxies(const Fields& f, const Tile& tile, int world) {
  if (deforms(f, world) && f.deforming_world[world].first_proxy >= 0)
    request_substeps(f, tile, world, PROXY_SUBSTEP_RATE);
}

STAGE void prepare_proxies(const Fields& f, const Tile& tile, int world) {
  prepare_coupling(f, tile, world, [&](int node, Proxy& proxy) {
    const bool is_link = has(f.body_flags[tile.body_of(node)], BodyFlag::LINK);
    is_link ? set_response(proxy, f.link_delassus[node].upper) : set_free_response(proxy, f.node_response[node]);
  });
}

// Relaxing has changed the links' twists, but stored only those that contacts went on to read.
STAGE void show_links(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  if (!tile.substep || !counts_of(f, tile).has_proxies || !any(takes_substep(robots, tile))) return;
  for (int i = 0; i < robots.count; ++i) {
    if (!robots.has_link(i)) continue;
    const Int node = tile.node_of(robots.body(i));
    scatter(velocities(f), node, takes_substep(robots, tile) && has_proxy(f, tile, node),
            link_velocity(robots.frames[i]));
  }
}

STAGE void begin_microsteps(const Fields& f, const Tile& tile, int world) {
  begin_coupling(
      f, tile, world, [&](int node) { return lane(gather(velocities(f), Int(node)), 0); },
      [&](int node) { return lane(gather(travels(f), Int(node)), 0); });
}

STAGE void push_nodes(const Fields& f, const Tile& tile, Nodes nodes) {
  Motion& motion = motion_at(f, nodes);
  const Mask pushed = has_proxy(f, tile, nodes.index) && motion.substeps.get() > tile.substep;
  if (!any(pushed)) return;
  const ResponseLanes response = gather(f.node_response, nodes.index);
  const Spatial impulse = gather(f.proxy_push, nodes.index);
  motion.push.set(pushed, motion.push.get() + Spatial{response.inverse_mass * impulse.linear,
                                                      response.inverse_inertia * impulse.angular});
}

STAGE void push_links(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  if (!counts_of(f, tile).has_proxies || !any(takes_substep(robots, tile))) return;
  for (int i = 0; i < robots.count; ++i) {
    if (!robots.has_link(i)) continue;
    const Int node = tile.node_of(robots.body(i));
    Column<Spatial>& push = robots.frames[i].link.push;
    push.set(takes_substep(robots, tile) && has_proxy(f, tile, node), push.get() + gather(f.proxy_push, node));
  }
}
