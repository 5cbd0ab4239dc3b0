// Validates what was written to the robots' tensors, and updates their links by forward kinematics. Also resets robots.
#pragma once
#include "articulation/kinematics.cuh"
#include "state/accept_properties.cuh"

constexpr int ROOT_WATCHES = Watch::ROOT_POSE | Watch::ROOT_VELOCITY;
constexpr int STATE_WATCHES = Watch::POSE | Watch::VELOCITY | ROOT_WATCHES | Watch::DOF_STATE;
constexpr int DOF_PROPERTY_WATCHES = Watch::DOF_GAINS | Watch::DOF_LIMITS | Watch::DOF_PASSIVE;

namespace over {
DEVICE Range robots_with_watched_roots(const Fields& f, const Tile& tile) {
  return tile.watches(ROOT_WATCHES) ? robots(f, tile) : Range{0, 0};
}
DEVICE Range robots_with_watched_dofs(const Fields& f, const Tile& tile) {
  return tile.watches(Watch::DOF_STATE | DOF_PROPERTY_WATCHES) ? robots(f, tile) : Range{0, 0};
}
DEVICE Range watched_lane_slots(const Fields& f, const Tile& tile) {
  return tile.watches(STATE_WATCHES | BODY_PROPERTY_WATCHES) ? lane_slots(f, tile) : Range{0, 0};
}
}  // namespace over

// A base that is no link is kept in `kinematic_start`.
DEVICE BodyStateLanes base_of(const Fields& f, Int root, Mask is_link) {
  const BodyStateLanes link = gather(f.state, root);
  if (!any(!is_link)) return link;
  const BodyStateLanes anchor = gather(f.kinematic_start, root);
  return {select(is_link, link.position, anchor.position), select(is_link, link.residual, anchor.residual),
          select(is_link, link.rotation, anchor.rotation), select(is_link, link.linear, anchor.linear),
          select(is_link, link.angular, anchor.angular)};
}

STAGE void accept_roots(const Fields& f, const Tile& tile, Batch robots) {
  const RobotLanes robot = gather(f.robot, robots.index);
  const Mask frozen = robots.active && has(gather(f.status, robot.world), WorldStatus::NON_FINITE);
  const Int flags = gather(f.body_flags, robot.root);
  const Mask is_link = !has(flags, BodyFlag::FOLLOWER), is_fixed = has(flags, BodyFlag::FOLLOWER | BodyFlag::ANCHORED);
  Mask unchanged = !frozen;
  if (tile.watches(Watch::ROOT_POSE))
    unchanged = unchanged && shows_pose(f, f.root_pose, robots.index, base_of(f, robot.root, is_link), robot.world);
  if (tile.watches(Watch::ROOT_VELOCITY))
    unchanged = unchanged && shows_velocity(f.root_velocity, robots.index, base_of(f, robot.root, is_link));
  const Mask lanes = robots.active && !unchanged;
  if (!any(lanes)) return;

  BodyStateLanes base = base_of(f, robot.root, is_link);
  const Vec3 origin = gather(f.world, robot.world).origin;
  const Writes writes(base, origin, gather(f.root_pose, robots.index), gather(f.root_velocity, robots.index), lanes);
  const Mask taken = writes.take(f, base, robot.world, lanes && robot.mount < 0, lanes, is_fixed);
  store_and_publish(f, robot.root, taken && is_link, base, origin);
  scatter(f.kinematic_start, robot.root, taken && !is_link, base);
  scatter(f.root_pose, robots.index, lanes, public_pose(base, origin));
  scatter(f.root_velocity, robots.index, lanes, TwistLanes{base.linear, base.angular});
  scatter(f.body_flags, robot.root, taken, flags | writes.edits());
  for_each_lane(taken, robot.world, [&](int world) { mark_robot_edit(f, world); });
  // A non-finite base that is a link may still be repaired by a write to its body.
  mark_edits(f, robot.world, taken && frozen, lanes && (taken || !is_link) && !is_finite(base));
}

DEVICE void publish_properties(const Fields& f, uint64 slot, const Dof& dof) {
  f.dof_stiffness[slot] = dof.stiffness, f.dof_damping[slot] = dof.damping, f.dof_armature[slot] = dof.armature;
  f.dof_max_velocity[slot] = dof.max_velocity, f.dof_max_force[slot] = dof.max_force;
  f.dof_limit[slot] = {dof.lower, dof.upper};
  f.dof_friction[slot] = {dof.static_friction, dof.dynamic_friction, dof.viscous_friction};
}

