// Ends a step for the bodies and the links: the check for non-finite values, sleep, and the new state.
#pragma once
#include "maximal/contacts.cuh"
#include "maximal/deformables.cuh"
#include "maximal/dofs.cuh"
#include "maximal/joints.cuh"
#include "maximal/mechanisms.cuh"
#include "state/sleep.cuh"

namespace over {
DEVICE Range nodes_with_timers(const Fields& f, const Tile& tile) {
  return uses(f, Feature::SLEEP) ? all_nodes(f, tile) : Range{0, 0};
}
}  // namespace over

STAGE void check_nodes(const Fields& f, const Tile& tile, Batch nodes) {
  const Motion& motion = motion_at(f, nodes);
  const Spatial twist = gather(f.node_twist, nodes.index);
  const Vec3 position = gather(f.state, tile.body_of(nodes.index)).position + motion.shift.get();
  const Mask finite = is_finite(dot(twist, twist) + length_squared(motion.turn.get())) && is_finite(position);
  for_each_lane(motion.moves.get() != 0 && !finite, tile.body_of(nodes.index),
                [&](int body) { freeze_world(f, f.body[body].world); });
}

DEVICE Nodes free_bodies(const Fields& f, Batch nodes) {
  nodes.active = nodes.active && !has(motion_at(f, nodes).flags.get(), BodyFlag::LINK);
  return {nodes};
}

STAGE void advance_sleep_timers(const Fields& f, const Tile& tile, Batch nodes) {
  const Motion& motion = motion_at(f, nodes);
  const Nodes free = free_bodies(f, nodes);
  update_sleep_timers(f, tile, free, free.active && motion.moves.get() != 0,
                      gather(f.node_contacts, nodes.index).count > 0, gather(f.node_twist, nodes.index),
                      motion.turn.get() * motion.principal_axes.get(), motion.acceleration.get(), 1.0f);
}

// The mean wrench on links from all but their trees' joints.
SLOW_PATH Spatial link_loads(const Fields& f, const Tile& tile, const Batch& nodes, const Mask& lanes) {
  const Motion& motion = motion_at(f, nodes);
  const Int index = tile.body_of(nodes.index);
  Spatial sum = collect_impulses(f, tile, nodes.index, lanes);
  if (uses(f, Feature::MECHANISMS)) sum = sum + gather(f.node_load, nodes.index);
  for_each_joint(f, tile, nodes.index, lanes, [&](const JointStepLanes& joint, Mask held) {
    const Spatial own = select(joint.node_b == nodes.index, Spatial{joint.force, joint.torque_b},
                               -Spatial{joint.force, joint.torque_a});
    sum = select(held, sum + own, sum);
  });
  const BodyLanes body = gather(f.body, index);
  const Spatial twist = gather(f.node_twist, nodes.index);
  const Vec3 spin =
      from_principal(basis_of(motion.turn.get() * motion.principal_axes.get()), body.moments) * twist.angular;
  const Spatial damping{(body.mass * (1.0f - motion.linear_keep.get())) * twist.linear,
                        (1.0f - motion.angular_keep.get()) * spin};
  return Real(1.0f / tile.launch.dt) * sum + Spatial{body.mass * motion.acceleration.get(), motion.torque.get()} -
         Real(1.0f / solver_counts(f, tile).h) * damping;
}

STAGE void commit_bodies(const Fields& f, const Tile& tile, Batch nodes) {
  const Motion& motion = motion_at(f, nodes);
  const Int index = tile.body_of(nodes.index), flags = gather(f.body_flags, index);
  const BodyLanes body = gather(f.body, index);
  const BodyStateLanes before = gather(f.state, index);
  const Spatial twist = limit_speeds(motion, gather(f.node_twist, nodes.index));
  const BodyStateLanes after = state_after(before, body.center, motion.shift.get(), motion.turn.get(), twist);
  const Mask moved = motion.moves.get() != 0;
  if (needs_poses(f, tile))
    scatter(f.tension, index, moved && gather(f.world_step, body.world).active != 0,
            gather(f.node_tension, nodes.index * 2));
  const Nodes free = free_bodies(f, nodes);
  if (any(free.active))
    commit_nodes(f, tile, free, moved, motion.shift.get(),
                 [&](const BodyStateLanes&, const BodyLanes&) { return after; });
  const Mask links = nodes.active && !free.active && gather(f.world_step, body.world).active != 0;
  if (!any(links)) return;
  commit_state(f, tile, index, links && moved, before, after, body.world);
  scatter(f.link_load, index, links, link_loads(f, tile, nodes, links) + zero6());
  scatter(f.body_flags, index, links && has(flags, BodyFlag::EDITED), flags & ~EDITS);
  if (tile.watches(Watch::WRENCH))
    carry_wrench(f, index, links && has(flags, BodyFlag::RETAINS_FORCES), motion.shift.get());
}

STAGE void reset_tension(const Fields& f, const Tile&, int body) {
  if (has(f.world_edits[f.body[body].world], WorldEdit::RESET)) f.tension[body] = {};
}
