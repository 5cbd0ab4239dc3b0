// Overlaps that no motion of the joints can undo, as of a knuckle that is modelled inside its palm, or of a link that
// is at its limit inside a wall. Resolving one would take ever greater impulses, so the contact does not count it.
//
// This is a small linear program. With g_i the gaps of a contact's points and J_ik what joint k's travel t_k adds to
// them, the depth that must remain is -max_t min_i (g_i + J_ik t_k). Its dual, over weights p >= 0 that add up to 1, is
//
//   max_p (-p.g - sum_k max_t (p.J_k t)),
//
// which is piecewise linear. It peaks at a corner of the patch, or where an edge or a line p.J_k = 0 crosses another.
#pragma once
#include "articulation/robot.cuh"

// Contacts as a solver has them: points at (x, y) in a frame whose z is the normal. An empty one's gap is INFINITE.
struct Patches {
  Basis frame;
  Vec3 arm_a, arm_b;  // from the centres of mass
  Real x[POINTS], y[POINTS], gaps[POINTS];
  Real size;
};

// A contact, with the deepest point in its empty slots.
struct Overlap {
  Float3 normal, offsets[POINTS];
  float gaps[POINTS];
};

struct Escape {
  float lifts[POINTS], least, most;  // J, and the range of t

  DEVICE float best(float lift) const { return max_of(lift * least, lift * most); }
};

DEVICE float remaining_depth(const Overlap& overlap, const Escape* escapes, int count) {
  float deepest = 0.0f;
  for (int left_out = 0; left_out < POINTS; ++left_out) {
    const auto corners = [&](const float (&values)[POINTS]) {
      return Float3{values[(left_out + 1) % POINTS], values[(left_out + 2) % POINTS], values[(left_out + 3) % POINTS]};
    };
    // In the barycentric coordinates of the other three points. The first three lines are the triangle's edges.
    const auto line = [&](int k) {
      return k < 0 ? Float3{float(k == -1), float(k == -2), float(k == -3)} : corners(escapes[k].lifts);
    };
    for (int one = -3; one < count; ++one) {
      for (int other = -3; other < one; ++other) {
        const Float3 crossing = cross(line(one), line(other));
        const float sum = crossing.x + crossing.y + crossing.z;
        if (magnitude(sum) < TINY) continue;
        const Float3 weights = (1.0f / sum) * crossing;
        if (least(weights) < 0.0f) continue;
        float depth = -dot(weights, corners(overlap.gaps));
        for (int k = 0; k < count; ++k) depth -= escapes[k].best(dot(weights, corners(escapes[k].lifts)));
        deepest = max_of(deepest, depth);
      }
    }
  }
  return deepest;
}

// A body of -1 is immovable. `arms` lead from the links' centres of mass to the contact.
template <class Slot> SLOW_PATH float lasting_depth(const Fields& f, const Tile& tile, const int (&bodies)[2],
                                                    const Float3 (&arms)[2], const Overlap& overlap, float depth,
                                                    Slot slot_of) {
  const bool one_robot = bodies[1] >= 0 && f.link[bodies[0]].root == f.link[bodies[1]].root;
  Escape escapes[MOST_ESCAPES];
  int count = 0;
  float assured = 0.0f;  // what the joints can lift all points by
  for (int side = 0; side < 2 && bodies[side] >= 0; ++side) {
    const Link& link = f.link[bodies[side]];
    const int slot = slot_of(link), own = slot % LANES;
    const Robots robots = robots_at(f, tile, slot - own);
    const int other = one_robot ? f.link[bodies[1 - side]].axis : 0;
    const Float3 point = of_lane(robots.frames[link.axis].link.center.get(), own) + arms[side];
    const Float3 normal = side ? -overlap.normal : overlap.normal;
    for (int i = link.axis; other < i || other >= robots.axes[i].subtree_end; i = robots.axes[i].parent) {
      if (robots.axes[i].dof < 0) continue;
      if (count == MOST_ESCAPES) return 0.0f;
      const Frame& frame = robots.frames[i];
      const bool slides = robots.axes[i].kind == AxisKind::SLIDE;
      const Float3 direction = of_lane(frame.direction.get(), own), lever = point - of_lane(frame.origin.get(), own);
      const float position = lane(frame.dof.position.get(), own), far = slides ? ESCAPE_SLIDE * depth : ESCAPE_TURN;
      Escape& escape = escapes[count++];
      escape.least = clamp(lane(frame.dof.properties.get().lower, own) - position, -far, 0.0f);
      escape.most = clamp(lane(frame.dof.properties.get().upper, own) - position, 0.0f, far);
      float low = INFINITE, high = -INFINITE;
      for (int k = 0; k < POINTS; ++k) {
        escape.lifts[k] = dot(normal, slides ? direction : cross(direction, lever + overlap.offsets[k]));
        low = min_of(low, escape.lifts[k]), high = max_of(high, escape.lifts[k]);
      }
      assured += max_of(max_of(low * escape.most, high * escape.least), 0.0f);
      if (assured >= depth) return 0.0f;
    }
  }
  return remaining_depth(overlap, escapes, count);
}