DEVICE void accept_dof_properties(const Fields& f, uint64 slot, WriteCheck& check) {
  Dof& dof = f.dof[slot];
  const auto amount = [&](float& written, float& accepted) { check.settle(written, accepted, written >= 0.0f); };
  const auto bound = [&](float written, float& accepted) {
    if (check.takes(differs(written, accepted), written >= 0.0f)) accepted = written;
  };
  amount(f.dof_stiffness[slot], dof.stiffness), amount(f.dof_damping[slot], dof.damping);
  amount(f.dof_armature[slot], dof.armature), amount(f.dof_friction[slot].static_friction, dof.static_friction);
  amount(f.dof_friction[slot].dynamic_friction, dof.dynamic_friction);
  amount(f.dof_friction[slot].viscous_friction, dof.viscous_friction);
  bound(f.dof_max_velocity[slot], dof.max_velocity), bound(f.dof_max_force[slot], dof.max_force);
  const Interval limit = f.dof_limit[slot];
  if (check.takes(differs(limit.lower, dof.lower) || differs(limit.upper, dof.upper), limit.lower <= limit.upper))
    dof.lower = limit.lower, dof.upper = limit.upper;
  publish_properties(f, slot, dof);
}

DEVICE void mark_springs(const Fields& f, int robot) {
  const Dof* dofs = f.dof + uint64(robot) * f.scene->dof_slots;
  float gains = 0.0f;
  for (int i = 0; i < f.topology[f.robot[robot].topology].dof_count; ++i)
    gains += dofs[i].stiffness + dofs[i].damping + dofs[i].spring_stiffness + dofs[i].spring_damping +
             dofs[i].viscous_friction;
  f.robot_is_sprung[robot] = gains > 0.0f;
}

DEVICE void accept_robot_dofs(const Fields& f, const Tile& tile, int index) {
  const Robot& robot = f.robot[index];
  const uint64 first = uint64(index) * f.scene->dof_slots, end = first + f.topology[robot.topology].dof_count;
  WriteCheck check;
  int edits = 0;
  bool finite = true;
  for (uint64 slot = first; slot < end; ++slot) {
    if (tile.watches(DOF_PROPERTY_WATCHES)) accept_dof_properties(f, slot, check);
    DofState& state = f.dof_state[slot];
    if (differs(f.dof_position[slot], state.position))
      state.position = f.dof_position[slot], state.residual = 0.0f, edits = EDITS;
    if (differs(f.dof_velocity[slot], state.velocity)) state.velocity = f.dof_velocity[slot], edits |= BodyFlag::EDITED;
    finite &= is_finite(state.position) && is_finite(state.velocity);
  }
  for (uint64 slot = end; slot < first + f.scene->dof_slots; ++slot) {
    f.dof_position[slot] = f.dof_velocity[slot] = 0.0f;
    if (tile.watches(DOF_PROPERTY_WATCHES)) publish_properties(f, slot, {});
  }
  if (check.edited) mark_springs(f, index);
  if (check.refused) flag_world(f, robot.world, WorldStatus::BAD_INPUT);
  if (edits) f.body_flags[robot.root] |= edits, mark_robot_edit(f, robot.world);
  if (edits && has(f.status[robot.world], WorldStatus::NON_FINITE))
    atomic_or(&f.world_edits[robot.world], WorldEdit::FINITE);
  if (!finite) atomic_or(&f.world_edits[robot.world], WorldEdit::NON_FINITE);
}

// Tests a batch of DOF slots from `first` on. A non-finite state counts as changed, because it keeps its world frozen.
DEVICE Mask dofs_are_unchanged(const Fields& f, const Tile& tile, int first, Int slot) {
  Mask same = !Mask{};
  const auto compare = [&](const float* written, Real accepted) {
    same = same && load_lanes(written + first) == accepted;
  };
  if (tile.watches(Watch::DOF_STATE)) {
    const DofStateLanes state = gather(f.dof_state, slot);
    compare(f.dof_position, state.position), compare(f.dof_velocity, state.velocity);
    same = same && is_finite(state.position) && is_finite(state.velocity);
  }
  if (tile.watches(Watch::DOF_GAINS)) {
    const DofLanes dof = gather(f.dof, slot);
    compare(f.dof_stiffness, dof.stiffness), compare(f.dof_damping, dof.damping);
  }
  if (tile.watches(Watch::DOF_LIMITS)) {
    const DofLanes dof = gather(f.dof, slot);
    const IntervalLanes limit = gather(f.dof_limit, slot);
    compare(f.dof_max_velocity, dof.max_velocity), compare(f.dof_max_force, dof.max_force);
    same = same && limit.lower == dof.lower && limit.upper == dof.upper;
  }
  if (tile.watches(Watch::DOF_PASSIVE)) {
    const DofLanes dof = gather(f.dof, slot);
    const DofFrictionLanes friction = gather(f.dof_friction, slot);
    compare(f.dof_armature, dof.armature);
    same = same && matches(Vec3{friction.static_friction, friction.dynamic_friction, friction.viscous_friction},
                           Vec3{dof.static_friction, dof.dynamic_friction, dof.viscous_friction});
  }
  return same;
}

