// How many substeps robots ask for, and the lane sorting that puts robots of similar cost into one batch.
#pragma once
#include "articulation/robot.cuh"
#include "solvers/soft_step/coloring.cuh"

// The batch as the solver steps it.
DEVICE Robots stepped_robots(const Fields& f, const Tile& tile, int slot) {
  const bool is_untouched = !solver_counts(f, tile).touching && !counts_of(f, tile).sweeps && !has_joints(f, tile) &&
                            !counts_of(f, tile).has_proxies;
  return robots_at(f, tile, slot, tile.watches(Watch::UNOBSERVED) && is_untouched);
}

DEVICE Mask takes_substep(const Robots& robots, const Tile& tile) {
  return robots.occupied && robots.head.substeps.get() > tile.substep;
}

// Forces that depend on speed are explicit, so a fast robot asks for more substeps.
template <class T> DEVICE T rate_for_spin(T fastest) {
  return min_of((1.0f / TURN_PER_SUBSTEP) * fastest * max_of((1.0f / WHIPPING_SPEED) * fastest, T(1.0f)),
                T(MAX_SUBSTEP_RATE));
}

// Tension along a link is a geometric stiffness against its rotation, which substeps take explicitly. So a light chain
// under a heavy weight needs many. This uses the tension that the last substep would have had at unchanged speeds.
DEVICE Real rate_for_tension(const Robots& robots) {
  Real stiffest = 0.0f;
  for (int i = robots.count - 1; i > 1; --i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    Vec3 pull = has_children(robots, i) ? frame.spin.get() : zero3();
    if (axis.link >= 0) pull += frame.link.coasting.get().linear + frame.link.contacts.get().linear;
    Column<Vec3>& above = robots.frames[axis.parent].spin;
    if (axis.parent) above.set(axis.is_last_child ? pull : above.get() + pull);
    const Vec3 offset = frame.offset.get();
    for (int j = axis.parent; j > 0 && (j == axis.parent || robots.axes[j].link < 0); j = robots.axes[j].parent) {
      if (robots.axes[j].kind < AxisKind::HINGE) continue;
      const Vec3 direction = robots.frames[j].direction.get();
      stiffest = max_of(stiffest, (dot(pull, offset) - dot(pull, direction) * dot(offset, direction)) *
                                      robots.frames[j].inverse_inertia.get());
    }
  }
  return min_of(SUBSTEPS_PER_TENSION * root(stiffest / robots.head.h.get()), Real(MAX_SUBSTEP_RATE));
}

// A robot's rate comes from its last step, which knows nothing of a fast spin that was loaded or written since.
DEVICE float rate_for_new_spin(const Fields& f, int index) {
  const Robot& robot = f.robot[index];
  if (f.robot_dt[index] > 0.0f && !has(f.body_flags[robot.root], BodyFlag::EDITED)) return 0.0f;
  const Topology& topology = f.topology[robot.topology];
  float fastest = topology.floating ? length(f.state[robot.root].angular) : 0.0f;
  for (int i = 1; i < topology.axis_count; ++i) {
    if (const Axis& axis = f.axis[topology.first_axis + i]; axis.dof >= 0 && axis.kind != AxisKind::SLIDE)
      fastest = max_of(fastest, magnitude(f.dof_state[uint64(index) * f.scene->dof_slots + axis.dof].velocity));
  }
  return fastest > WHIPPING_SPEED ? rate_for_spin(fastest) : 0.0f;
}

STAGE void request_substeps_for_robot(const Fields& f, const Tile& tile, int index) {
  if (f.topology[f.robot[index].topology].is_chain) solver_counts(f, tile).chains = 1;
  const float rate = max_of(
      max_of(f.robot_rate[index], rate_for_new_spin(f, index)),
      max_of(f.robot_is_sprung[index] ? ROBOT_SUBSTEP_RATE : 0.0f, f.topology[f.robot[index].topology].substep_rate));
  if (rate > LEAPFROG_SUBSTEP_RATE && f.world_step[f.robot[index].world].active)
    request_substeps(f, tile, f.robot[index].world, rate);
}

DEVICE bool are_lanes_sorted(const Fields& f, const Tile& tile) {
  return solver_counts(f, tile).touching || solver_counts(f, tile).substeps > 1;
}

namespace over {
DEVICE Range sorted_blocks(const Fields& f, const Tile& tile) {
  return {tile.first_block, are_lanes_sorted(f, tile) ? tile.end_block : tile.first_block};
}
}  // namespace over

// A batch takes as long as its busiest robot, so in each step a block's robots are sorted into lanes by their work.
STAGE void sort_lanes(const Fields& f, const Tile& tile, int block) {
  constexpr int MOST_ROWS = 63;
  const int count = f.robot_block[block].count, first = block * BLOCK;
  int keys[BLOCK];
  for (int home = 0; home < BLOCK; ++home) {
    const Robot& robot = f.robot[f.slot_robot[first + home]];
    const Palette* palettes = f.palette + 2 * tile.node_of(robot.root);
    const int rows = solver_counts(f, tile).touching ? min_of(palettes[0].pairs + palettes[1].pairs, MOST_ROWS) : 0;
    keys[home] = home < count ? (f.world_step[robot.world].substeps * (MOST_ROWS + 1) + rows) * BLOCK + home : ~0u >> 1;
  }
  for (int home = 0; home < BLOCK; ++home) {
    int place = 0;
    for (int other = 0; other < BLOCK; ++other) place += keys[other] < keys[home];
    if (home >= count) place = home;
    f.sorted_robot[first + place] = f.slot_robot[first + home], f.sorted_slot[first + home] = first + place;
  }
}
