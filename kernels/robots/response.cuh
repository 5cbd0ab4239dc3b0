// How a robot answers impulses: Featherstone's articulated-body algorithm, in time linear in the number of axes.
//
// With I a frame's `matrix`, the inertia of its subtree as its joints let it move, and S its screw,
//
//   D = S.I S + armature + drag      inverse_inertia = 1 / D      reaction G = I S / D.
//
// An impulse P on the subtree and t on the axis kick it by u = t + S.P, and pass P - G u on to the parent. If the
// parent's twist then changes by c, the axis's speed changes by u / D - G.c.
//
// Springs and dampers are implicit: they give an impulse of b - drag v at the substep's final speed v, and the drag is
// folded into D. So no gain is too stiff, and contacts feel a stiff arm as stiff.
#pragma once
#include "robots/kinematics.cuh"

struct Factored {
  enum : int { NO, INERTIAS, MOBILITIES };  // what the frames' matrices hold
};

DEVICE Sym6 rigid_inertia(const FrameLink& link) {
  const Real mass = link.mass.get();
  const Vec3 moment = mass * link.arm.get();
  const Sym3 c = with_point_mass(link.inertia.get(), mass, link.arm.get());
  return {{mass, 0.0f,      mass, 0.0f, 0.0f,      mass,     0.0f, -moment.z, moment.y, c.xx, moment.z,
           0.0f, -moment.x, c.xy, c.yy, -moment.y, moment.x, 0.0f, c.xz,      c.yz,     c.zz}};
}

DEVICE Mask has_effort_limit(const DofLanes& law) {
  return law.max_force < UNLIMITED && law.stiffness + law.damping > 0.0f;
}

// Turns a frame's `kick` into u, and adds what is left of its `pending` impulse to its parent's. Returns that too.
//
// With SHOVED, `shove` is a further impulse on the axis: what its folded drive would give if its speed stayed. That can
// be a million times what the drive ends up giving, which stays exact only if the two are never subtracted.
template <bool SHOVED = false> DEVICE Spatial pass_one_up(const Robots& robots, int i) {
  const Axis& axis = robots.axes[i];
  Frame& frame = robots.frames[i];
  Spatial passed = frame.pending.get();
  if (axis.dof >= 0) {
    const Real kick = frame.kick.get() + Screw(axis, frame).effort(passed);
    frame.kick.set(kick), passed = passed - (SHOVED ? kick + frame.shove.get() : kick) * frame.reaction.get();
  }
  passed = wrench_from(passed, frame.offset.get());
  Column<Spatial>& above = robots.frames[axis.parent].pending;
  above.set(above.get() + passed);
  return passed;
}

// Returns the impulse that reaches the base.
template <bool SHOVED = false> DEVICE Spatial pass_up(const Robots& robots) {
  for (int i = robots.count - 1; i > 0; --i) pass_one_up<SHOVED>(robots, i);
  return robots.frames[0].pending.get();
}

// Leaves each frame's change of twist in `change`. Calls `visit(axis, change of speed, the same without the shove)`
// for all but the base.
template <bool SHOVED = false, class Visit>
DEVICE void pass_down(const Robots& robots, const Spatial& base_impulse, Visit visit) {
  robots.frames[0].change.set(robots.design.floating ? robots.frames[0].matrix.get() * base_impulse : zero6());
  for (int i = 1; i < robots.count; ++i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    Spatial change = twist_at(robots.frames[axis.parent].change.get(), frame.offset.get());
    Real speed = 0.0f, yielded = 0.0f;
    if (axis.dof >= 0) {
      yielded = frame.kick.get() * frame.inverse_inertia.get() - dot(frame.reaction.get(), change);
      speed = SHOVED ? yielded + frame.shove.get() * frame.inverse_inertia.get() : yielded;
      change = Screw(axis, frame).moved(change, speed);
    }
    frame.change.set(change);
    visit(i, speed, yielded);
  }
}

DEVICE void speed_up_dof(FrameDof& dof, Mask lanes, Real change, Real yielded) {
  dof.speed.set(lanes, dof.speed.get() + change),
      dof.drive.set(lanes, dof.drive.get() - dof.folded_drag.get() * yielded);
}

template <bool SHOVED = false> SLOW_PATH void speed_up(const Robots& robots, Mask lanes, const Spatial& base_impulse) {
  pass_down<SHOVED>(robots, base_impulse, [&](int i, Real change, Real yielded) {
    Frame& frame = robots.frames[i];
    if (robots.axes[i].dof >= 0) speed_up_dof(frame.dof, lanes, change, yielded);
    frame.twist.set(lanes, frame.twist.get() + frame.change.get());
  });
  Frame& base = robots.frames[0];
  base.twist.set(lanes, base.twist.get() + base.change.get());
}

