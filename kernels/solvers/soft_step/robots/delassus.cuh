// The links' share of a contact's or a joint's Delassus block, from unit impulses through the articulated-body
// algorithm (Mirtich 1996). Each axis on the way adds u u^T / D, for the joint impulses u that they give it.
#pragma once
#include "solvers/soft_step/robots/scheduling.cuh"
#include "solvers/soft_step/endpoint.cuh"

// For two links of one robot. Unit impulses climb from each to their common ancestor, and only their difference goes
// on. Subtracting whole responses instead would leave little but rounding.
SLOW_PATH DelassusBlock delassus_between(const Fields& f, const Tile& tile, int body_a, int body_b, Vertex arm_a,
                                         Vertex arm_b) {
  const int home = f.link[body_a].lane_slot, slot = are_lanes_sorted(f, tile) ? f.sorted_slot[home] : home;
  const Robots robots = stepped_robots(f, tile, slot - slot % LANES);
  int at[2] = {f.link[body_a].axis, f.link[body_b].axis};
  Spatial impulses[2][6];
  for (int side = 0; side < 2; ++side) {
    const Vec3 arm = robots.frames[at[side]].link.arm.get() + in_lanes((side ? arm_b : arm_a).position);
    Vec3 unit{1.0f, 0.0f, 0.0f};
    for (int k = 0; k < 3; ++k, unit = next_axis(unit))
      impulses[side][k] = {unit, cross(arm, unit)}, impulses[side][3 + k] = {zero3(), unit};
  }
  Sym6 w{};
  while (at[0] != at[1]) {
    const int side = at[1] > at[0];
    const Axis& axis = robots.axes[at[side]];
    const Frame& frame = robots.frames[at[side]];
    Real joint_impulses[6];
    UNROLL for (int k = 0; k < 6; ++k) {
      Spatial& impulse = impulses[side][k];
      if (axis.dof >= 0) {
        joint_impulses[k] = MotionSubspace(axis, frame).effort(impulse),
        impulse = impulse - joint_impulses[k] * frame.reaction.get();
        UNROLL for (int j = 0; j <= k; ++j) w(j, k) +=
            joint_impulses[j] * (joint_impulses[k] * frame.inverse_inertia.get());
      }
      impulse = wrench_from(impulse, frame.offset.get());
    }
    at[side] = axis.parent;
  }
  DelassusBlockLanes found{};
  ROLLED for (int k = 0; k < 6; ++k) {
    impulses[0][k] = impulses[0][k] - impulses[1][k];
    const Spatial response = robots.frames[at[0]].matrix.get() * impulses[0][k];
    ROLLED for (int j = 0; j <= k; ++j) found.upper[Sym6::place(j, k)] = w(j, k) + dot(impulses[0][j], response);
  }
  return lane(found, slot % LANES);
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
  for_each_lane(within, lane_numbers(), [&](int i) {
    set_lane(between, i,
             delassus_between(f, tile, tile.body_of(lane(a.node, i)), tile.body_of(lane(b.node, i)),
                              lane(VertexLanes{a.arm}, i), lane(VertexLanes{b.arm}, i)));
  });
  sum.w = select(within, matrix_of(between), sum.w);
  return sum;
}
