// How robots answer the impulses that rows send to their links, between one colour and the next.
//
// Through a pass, impulses only add up as kicks, and only the links that the next colour touches are told their new
// twists. The speeds catch up when the pass is over.
#pragma once
#include "solvers/soft_step/robots/chains.cuh"

// Calls `take(axis, impulse)` for each mailbox that any lane has a letter in.
template <class Take>
DEVICE void read_mail(const Fields& f, const Tile& tile, const Robots& robots, int color, Take take) {
  const Mask touched =
      takes_substep(robots, tile) && has(robots.frames[0].colors.get(), color < 0 ? ~0 : color_bit(color));
  const int sides = !any(touched) ? 0 : color < solver_counts(f, tile).dynamic_colors ? 2 : 1;
  ROLLED for (int side = 0; side < sides; ++side) {
    const Int mailbox = tile.node_of(robots.head.root.get()) * 2 + side;
    const MailLanes mail = gather(f.mail, mailbox);
    const Mask full = touched && mail.axis >= 0;
    if (!any(full)) continue;
    scatter(&f.mail->axis, mailbox * int(sizeof(Mail) / 4), full, Int(-1));
    take(select(full, mail.axis, Int(-1)), Spatial{mail.linear, mail.angular});
  }
}

constexpr int JOINT_COLOR = -1;  // stands for any colour of the joints

DEVICE void add_contact(FrameLink& link, Mask lanes, const Spatial& impulse) {
  link.contacts.set(lanes, link.contacts.get() + impulse);
}

// Warm starts are only collected. They act when the robots accelerate.
SLOW_PATH void collect(const Fields& f, const Tile& tile, Batch seats, int color) {
  const Robots robots = stepped_robots(f, tile, seats.first);
  read_mail(f, tile, robots, color, [&](Int axis, const Spatial& impulse) {
    for (Mask left = axis >= 0, same; any(left); left = left && !same) {
      const int i = lane(axis, lowest_bit(bits(left)));
      add_contact(robots.frames[i].link, same = axis == i, impulse);
    }
  });
}

// An impulse on one link reaches only the axes above it, which each lane follows for itself.
DEVICE void kick_axes(const Robots& robots, const Int hit, const Spatial& impulse) {
  RobotHead& head = robots.head;
  if (!any(head.kicked.get() != 0)) {
    for (int i = 1; i < robots.count; ++i) robots.frames[i].kick.set(0.0f);
    head.base_impulse.set(zero6());
  }
  head.kicked.set(hit >= 0, 1);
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
      const Real kick = select(here, Screw(axis, frame).effort(passed), Real(0.0f));
      frame.kick.set(frame.kick.get() + kick), passed = passed - kick * frame.reaction.get();
    }
    passed = wrench_from(passed, select(here, frame.offset.get(), zero3())), at = select(here, Int(axis.parent), at);
  }
  head.base_impulse.set(head.base_impulse.get() + passed);
}

// Returns the lanes whose speeds have changed.
DEVICE Mask catch_up(const Robots& robots) {
  const Mask kicked = robots.head.kicked.get() != 0;
  if (!any(kicked)) return kicked;
  speed_up(robots, robots.design.is_chain ? return_to_base(robots, kicked) : robots.head.base_impulse.get());
  robots.head.kicked.set(0);
  return kicked;
}

DEVICE void show_kicked_links(const Fields& f, const Tile& tile, const Robots& robots, int color) {
  const Mask kicked = takes_substep(robots, tile) && robots.head.kicked.get() != 0;
  const int bit = color_bit(color);
  if (!any(kicked && has(robots.frames[0].colors.get(), bit))) return;
  // Most robots have one link in a colour, so the lanes' links are stored together.
  Mask waiting{};
  Int body = 0;
  Spatial twist = zero6();
  const auto store = [&] { scatter(velocities(f), tile.node_of(body + robots.head.root.get()), waiting, twist); };
  for (int i = 0; i < robots.count; ++i) {
    Frame& frame = robots.frames[i];
    if (!any(kicked && has(frame.colors.get(), bit))) continue;
    const Spatial change = i ? follow_parent(robots, i).twist : base_change(robots, robots.head.base_impulse.get());
    frame.change.set(change);
    const Mask next = kicked && has(frame.link.touched.get(), bit);
    if (!any(next)) continue;
    if (any(next && waiting)) store(), waiting = Mask{};
    twist = select(next, twist_at(frame.twist.get() + change, frame.link.arm.get()), twist);
    body = select(next, Int(robots.axes[i].body), body), waiting = waiting || next;
  }
  store();
}

// `next` is the colour that follows, or -1.
SLOW_PATH void answer(const Fields& f, const Tile& tile, Batch seats, int color, int next) {
  const Robots robots = stepped_robots(f, tile, seats.first);
  if (!any(takes_substep(robots, tile))) return;
  read_mail(f, tile, robots, color, [&](Int hit, const Spatial& impulse) {
    robots.design.is_chain ? push_chains(robots, hit, impulse) : kick_axes(robots, hit, impulse);
  });
  if (color != JOINT_COLOR && !robots.design.mimic_count)
    return next < 0 || robots.design.is_chain ? void() : show_kicked_links(f, tile, robots, next);
  const Mask changed = catch_up(robots);
  if (!any(changed)) return;
  if (robots.design.mimic_count) hold_mimics(f, robots, changed);
  show_velocities(f, tile, robots, changed);
}

DEVICE bool is_last_color(const Fields& f, const Tile& tile) {
  return tile.color + 1 == color_count(solver_counts(f, tile));
}

STAGE void collect_from_joints(const Fields& f, const Tile& tile, Batch seats) { collect(f, tile, seats, JOINT_COLOR); }
STAGE void collect_from_contacts(const Fields& f, const Tile& tile, Batch seats) {
  collect(f, tile, seats, tile.color);
}
STAGE void answer_joints(const Fields& f, const Tile& tile, Batch seats) { answer(f, tile, seats, JOINT_COLOR, -1); }
STAGE void answer_in_rounds(const Fields& f, const Tile& tile, Batch seats) {
  answer(f, tile, seats, tile.color, is_last_color(f, tile) ? 0 : tile.color + 1);
}
STAGE void answer_push(const Fields& f, const Tile& tile, Batch seats) {
  answer(f, tile, seats, tile.color, is_last_color(f, tile) ? -1 : tile.color + 1);
}
STAGE void answer_relax(const Fields& f, const Tile& tile, Batch seats) {
  answer(f, tile, seats, mirrored_color(f, tile, tile.color),
         is_last_color(f, tile) ? -1 : mirrored_color(f, tile, tile.color + 1));
}