// Each mimic's response is made to leave the earlier ones alone. Then one pass over them holds them all exactly.
DEVICE void factor_mimics(const Fields& f, const Robots& robots) {
  const Mimic* mimics = f.mimic + robots.design.first_mimic;
  const auto strain = [&](int m, MimicRow& by) {
    return by.response(mimics[m].follower).get() - mimics[m].ratio * by.response(mimics[m].leader).get();
  };
  for (int m = 0; m < robots.design.mimic_count; ++m) {
    MimicRow& row = robots.mimic(m);
    for (int i = 0; i < robots.count; ++i) {
      robots.frames[i].pending.set(zero6());
      robots.frames[i].kick.set(float(i == mimics[m].follower) - (i == mimics[m].leader ? mimics[m].ratio : 0.0f));
    }
    pass_down(robots, pass_up(robots), [&](int i, Real speed, Real) { row.response(i).set(speed); });
    row.base_response.set(robots.frames[0].change.get());
    const Real alone = strain(m, row);
    for (int e = 0; e < m; ++e) {
      MimicRow& earlier = robots.mimic(e);
      const Real share = strain(e, row) * earlier.mass.get();
      for (int i = 1; i < robots.count; ++i)
        row.response(i).set(row.response(i).get() - share * earlier.response(i).get());
      row.base_response.set(row.base_response.get() - share * earlier.base_response.get());
    }
    const Real mobility = strain(m, row);
    row.mass.set(select(mobility > max_of(REDUNDANT * alone, Real(TINY)), 1.0f / mobility, Real(0.0f)));
  }
}

SLOW_PATH void hold_mimics(const Fields& f, const Robots& robots, Mask lanes) {
  for (int m = 0; m < robots.design.mimic_count; ++m) {
    const Mimic& mimic = f.mimic[robots.design.first_mimic + m];
    MimicRow& row = robots.mimic(m);
    const Real strain =
        robots.frames[mimic.follower].dof.speed.get() - mimic.ratio * robots.frames[mimic.leader].dof.speed.get();
    const Real impulse = row.mass.get() * (row.target.get() - strain);
    for (int i = 1; i < robots.count; ++i) {
      const Real change = impulse * row.response(i).get();
      if (robots.axes[i].dof >= 0) speed_up_dof(robots.frames[i].dof, lanes, change, change);
    }
    Column<Spatial>& base = robots.frames[0].twist;
    base.set(lanes, base.get() + impulse * row.base_response.get());
  }
  spread_twists(robots, lanes);
}

// A saturated drive is not folded in. If `cautious`, neither is any that could saturate: that gives the greatest
// response that the step can see, which is the only one that contacts can safely count on.
SLOW_PATH void factor(const Fields& f, const Robots& robots, bool cautious) {
  for (int i = 0; i < robots.count; ++i)
    robots.frames[i].matrix.set(robots.axes[i].link < 0 ? Sym6{} : rigid_inertia(robots.frames[i].link));
  for (int i = robots.count - 1; i > 0; --i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    Sym6 inertia = frame.matrix.get();
    if (axis.dof >= 0) {
      FrameDof& dof = frame.dof;
      const Screw screw(axis, frame);
      const Spatial momentum = screw.slides ? inertia.times(screw.direction, 0) : inertia.times(screw.direction, 3);
      const Real least = LEAST_AXIS_INERTIA * (screw.slides ? inertia.trace(0) : inertia.trace(3));
      const Real own = max_of(screw.effort(momentum), least) + dof.law.get().armature;
      const Real scale = select(dof.law.get().is_acceleration != 0, own, Real(1.0f));
      const Mask apart = cautious ? has_effort_limit(dof.law.get()) : dof.saturated.get() != 0;
      const Real rest = own + dof.passive_drag.get(), drag = select(apart, Real(0.0f), scale * dof.drive_drag.get());
      const Real inverse = 1.0f / (rest + drag);
      dof.folded_drag.set(drag), dof.drive_share.set(rest * inverse);
      const Spatial reaction = inverse * momentum;
      dof.drive_scale.set(scale), frame.inverse_inertia.set(inverse), frame.reaction.set(reaction);
      UNROLL for (int k = 0; k < 6; ++k) {
        UNROLL for (int j = 0; j <= k; ++j) inertia(j, k) -= component(reaction, j) * component(momentum, k);
      }
    }
    if (axis.parent == 0 && !robots.design.floating) continue;
    inertia = inertia_from(inertia, frame.offset.get());
    inertia += robots.frames[axis.parent].matrix.get();
    robots.frames[axis.parent].matrix.set(inertia);
  }
  robots.frames[0].matrix.set(robots.design.floating ? inverse(robots.frames[0].matrix.get()) : Sym6{});
  robots.head.factored.set(Factored::INERTIAS);
  if (robots.design.mimic_count) factor_mimics(f, robots);
}

// Replaces each `matrix` by its frame's response to an impulse there. With W the parent's and y = W G, an axis has
// the mobility w = 1 / D + G.y, and its frame has W - S y^T - y S^T + w S S^T.
SLOW_PATH void find_mobilities(const Robots& robots) {
  if (any(robots.head.factored.get() == int(Factored::MOBILITIES))) return;
  robots.head.factored.set(Factored::MOBILITIES);
  for (int i = 1; i < robots.count; ++i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    Sym6 w = mobility_at(robots.frames[axis.parent].matrix.get(), frame.offset.get());
    if (axis.dof >= 0) {
      const Screw screw(axis, frame);
      const Spatial y = w * frame.reaction.get();
      const Real mobility = frame.inverse_inertia.get() + max_of(dot(frame.reaction.get(), y), Real(0.0f));
      frame.parent_response.set(y), frame.mobility.set(mobility);
      const Spatial z = screw.moved(y, -0.5f * mobility);
      const auto lower = [&](int first) {
        UNROLL for (int j = 0; j < 3; ++j) {
          UNROLL for (int k = 0; k < 6; ++k) {
            const Real term = component(screw.direction, j) * component(z, k);
            w(first + j, k) -= k == first + j ? term + term : term;
          }
        }
      };
      screw.slides ? lower(0) : lower(3);
    }
    frame.matrix.set(w);
  }
}
