// The articulated-body algorithm (Featherstone, "Rigid Body Dynamics Algorithms", ch. 7), for impulses. It takes time
// linear in the number of axes. With I the articulated inertia (`matrix`) and S the motion subspace of a frame,
//
//   D = S.I S + armature + damping,    inverse_inertia = 1 / D,    reaction G = I S / D.
//
// An impulse P on the subtree and t on the axis give the joint impulse u = t + S.P, and pass P - G u on to the parent.
// If the parent's twist then changes by c, the axis's speed changes by u / D - G.c.
//
// Springs and dampers are implicit: they give an impulse of b - damping v at the substep's final speed v, and the
// damping is folded into D. So no gain is too stiff, and contacts feel a stiff arm as stiff.
#pragma once
#include "articulation/kinematics.cuh"

DEVICE Sym6 rigid_inertia(const FrameLink& link) {
  const Real mass = link.mass.get();
  const Vec3 moment = mass * link.arm.get();
  const Sym3 c = with_point_mass(link.inertia.get(), mass, link.arm.get());
  return {{mass, 0.0f,      mass, 0.0f, 0.0f,      mass,     0.0f, -moment.z, moment.y, c.xx, moment.z,
           0.0f, -moment.x, c.xy, c.yy, -moment.y, moment.x, 0.0f, c.xz,      c.yz,     c.zz}};
}

DEVICE Mask has_effort_limit(const DofLanes& properties) {
  return properties.max_force < UNLIMITED && properties.stiffness + properties.damping > 0.0f;
}

// The inward pass for one frame: turns its `joint_impulse` into u, and adds P - G u to its parent's `pending` impulse.
// Returns what it added.
//
// WITH_FOLDED adds `folded_impulse`: what the folded drive or active constraint would give at an unchanged speed. That
// can be a million times the final impulse, which stays exact only if the two are never subtracted.
template <bool WITH_FOLDED = false> DEVICE Spatial pass_one_up(const Robots& robots, int i) {
  const Axis& axis = robots.axes[i];
  Frame& frame = robots.frames[i];
  Spatial passed = frame.pending.get();
  if (axis.dof >= 0) {
    const Real joint_impulse = frame.joint_impulse.get() + MotionSubspace(axis, frame).effort(passed);
    frame.joint_impulse.set(joint_impulse),
        passed =
            passed - (WITH_FOLDED ? joint_impulse + frame.folded_impulse.get() : joint_impulse) * frame.reaction.get();
  }
  passed = wrench_from(passed, frame.offset.get());
  Column<Spatial>& above = robots.frames[axis.parent].pending;
  above.set(above.get() + passed);
  return passed;
}

// Returns the impulse that reaches the base.
template <bool WITH_FOLDED = false> DEVICE Spatial pass_up(const Robots& robots) {
  for (int i = robots.count - 1; i > 0; --i) pass_one_up<WITH_FOLDED>(robots, i);
  return robots.frames[0].pending.get();
}

DEVICE Spatial base_change(const Robots& robots, const Spatial& impulse) {
  return robots.topology.floating ? robots.frames[0].matrix.get() * impulse : zero6();
}

struct Change {
  Spatial twist;
  Real speed, yielded;  // `yielded` leaves out the folded impulse
};

// The outward pass for one frame, from its joint impulse and its parent's `change`.
template <bool WITH_FOLDED = false> DEVICE Change follow_parent(const Robots& robots, int i) {
  const Axis& axis = robots.axes[i];
  const Frame& frame = robots.frames[i];
  const Spatial carried = twist_at(robots.frames[axis.parent].change.get(), frame.offset.get());
  if (axis.dof < 0) return {carried, 0.0f, 0.0f};
  const Real yielded = frame.joint_impulse.get() * frame.inverse_inertia.get() - dot(frame.reaction.get(), carried);
  const Real speed = WITH_FOLDED ? yielded + frame.folded_impulse.get() * frame.inverse_inertia.get() : yielded;
  return {MotionSubspace(axis, frame).moved(carried, speed), speed, yielded};
}

