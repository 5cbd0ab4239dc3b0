// Gauss-Seidel over the contacts of a rope, a cable or a snake, in time linear in its length.
//
// Other robots propagate each impulse to the base and back, which for a chain on the ground is quadratic. Here a cursor
// walks the tree, and contacts are coloured in the order of their links. With W a frame's Delassus block, an impulse P
// at the cursor changes its twist by W P at once. P is passed to the parent only when the cursor goes up, and a child's
// twist is updated only when the cursor comes down to it.
#pragma once
#include "solvers/soft_step/robots/prepare.cuh"
#include "solvers/soft_step/contacts/row.cuh"

DEVICE bool has_chains(const Fields& f, const Tile& tile) { return solver_counts(f, tile).chains; }

// A chain's contacts with immovable things and with itself take one colour after another, link by link.
STAGE void color_chain(const Fields& f, const Tile& tile, int index) {
  const Robot& robot = f.robot[index];
  const Topology& topology = f.topology[robot.topology];
  if (!topology.is_chain || !f.world_step[robot.world].active || !solver_counts(f, tile).touching) return;
  int fixed = 0, within = KEPT_COLORS;  // its pairs with other bodies keep the colours below
  for (const Axis* axis = f.axis + topology.first_axis; axis < f.axis + topology.first_axis + topology.axis_count;
       ++axis) {
    const Span shapes = axis->link < 0 ? Span{0, 0} : f.body_shapes[robot.root + axis->body];
    for (int shape = shapes.first; shape < shapes.first + shapes.count;) {
      // A shape's pairs are listed in no fixed order.
      Pair* next = nullptr;
      for (int at = f.first_pair[tile.placed_of(shape)]; at >= 0; at = f.pair[at].next) {
        Pair& pair = f.pair[at];
        if (solver_pair(f, pair).color < 0 && f.manifold[at].count && is_direct(pair) &&
            (!next || bid_of(f, tile, pair) < bid_of(f, tile, *next)))
          next = &pair;
      }
      if (next) take_color(f, tile, *next, next->node_b < 0 ? fixed++ : within++);
      shape += !next;
    }
  }
}

DEVICE void apply_at(Frame& frame, Mask lanes, const Spatial& impulse) {
  frame.pending.set(lanes, frame.pending.get() + impulse);
  frame.change.set(lanes, frame.change.get() + frame.matrix.get() * impulse);
}

// Lanes whose target is negative stay where they are. It calls `arrive(axis, lanes)` for the others.
template <class Arrive> DEVICE void move_cursors(const Robots& robots, const Int targets, Arrive arrive) {
  RobotHead& head = robots.head;
  if (!any(head.has_impulses.get() != 0)) {
    for (int i = 1; i < robots.count; ++i) robots.frames[i].joint_impulse.set(0.0f);
    head.cursor.set(0), robots.frames[0].pending.set(zero6()), robots.frames[0].change.set(zero6());
  }
  head.has_impulses.set(targets >= 0, 1);
  for (Mask left = targets >= 0, lanes; any(left); left = left && !lanes) {
    const int target = lane(targets, lowest_bit(bits(left)));
    int at = lane(head.cursor.get(), lowest_bit(bits(left)));
    lanes = left && targets == target && head.cursor.get() == at;
    for (; target < at || target >= robots.axes[at].subtree_end; at = robots.axes[at].parent) {
      const Axis& axis = robots.axes[at];
      Frame& frame = robots.frames[at];
      Spatial passed = frame.pending.get();
      if (axis.dof >= 0) {
        const Real joint_impulse = MotionSubspace(axis, frame).effort(passed);
        frame.joint_impulse.set(lanes, frame.joint_impulse.get() + joint_impulse),
            passed = passed - joint_impulse * frame.reaction.get();
      }
      apply_at(robots.frames[axis.parent], lanes, wrench_from(passed, frame.offset.get()));
    }
    while (at != target) {
      for (++at; robots.axes[at].subtree_end <= target;) at = robots.axes[at].subtree_end;
      robots.frames[at].change.set(lanes, follow_parent(robots, at).twist),
          robots.frames[at].pending.set(lanes, zero6());
    }
    head.cursor.set(lanes, target), arrive(target, lanes);
  }
}

SLOW_PATH void apply_to_chains(const Robots robots, const Int& hit, const Spatial& impulse) {
  move_cursors(robots, hit, [&](int i, Mask lanes) {
    FrameLink& link = robots.frames[i].link;
    link.contacts.set(lanes, link.contacts.get() + impulse);
    apply_at(robots.frames[i], lanes, wrench_from(impulse, link.arm.get()));
  });
}

// Returns the impulse that has reached the base.
SLOW_PATH Spatial return_to_base(const Robots robots, Mask lanes) {
  move_cursors(robots, select(lanes, 0, -1), [](int, Mask) {});
  return robots.frames[0].pending.get();
}

// Rows ask for the twists of their links, since a chain has too many links to look through for each colour.
STAGE void request_links(const Fields& f, const Tile& tile, Batch rows) {
  const Row& row = row_at(f, rows);
  const Mask lanes = rows.active && row.substeps.get() > tile.substep;
  for (int side = 0; side < 2; ++side) {
    const LinkRef link_ref = side ? row.link_ref_b.get() : row.link_ref_a.get();
    scatter(f.requested_axis, link_ref.impulse_slot, lanes && link_ref.axis >= 0, link_ref.axis);
  }
}

STAGE void update_requested_links(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  const Mask touched = robots.topology.is_chain ? takes_substep(robots, tile) && robots.touched() : Mask{};
  ROLLED for (int side = 0; side < 2; ++side) {
    if (!any(touched)) return;
    const Int impulse_slot = tile.node_of(robots.head.root.get()) * 2 + side;
    const Int wanted = select(touched, gather(f.requested_axis, impulse_slot), Int(-1));
    if (!any(wanted >= 0)) continue;
    scatter(f.requested_axis, impulse_slot, wanted >= 0, Int(-1));
    move_cursors(robots, wanted, [&](int i, Mask lanes) {
      const Frame& frame = robots.frames[i];
      scatter(velocities(f), tile.node_of(robots.body(i)), lanes,
              twist_at(frame.twist.get() + frame.change.get(), frame.link.arm.get()));
    });
  }
}
