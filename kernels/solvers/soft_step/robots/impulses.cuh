// Propagates the impulses that rows have applied to links (Mirtich 1996), between one colour and the next.
//
// Within a pass they only accumulate as joint impulses u, and only the links that the next colour touches get their new
// twists. The joints' speeds are updated when the pass is over.
#pragma once
#include "solvers/soft_step/robots/chains.cuh"

// Calls `take(axis, impulse)` for each side on which any lane has an impulse waiting.
template <class Take>
DEVICE void take_link_impulses(const Fields& f, const Tile& tile, const Robots& robots, int color, Take take) {
  const Mask touched =
      takes_substep(robots, tile) && has(robots.frames[0].colors.get(), color < 0 ? ~0 : color_bit(color));
  const int sides = !any(touched) ? 0 : color < solver_counts(f, tile).dynamic_colors ? 2 : 1;
  ROLLED for (int side = 0; side < sides; ++side) {
    const Int impulse_slot = tile.node_of(robots.head.root.get()) * 2 + side;
    const LinkImpulseLanes link_impulse = gather(f.link_impulse, impulse_slot);
    const Mask full = touched && link_impulse.axis >= 0;
    if (!any(full)) continue;
    scatter(&f.link_impulse->axis, impulse_slot * int(sizeof(LinkImpulse) / 4), full, Int(-1));
    take(select(full, link_impulse.axis, Int(-1)), Spatial{link_impulse.linear, link_impulse.angular});
  }
}

constexpr int JOINT_COLOR = -1;  // stands for any colour of the joints

DEVICE void add_contact(FrameLink& link, Mask lanes, const Spatial& impulse) {
  link.contacts.set(lanes, link.contacts.get() + impulse);
}

// Warm starts are only collected. They act when the robots accelerate.
SLOW_PATH void collect_impulses(const Fields& f, const Tile& tile, Batch slots, int color) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  take_link_impulses(f, tile, robots, color, [&](Int axis, const Spatial& impulse) {
    for (Mask left = axis >= 0, same; any(left); left = left && !same) {
      const int i = lane(axis, lowest_bit(bits(left)));
      add_contact(robots.frames[i].link, same = axis == i, impulse);
    }
  });
}

// An impulse on one link reaches only the axes above it, which each lane follows for itself.
DEVICE void pass_impulse_up(const Robots& robots, const Int hit, const Spatial& impulse) {
  RobotHead& head = robots.head;
  if (!any(head.has_impulses.get() != 0)) {
    for (int i = 1; i < robots.count; ++i) robots.frames[i].joint_impulse.set(0.0f);
    head.base_impulse.set(zero6());
  }
  head.has_impulses.set(hit >= 0, 1);
  Int at = hit;
  Spatial passed = zero6();
  for (int i = robots.count - 1; i >= 0; --i) {
    const Mask here = at == i;
    if (!any(here)) continue;
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    if (any(hit == i)) {
      add_contact(frame.link, hit == i, impulse);
      passed = select(hit == i, wrench_from(impulse, frame.link.arm.get()), passed);
    }
    if (i == 0) break;
    if (axis.dof >= 0) {
      const Real joint_impulse = select(here, MotionSubspace(axis, frame).effort(passed), Real(0.0f));
      frame.joint_impulse.set(frame.joint_impulse.get() + joint_impulse),
          passed = passed - joint_impulse * frame.reaction.get();
    }
    passed = wrench_from(passed, select(here, frame.offset.get(), zero3())), at = select(here, Int(axis.parent), at);
  }
  head.base_impulse.set(head.base_impulse.get() + passed);
}

// Returns the lanes whose speeds have changed.
DEVICE Mask flush_impulses(const Robots& robots) {
  const Mask has_impulses = robots.head.has_impulses.get() != 0;
  if (!any(has_impulses)) return has_impulses;
  speed_up(robots, robots.topology.is_chain ? return_to_base(robots, has_impulses) : robots.head.base_impulse.get());
  robots.head.has_impulses.set(0);
  return has_impulses;
}

DEVICE void update_next_links(const Fields& f, const Tile& tile, const Robots& robots, int color) {
  const Mask has_impulses = takes_substep(robots, tile) && robots.head.has_impulses.get() != 0;
  const int bit = color_bit(color);
  if (!any(has_impulses && has(robots.frames[0].colors.get(), bit))) return;
  // Most robots have one link in a colour, so the lanes' links are stored together.
  Mask waiting{};
  Int body = 0;
  Spatial twist = zero6();
  const auto store = [&] { scatter(velocities(f), tile.node_of(body + robots.head.root.get()), waiting, twist); };
  for (int i = 0; i < robots.count; ++i) {
    Frame& frame = robots.frames[i];
    if (!any(has_impulses && has(frame.colors.get(), bit))) continue;
    const Spatial change = i ? follow_parent(robots, i).twist : base_change(robots, robots.head.base_impulse.get());
    frame.change.set(change);
    const Mask next = has_impulses && has(frame.link.touched.get(), bit);
    if (!any(next)) continue;
    if (any(next && waiting)) store(), waiting = Mask{};
    twist = select(next, twist_at(frame.twist.get() + change, frame.link.arm.get()), twist);
    body = select(next, Int(robots.axes[i].body), body), waiting = waiting || next;
  }
  store();
}

// `next` is the colour that follows, or -1.
SLOW_PATH void propagate_impulses(const Fields& f, const Tile& tile, Batch slots, int color, int next) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  if (!any(takes_substep(robots, tile))) return;
  take_link_impulses(f, tile, robots, color, [&](Int hit, const Spatial& impulse) {
    robots.topology.is_chain ? apply_to_chains(robots, hit, impulse) : pass_impulse_up(robots, hit, impulse);
  });
  if (color != JOINT_COLOR && !robots.topology.mimic_count)
    return next < 0 || robots.topology.is_chain ? void() : update_next_links(f, tile, robots, next);
  const Mask changed = flush_impulses(robots);
  if (!any(changed)) return;
  if (robots.topology.mimic_count) enforce_mimics(f, robots, changed);
  store_link_velocities(f, tile, robots, changed);
}

DEVICE bool is_last_color(const Fields& f, const Tile& tile) {
  return tile.color + 1 == color_count(solver_counts(f, tile));
}

STAGE void collect_joint_impulses(const Fields& f, const Tile& tile, Batch slots) {
  collect_impulses(f, tile, slots, JOINT_COLOR);
}
STAGE void collect_contact_impulses(const Fields& f, const Tile& tile, Batch slots) {
  collect_impulses(f, tile, slots, tile.color);
}
STAGE void propagate_after_joints(const Fields& f, const Tile& tile, Batch slots) {
  propagate_impulses(f, tile, slots, JOINT_COLOR, -1);
}
STAGE void propagate_in_rounds(const Fields& f, const Tile& tile, Batch slots) {
  propagate_impulses(f, tile, slots, tile.color, is_last_color(f, tile) ? 0 : tile.color + 1);
}
STAGE void propagate_after_bias(const Fields& f, const Tile& tile, Batch slots) {
  propagate_impulses(f, tile, slots, tile.color, is_last_color(f, tile) ? -1 : tile.color + 1);
}
STAGE void propagate_after_relax(const Fields& f, const Tile& tile, Batch slots) {
  propagate_impulses(f, tile, slots, mirrored_color(f, tile, tile.color),
                     is_last_color(f, tile) ? -1 : mirrored_color(f, tile, tile.color + 1));
}