// Leaves each frame's change of twist in `change`, and calls `visit(axis, change)`.
template <bool WITH_FOLDED = false, class Visit>
DEVICE void pass_down(const Robots& robots, const Spatial& base_impulse, Visit visit) {
  const Spatial base = base_change(robots, base_impulse);
  robots.frames[0].change.set(base), visit(0, Change{base, 0.0f, 0.0f});
  for (int i = 1; i < robots.count; ++i) {
    const Change change = follow_parent<WITH_FOLDED>(robots, i);
    robots.frames[i].change.set(change.twist), visit(i, change);
  }
}

DEVICE void speed_up_dof(FrameDof& dof, Real change) {
  dof.speed.set(dof.speed.get() + change), dof.folded.set(dof.folded.get() - dof.folded_damping.get() * change);
}

// Lanes that must not change need joint impulses of zero.
SLOW_PATH void speed_up(const Robots robots, const Spatial& base_impulse) {
  pass_down(robots, base_impulse, [&](int i, const Change& change) {
    Frame& frame = robots.frames[i];
    frame.twist.set(frame.twist.get() + change.twist);
    if (robots.axes[i].dof >= 0) speed_up_dof(frame.dof, change.speed);
  });
}

// Orthogonalises each mimic's response against the earlier ones (Gram-Schmidt), so that one pass enforces them all.
DEVICE void factor_mimics(const Fields& f, const Robots& robots) {
  const Mimic* mimics = f.mimic + robots.topology.first_mimic;
  const auto strain = [&](int m, MimicRow& by) {
    return by.response(mimics[m].follower).get() - mimics[m].ratio * by.response(mimics[m].leader).get();
  };
  for (int m = 0; m < robots.topology.mimic_count; ++m) {
    MimicRow& row = robots.mimic(m);
    for (int i = 0; i < robots.count; ++i) {
      robots.frames[i].pending.set(zero6());
      robots.frames[i].joint_impulse.set(float(i == mimics[m].follower) -
                                         (i == mimics[m].leader ? mimics[m].ratio : 0.0f));
    }
    pass_down(robots, pass_up(robots), [&](int i, const Change& change) { row.response(i).set(change.speed); });
    row.base_response.set(robots.frames[0].change.get());
    const Real alone = strain(m, row);
    for (int e = 0; e < m; ++e) {
      MimicRow& earlier = robots.mimic(e);
      const Real share = strain(e, row) * earlier.mass.get();
      for (int i = 1; i < robots.count; ++i)
        row.response(i).set(row.response(i).get() - share * earlier.response(i).get());
      row.base_response.set(row.base_response.get() - share * earlier.base_response.get());
    }
    const Real inverse_mass = strain(m, row);
    row.mass.set(select(inverse_mass > max_of(REDUNDANT * alone, Real(TINY)), 1.0f / inverse_mass, Real(0.0f)));
  }
}

SLOW_PATH void enforce_mimics(const Fields& f, const Robots robots, Mask lanes) {
  for (int m = 0; m < robots.topology.mimic_count; ++m) {
    const Mimic& mimic = f.mimic[robots.topology.first_mimic + m];
    MimicRow& row = robots.mimic(m);
    const Real strain =
        robots.frames[mimic.follower].dof.speed.get() - mimic.ratio * robots.frames[mimic.leader].dof.speed.get();
    const Real impulse = row.mass.get() * (row.target.get() - strain);
    for (int i = 1; i < robots.count; ++i) {
      const Real change = impulse * row.response(i).get();
      if (robots.axes[i].dof >= 0) speed_up_dof(robots.frames[i].dof, select(lanes, change, Real(0.0f)));
    }
    Column<Spatial>& base = robots.frames[0].twist;
    base.set(lanes, base.get() + impulse * row.base_response.get());
  }
  spread_twists(robots, lanes);
}

