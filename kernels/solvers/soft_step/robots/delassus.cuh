// The links' share of a contact's or a joint's Delassus block, from unit impulses through the articulated-body
// algorithm (Mirtich 1996). Each axis on the way adds u u^T / D, for the joint impulses u that they give it.
#pragma once
#include "solvers/soft_step/robots/scheduling.cuh"
#include "solvers/soft_step/endpoint.cuh"

struct PackedSym6 {
  float upper[21];
};

// For two links of one robot. Unit impulses climb from each to their common ancestor, and only their difference goes
// on. Subtracting whole responses instead would leave little but rounding. Here the lanes are the six impulses.
SLOW_PATH DelassusBlock delassus_between(const Fields& f, const Tile& tile, int body_a, int body_b, Vertex arm_a,
                                         Vertex arm_b) {
  constexpr int GROUPS = (6 + LANES - 1) / LANES;
  const int home = f.link[body_a].lane_slot, slot = are_lanes_sorted(f, tile) ? f.sorted_slot[home] : home;
  const int own = slot % LANES;
  const Robots robots = stepped_robots(f, tile, slot - own);
  const auto vector = [&](const Column<Vec3>& column) { return in_lanes(column.at<Float3>(own)); };
  int at[2] = {f.link[body_a].axis, f.link[body_b].axis};
  Spatial impulses[2][GROUPS];
  for (int side = 0; side < 2; ++side) {
    const Vec3 arm = vector(robots.frames[at[side]].link.arm) + in_lanes((side ? arm_b : arm_a).position);
    UNROLL for (int group = 0; group < GROUPS; ++group) {
      const auto is = [&](int k) { return select(lane_numbers() + group * LANES == k, Real(1.0f), Real(0.0f)); };
      impulses[side][group] = wrench_from({{is(0), is(1), is(2)}, {is(3), is(4), is(5)}}, arm);
    }
  }
  Real w[6][GROUPS];
  UNROLL for (int i = 0; i < 6 * GROUPS; ++i) w[i % 6][i / 6] = 0.0f;
  while (at[0] != at[1]) {
    const int side = at[1] > at[0];
    const Axis& axis = robots.axes[at[side]];
    const Frame& frame = robots.frames[at[side]];
    Real joint_impulses[GROUPS];
    UNROLL for (int group = 0; group < GROUPS; ++group) {
      Spatial& impulse = impulses[side][group];
      if (axis.dof >= 0) {
        const Twist reaction = frame.reaction.at<Twist>(own);
        const Real u = joint_impulses[group] =
            dot(vector(frame.direction), axis.kind == AxisKind::SLIDE ? impulse.linear : impulse.angular);
        impulse = impulse - u * Spatial{in_lanes(reaction.linear), in_lanes(reaction.angular)};
        UNROLL for (int j = 0; j < 6; ++j) {
          if (j / LANES <= group)
            w[j][group] += lane(joint_impulses[j / LANES], j % LANES) * (u * frame.inverse_inertia.at<float>(own));
        }
      }
      impulse = wrench_from(impulse, vector(frame.offset));
    }
    at[side] = axis.parent;
  }
  const PackedSym6 shared = robots.frames[at[0]].matrix.at<PackedSym6>(own);
  Sym6 matrix;
  UNROLL for (int i = 0; i < 21; ++i) matrix.upper[i] = shared.upper[i];
  DelassusBlock found{};
  ROLLED for (int group = 0; group < GROUPS; ++group) {
    const Spatial response = matrix * (impulses[0][group] = impulses[0][group] - impulses[1][group]);
    const int end = min_of(6, (group + 1) * LANES);
    for (int j = 0; j < end; ++j) {
      const Twist one = lane(impulses[0][j / LANES], j % LANES);
      const Real row = w[j][group] + dot(Spatial{in_lanes(one.linear), in_lanes(one.angular)}, response);
      for (int k = max_of(j, group * LANES); k < end; ++k) found.upper[Sym6::place(j, k)] = lane(row, k % LANES);
    }
  }
  return found;
}

struct RegularizedDelassus {
  Delassus w;
  Real regularization;  // see store_link_delassus
  Real scales[2];       // of the linear and of the angular half. At a hinge, w alone would hide how light the link is.

  DEVICE Real margin(int half) const { return regularization * scales[half]; }
};

// Of the sides that are links, about the contact and along the world's axes. Zero where neither is one.
DEVICE RegularizedDelassus delassus_of_links(const Fields& f, const Tile& tile, Mask lanes, const Endpoint& a,
                                             const LinkRef& link_ref_a, const Endpoint& b, const LinkRef& link_ref_b) {
  RegularizedDelassus sum{{}, 0.0f, {0.0f, 0.0f}};
  ROLLED for (int side = 0; side < 2; ++side) {
    const Mask is_link = (side ? link_ref_b : link_ref_a).axis >= 0;
    if (!any(is_link)) continue;
    const DelassusBlockLanes shown = gather(f.link_delassus, max_of((side ? b : a).node, Int(0)));
    const Sym6 at_center = matrix_of(shown), here = delassus_at(at_center, (side ? b : a).arm);
    sum.w += select(is_link, here, Sym6{});
    sum.scales[0] += select(is_link, max_of(here.trace(0), at_center.trace(0)), Real(0.0f));
    sum.scales[1] += select(is_link, max_of(here.trace(3), Real(0.0f)), Real(0.0f));
    sum.regularization = select(is_link, max_of(sum.regularization, shown.regularization), sum.regularization);
  }
  const Mask within =
      lanes && link_ref_a.axis >= 0 && link_ref_b.axis >= 0 && link_ref_a.impulse_slot + 1 == link_ref_b.impulse_slot;
  if (!any(within)) return sum;
  DelassusBlockLanes between{};
  for_each_lane(within, [&](int i) {
    set_lane(between, i,
             delassus_between(f, tile, tile.body_of(lane(a.node, i)), tile.body_of(lane(b.node, i)),
                              lane(VertexLanes{a.arm}, i), lane(VertexLanes{b.arm}, i)));
  });
  sum.w = select(within, matrix_of(between), sum.w);
  return sum;
}