// Tells the host of a pair that stays trapped. No result depends on this.
DEVICE void report_trapped(const Fields& f, const Tile& tile, int shape, int partner, bool is_new) {
  Trap& trap = f.trap[shape];
  if (atomic_read(&trap.lasts)) return;
  const int steps = is_new ? 1 : atomic_read(&trap.steps) + 1;
  atomic_write(&trap.steps, steps);
  if (float(steps) * tile.launch.dt < TRAPPED_TIME) return;
  atomic_write(&trap.partner, partner), atomic_write(&trap.lasts, 1), atomic_write(&f.events[Event::TRAPPED], 1);
}

// Returns what to add to the contacts' gaps. A robot's own links also get room to move in, since only their model can
// have put them so. Anything else may have been driven in, and still holds the link against its limit. The robots must
// have been posed, each in the lane slot that `slot_of(link)` gives.
template <class Slot> SLOW_PATH Real discount_overlaps(const Fields& f, const Tile& tile, const Patches& patches,
                                                       Mask lanes, const PairLanes& pair, Slot slot_of) {
  const auto is_based = [&](Int root) {
    return has(gather(f.body_flags, tile.body_of(root)), BodyFlag::FOLLOWER | BodyFlag::ANCHORED);
  };
  const Mask within = pair.owner_a == pair.owner_b;
  lanes =
      lanes &&
      (within || (is_based(pair.owner_a) && (pair.node_b < 0 || is_based(max_of(pair.owner_b, Int(tile.first_node))))));
  Real forgiven = 0.0f;
  for_each_lane(lanes, [&](int i) {
    const Basis& frame = patches.frame;
    int deepest = 0;
    for (int k = 1; k < POINTS; ++k) deepest = lane(patches.gaps[k], i) < lane(patches.gaps[deepest], i) ? k : deepest;
    Overlap overlap{of_lane(frame.z, i), {}, {}};
    for (int k = 0; k < POINTS; ++k) {
      const int at = lane(patches.gaps[k], i) < INFINITE ? k : deepest;
      overlap.offsets[k] = of_lane(patches.x[at] * frame.x + patches.y[at] * frame.y, i);
      overlap.gaps[k] = lane(patches.gaps[at], i);
    }
    const int node_b = lane(pair.node_b, i);
    const int bodies[2] = {tile.body_of(lane(pair.node_a, i)), node_b < 0 ? -1 : tile.body_of(node_b)};
    const Float3 arms[2] = {of_lane(patches.arm_a, i), of_lane(patches.arm_b, i)};
    const float depth = lasting_depth(f, tile, bodies, arms, overlap, -overlap.gaps[deepest], slot_of);
    forgiven = select(lane_numbers() == i, Real(depth), forgiven);
    if (depth > TRAPPED_DEPTH * lane(patches.size, i))
      report_trapped(f, tile, lane(pair.shape_a, i), lane(pair.shape_b, i), lane(pair.previous, i) < 0);
  });
  return forgiven * select(within, OWN_CLEARANCE, CLEARANCE);
}