// Replaces each `matrix` above a touched link by its frame's Delassus block (inverse operational-space inertia). With W
// the parent's and y = W G, the axis has the inverse mass w = 1 / D + G.y, and its frame has
// W - S y^T - y S^T + w S S^T.
SLOW_PATH void compute_delassus(const Robots robots) {
  for (int i = 1; i < robots.count; ++i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    if (!any(frame.colors.get() != 0)) continue;
    Sym6 w = delassus_at(robots.frames[axis.parent].matrix.get(), frame.offset.get());
    if (axis.dof >= 0) {
      const MotionSubspace subspace(axis, frame);
      const Spatial y = w * frame.reaction.get();
      const Real inverse_mass = frame.inverse_inertia.get() + max_of(dot(frame.reaction.get(), y), Real(0.0f));
      const Spatial z = subspace.moved(y, -0.5f * inverse_mass);
      const auto lower = [&](int first) {
        UNROLL for (int j = 0; j < 3; ++j) {
          UNROLL for (int k = 0; k < 6; ++k) {
            const Real term = component(subspace.direction, j) * component(z, k);
            w(first + j, k) -= k == first + j ? term + term : term;
          }
        }
      };
      subspace.slides ? lower(0) : lower(3);
    }
    frame.matrix.set(w);
  }
}

// Computes the articulated inertias. If `cautious`, it folds in no active constraint and no drive that could saturate.
// That gives the greatest response that the step can see, which is the only one with which contacts cannot overshoot.
SLOW_PATH void factor(const Fields& f, const Robots robots, bool cautious) {
  // A frame's last child comes first in this order, and gives its `matrix` a value; the others add to that.
  const auto subtree_inertia = [&](int i) {
    if (robots.axes[i].link < 0) return has_children(robots, i) ? robots.frames[i].matrix.get() : Sym6{};
    Sym6 inertia = rigid_inertia(robots.frames[i].link);
    if (has_children(robots, i)) inertia += robots.frames[i].matrix.get();
    return inertia;
  };
  for (int i = robots.count - 1; i > 0; --i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    Sym6 inertia = subtree_inertia(i);
    if (axis.dof >= 0) {
      FrameDof& dof = frame.dof;
      const MotionSubspace subspace(axis, frame);
      Spatial momentum = subspace.slides ? inertia.times(subspace.direction, 0) : inertia.times(subspace.direction, 3);
      const bool is_gimbal = axis.crossed_hinges || (axis.link < 0 && axis.kind == AxisKind::HINGE);
      Real least = is_gimbal ? LEAST_GIMBAL_INERTIA : LEAST_AXIS_INERTIA, armature = dof.properties.get().armature;
      if (const Mask ball = turns_as_ball(robots, i); axis.cardan && any(ball)) {
        if (axis.cardan == 1) momentum = select(ball, gimbal_momentum(&frame, inertia), momentum);
        least = select(ball, Real(square(LOCKED_SINE)), least), armature = select(ball, Real(0.0f), armature);
      }
      const Real own =
          max_of(subspace.effort(momentum) + armature, least * (subspace.slides ? inertia.trace(0) : inertia.trace(3)));
      const Real scale = select(dof.properties.get().is_acceleration != 0, own, Real(1.0f));
      const Mask apart = cautious ? has_effort_limit(dof.properties.get()) : !(dof.saturation.get() == 0.0f);
      Real rest = own + dof.passive_damping.get();
      if (cautious && has_own_soft_limits(axis)) rest = max_of(rest - dof.pressing.get(), own);
      Real damping = select(apart, Real(0.0f), scale * dof.drive_damping.get());
      if (!cautious) damping = select(dof.active.get() != int(Active::NO), ACTIVE_DAMPING * rest, damping);
      const Real inverse = 1.0f / (rest + damping);
      dof.folded_damping.set(damping), dof.folded_share.set(rest * inverse);
      const Spatial reaction = inverse * momentum;
      dof.drive_scale.set(scale), frame.inverse_inertia.set(inverse), frame.reaction.set(reaction);
      UNROLL for (int k = 0; k < 6; ++k) {
        UNROLL for (int j = 0; j <= k; ++j) inertia(j, k) -= component(reaction, j) * component(momentum, k);
      }
    }
    if (axis.parent == 0 && !robots.topology.floating) continue;
    inertia = inertia_from(inertia, frame.offset.get());
    if (!axis.is_last_child) inertia += robots.frames[axis.parent].matrix.get();
    robots.frames[axis.parent].matrix.set(inertia);
  }
  robots.frames[0].matrix.set(robots.topology.floating ? inverse(subtree_inertia(0)) : Sym6{});
  if (robots.topology.mimic_count) factor_mimics(f, robots);
  if (robots.topology.is_chain && any(robots.touched())) compute_delassus(robots);
}