// The slots of a batch of robots are one run, so here a lane is a slot.
STAGE void accept_dofs(const Fields& f, const Tile& tile, Batch robots) {
  const int width = f.scene->dof_slots;
  const Range slots{lane(robots.index, 0) * width, (lane(robots.index, LANES - 1) + 1) * width};
  int accepted = -1;
  for (int first = slots.begin; first < slots.end; first += LANES) {
    const Batch batch = batch_at(first, slots);
    for_each_lane(batch.active && !dofs_are_unchanged(f, tile, first, batch.index), batch.index, [&](int slot) {
      if (slot / width > accepted) accept_robot_dofs(f, tile, accepted = slot / width);
    });
  }
}

DEVICE void pose_links(const Fields& f, const Robots& robots, Mask lanes) {
  pose_robots(f, robots);
  publish_links(f, robots, lanes, true);
}

// A write to a robot's state counts as a write to all of its links. A new centre of mass only changes a velocity.
STAGE void pose_edited_robots(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = robots_at(f, tile, slots.first);
  const Int world = gather(f.robot, gather(f.slot_robot, slots.index)).world;
  const Mask lanes = robots.occupied && has(gather(f.world_edits, world), WorldEdit::ROBOT);
  if (!any(lanes)) return;
  assign_lanes(f, robots, gather(f.slot_robot, slots.index));
  const Int edits = gather(f.body_flags, robots.head.root.get()) & EDITS;
  const Mask edited = lanes && edits != 0;
  Mask stale = edited;
  for (int i = 0; i < robots.count && (any(edited) || tile.watches(MASS_WATCHES)); ++i) {
    if (robots.axes[i].link < 0) continue;
    const Int flags = gather(f.body_flags, robots.body(i));
    stale = stale || (lanes && has(flags, BodyFlag::EDITED));
    scatter(f.body_flags, robots.body(i), edited, flags | edits);
  }
  if (any(stale)) pose_links(f, robots, stale);
}

// In maximal coordinates, the gaps in a robot's joints are part of its state until something is written to it.
DEVICE Mask keeps_gaps(const Fields& f, const Robots& robots) {
  Mask keeps = robots.occupied && gather(f.robot_dt, robots.head.robot.get()) > 0.0f;
  for (int i = 0; i < robots.count; ++i) {
    if (robots.has_link(i)) keeps = keeps && !has(gather(f.body_flags, robots.body(i)), BodyFlag::EDITED);
  }
  return keeps;
}

// Updates the links of the robots that are being reset, or of all robots when the buffers are new.
template <bool ALL> DEVICE void pose_chosen(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = robots_at(f, tile, slots.first);
  if (!any(robots.occupied)) return;
  assign_lanes(f, robots, gather(f.slot_robot, slots.index));
  const Mask lanes =
      ALL ? robots.occupied : robots.occupied && has(gather(f.world_edits, robots.head.world.get()), WorldEdit::RESET);
  // A kinematic body that all worlds share may be somewhere else by now.
  if (const Mask carried = lanes && is_carried(robots); any(carried)) {
    load_robots(f, robots), mount_bases(f, robots, carried, f.kinematic_start);
    scatter(f.kinematic_start, robots.head.root.get(), carried, robots.head.base.get());
  }
  const Mask kept = ALL && f.scene->has_free_links ? keeps_gaps(f, robots) : Mask{};
  if (any(kept))
    publish_roots(f, robots.head.robot.get(), kept, gather(robots.bases(f), robots.head.root.get()),
                  gather(f.world, robots.head.world.get()).origin);
  if (any(lanes && !kept)) pose_links(f, robots, lanes && !kept);
}

STAGE void pose_all_robots(const Fields& f, const Tile& tile, Batch slots) { pose_chosen<true>(f, tile, slots); }
STAGE void pose_reset_robots(const Fields& f, const Tile& tile, Batch slots) { pose_chosen<false>(f, tile, slots); }

STAGE void publish_dofs(const Fields& f, const Tile&, int index) {
  const uint64 first = uint64(index) * f.scene->dof_slots;
  for (uint64 slot = first; slot < first + f.topology[f.robot[index].topology].dof_count; ++slot) {
    f.dof_position[slot] = f.dof_state[slot].position, f.dof_velocity[slot] = f.dof_state[slot].velocity;
    publish_properties(f, slot, f.dof[slot]);
  }
  mark_springs(f, index);
}

STAGE void reset_dofs(const Fields& f, const Tile&, int index) {
  if (!has(f.world_edits[f.robot[index].world], WorldEdit::RESET)) return;
  const uint64 first = uint64(index) * f.scene->dof_slots;
  for (uint64 slot = first; slot < first + f.scene->dof_slots; ++slot) {
    const LoadedDof& loaded = f.loaded_dof[slot];
    f.dof_state[slot] = {loaded.position, 0.0f, loaded.velocity, 0.0f, Active::NO, 0.0f};
    f.dof_position[slot] = loaded.position, f.dof_velocity[slot] = loaded.velocity;
    f.dof_position_target[slot] = loaded.position_target, f.dof_velocity_target[slot] = loaded.velocity_target;
    f.dof_actuation[slot] = f.dof_drive_force[slot] = 0.0f;
  }
  f.robot_dt[index] = 0.0f;
}
