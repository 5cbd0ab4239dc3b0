// Fills the workspace with a batch of worlds' rows, and hands their impulses back.
#pragma once
#include "maximal/dofs.cuh"
#include "maximal/joints.cuh"
#include "maximal/mechanisms.cuh"
#include "solvers/padmm/workspace.cuh"

DEVICE Recovery recovery_of(const Fields& f) {
  return {f.settings->joint_recovery, f.settings->limit_recovery, MOST_RECOVERY_SPEED};
}

struct RowInput {
  TermValue terms[2];
  int source;
  Int item;
  Real speed, impulse, inverse_mass, noise;
  LawLanes law;
};

SLOW_PATH void append_row(Problem& problem, const Mask& lanes, const RowInput& input) {
  for_each_value(lanes, problem.row_count, [&](int at, Mask same) {
    LawRow& row = problem.row[at];
    row.terms[0].set(same, input.terms[0]), row.terms[1].set(same, input.terms[1]);
    row.source.set(same, input.source), row.item.set(same, input.item), row.law.set(same, input.law);
    row.speed.set(same, input.speed), row.y.set(same, input.impulse), row.inverse_mass.set(same, input.inverse_mass);
    row.noise.set(same, input.noise), row.compliance.set(0.0f), problem.rows = max_of(problem.rows, at + 1);
  });
  problem.row_count = problem.row_count + select(lanes, 1, 0);
}

// A row of a joint, whose Jacobian is on b's twist less a's.
DEVICE RowInput row_between(const Side& a, const Side& b, const Spatial& jacobian, Real speed) {
  return {{a.term(-jacobian), b.term(jacobian)},
          Source::TERMS,
          0,
          speed,
          0.0f,
          a.inverse_mass(jacobian) + b.inverse_mass(jacobian),
          a.noise(jacobian) + b.noise(jacobian),
          {}};
}

DEVICE RowInput empty_row(int source, Int item, Real impulse) {
  return {{{-1, zero6()}, {-1, zero6()}}, source, item, 0.0f, impulse, 0.0f, 0.0f, {}};
}

// Appends one slot of the terms of `whole`, which must follow them.
DEVICE void append_terms(Problem& problem, Mask lanes, RowInput part, RowInput& whole) {
  whole.noise += select(lanes, part.noise, Real(0.0f));
  whole.speed += select(lanes, part.speed, Real(0.0f));
  whole.inverse_mass += select(lanes, part.inverse_mass, Real(0.0f));
  part.inverse_mass = 0.0f, append_row(problem, lanes, part);
}

// The same, for a multiple of a degree of freedom whose own row is there already.
SLOW_PATH void append_dof(const Fields& f, Problem& problem, const Mask& lanes, const Int& slot, const Real& share,
                          RowInput& whole) {
  RowInput part = empty_row(Source::TERMS, 0, 0.0f);
  for_each_value(lanes, gather(f.dof_row, slot), [&](int at, Mask same) {
    part.speed = select(same, share * problem.row[at].speed.get(), part.speed);
    part.noise = select(same, magnitude(share) * problem.row[at].noise.get(), part.noise);
    part.inverse_mass = select(same, square(share) * problem.row[at].inverse_mass.get(), part.inverse_mass);
    UNROLL for (int side = 0; side < 2; ++side) {
      const TermValue term = problem.row[at].terms[side].get();
      part.terms[side] = {select(same, term.body, part.terms[side].body),
                          select(same, share * term.jacobian, part.terms[side].jacobian)};
    }
  });
  append_terms(problem, lanes, part, whole);
}

// Calls `visit(kind, index, lanes)` for the items of the worlds, those of one kind together. Idle lanes repeat
// another's.
template <class Kind, class Visit>
DEVICE void for_each_item(const Problem& problem, Int first, Int count, Kind kind_of, Visit visit) {
  const auto filled = [](Int index, Mask lanes) {
    return select(lanes, index, Int(lane(index, lowest_bit(bits(lanes)))));
  };
  Mask lanes = problem.lanes;
  for (int i = 0; any(lanes = lanes && count > i); ++i) {
    const Int index = filled(first + i, lanes);
    for_each_value(lanes, kind_of(index), [&](int kind, Mask same) { visit(kind, filled(index, same), same); });
  }
}

SLOW_PATH void append_trees(const Fields& f, const Tile& tile, Problem& problem, const Trees& trees) {
  const Recovery how = recovery_of(f);
  for (int i = 1; i < trees.topology.axis_count; ++i) {
    if (trees.axes[i].link < 0) continue;
    TreeJoint joint;
    measure_joint(f, tile, trees, i, substep_start(f, tile), joint);
    const Side a(f, tile, problem, joint.node_a, joint.arm_a), b(f, tile, problem, joint.node_b, joint.arm_b);
    const Spatial twist = twist_at(twist_of(f.node_twist, tile, joint.node_b), joint.arm_b) -
                          twist_at(twist_of(f.node_twist, tile, joint.node_a), joint.arm_a);
    scatter(f.link_arms, joint.node_b, trees.lanes, LinkArmsLanes{joint.node_a, joint.dofs, joint.arm_a, joint.arm_b});
    ROLLED for (int k = 0; k < 6; ++k) {
      RowInput row = row_between(a, b, joint.jacobian[k], dot(joint.jacobian[k], twist + joint.bias));
      if (k < joint.dofs) {
        row.source = Source::DOF, row.item = trees.slot(f, joint.axis[k]),
        row.law = begin_dof(f, tile, trees, joint, k, how);
        row.impulse = gather(f.dof_step, row.item).impulse;
        scatter(f.dof_row, row.item, trees.lanes, problem.row_count);
      } else {
        row.source = Source::LOCK, row.item = joint.node_b * 6 + k,
        row.law = held_at(lock_speed(f, tile, joint, k, how));
        row.impulse = gather(f.lock_impulse, row.item);
        scatter(f.lock_direction, row.item, trees.lanes, joint.jacobian[k]);
      }
      append_row(problem, trees.lanes, row);
    }
  }
  for (int m = 0; m < trees.topology.mimic_count; ++m) {
    const Mimic& mimic = f.mimic[trees.topology.first_mimic + m];
    const Int follower = trees.slot(f, mimic.follower);
    RowInput row = empty_row(Source::MIMIC, follower, gather(f.dof_step, follower).mimic_impulse);
    row.law = held_at(mimic_speed(f, tile, trees, mimic, how.joints));
    append_dof(f, problem, trees.lanes, follower, 1.0f, row);
    append_dof(f, problem, trees.lanes, trees.slot(f, mimic.leader), -mimic.ratio, row);
    append_row(problem, trees.lanes, row);
  }
}

SLOW_PATH void append_joints(const Fields& f, const Tile& tile, Problem& problem, const Joints& joints) {
  if (!any(joints.lanes)) return;
  const Side a(f, tile, problem, joints.step.node_a, joints.step.arm_a),
      b(f, tile, problem, joints.step.node_b, joints.step.arm_b);
  const Spatial twist = joints.relative_twist(f, tile);
  joints.for_each_row([&](int, Int index, Mask lanes) {
    const JointRowStepLanes step = gather(f.joint_row_step, index);
    const Spatial jacobian{step.linear, step.angular};
    RowInput row = row_between(a, b, jacobian, dot(jacobian, twist) + step.bias);
    row.source = Source::JOINT, row.item = index, row.law = gather(joint_laws(f), index);
    // Where locks are redundant, rounding would build up a stress among them without end.
    row.impulse = select(row.law.min_speed == row.law.max_speed, LOCK_MEMORY, 1.0f) * step.impulse;
    problem.may_loop = problem.may_loop || (lanes && row.law.min_speed == row.law.max_speed);
    append_row(problem, lanes, row);
  });
}

// Mechanisms of one type. `like` is any of them.
struct Mechanisms {
  Mechanism like;
  MechanismSpanLanes own;
  Mask lanes;

  DEVICE Int body(int member) const { return gather(like.f.member_body, own.first_member_slot + member); }

  // Calls `on_joint(slot, share)` or `on_body(node, wrench)` for each term of a row.
  template <class OnJoint, class OnBody> DEVICE void for_each_term(const Tile& tile, const MechanismRow& row,
                                                                   Real other_share, OnJoint on_joint,
                                                                   OnBody on_body) const {
    const Fields& f = like.f;
    for (int side = 0; side < 1 + (row.other_length >= 0); ++side) {
      const Length& length = like.length(side ? row.other_length : row.length);
      const Real share = side ? other_share : Real(1.0f);
      for (int at = length.first_term; at < length.first_term + length.term_count; ++at) {
        const Term& term = like.term(at);
        if (term.freedom < 0) continue;
        if (const Freedom& freedom = like.freedom(term.freedom); term.site < 0) {
          const Int robot = gather(f.slot_robot, gather(f.link, body(freedom.member)).lane_slot);
          on_joint(robot * f.scene->dof_slots + freedom.dof, share * term.coefficient);
          continue;
        }
        const Int member = body(like.site(term.site).member);
        on_body(select(has(gather(f.body_flags, member), BodyFlag::KINEMATIC), Int(-1), tile.node_of(member)),
                share * gather(reinterpret_cast<const Twist*>(f.term_wrench), own.first_term_slot + at));
      }
    }
  }
};

template <class Visit> DEVICE void for_each_mechanism(const Fields& f, const Problem& problem, Visit visit) {
  const Int first = gather(f.world, problem.world).first_mechanism;
  for_each_item(
      problem, first, gather(f.world, problem.world + 1).first_mechanism - first,
      [&](Int index) { return gather(f.mechanism, index).type; },
      [&](int, Int index, Mask lanes) {
        if (any(lanes = lanes && gather(f.mechanism_is_active, index) != 0))
          visit(Mechanisms{Mechanism(f, lane(index, 0)), gather(f.mechanism, index), lanes}, index);
      });
}

SLOW_PATH void append_mechanisms(const Fields& f, const Tile& tile, Problem& problem, const Mechanisms& m,
                                 const Int& index) {
  for (int i = 0; i < m.like.type.mechanism_row_count; ++i) {
    const Int slot = m.own.first_row_slot + i;
    auto law = gather(row_laws(f), slot);
    const Mask lanes = m.lanes && law.acts();
    if (!any(lanes)) continue;
    RowInput row = empty_row(Source::MECHANISM, slot, gather(f.row_impulse, slot));
    float carried[LANES] = {};
    for_each_lane(lanes, [&](int k) {
      carried[k] = carried_speed_of(Mechanism(f, lane(index, k)), m.like.row(i), lane(law, k));
    });
    row.speed = load_lanes(carried);
    m.for_each_term(
        tile, m.like.row(i), law.other_share,
        [&](Int dof, Real share) { append_dof(f, problem, lanes, dof, share, row); },
        [&](Int node, const Spatial& wrench) {
          RowInput part = empty_row(Source::TERMS, 0, 0.0f);
          const Side side(f, tile, problem, node, zero3());
          part.terms[0] = side.term(wrench), part.inverse_mass = side.inverse_mass(wrench),
          part.noise = side.noise(wrench);

          part.speed = dot(wrench, twist_of(f.node_twist, tile, node));
          append_terms(problem, lanes, part, row);
        });
    weigh(law, row.inverse_mass);
    row.law = {0.0f, 0.0f,      law.impulse, law.damping, law.lower, law.upper, 0.0f,
               0.0f, -INFINITE, INFINITE,    0.0f,        0.0f,      0.0f};
    append_row(problem, lanes, row);
  }
}

SLOW_PATH void load_cones(const Fields& f, const Tile& tile, Problem& problem) {
  Int contact = -1;
  for (int i = 0; i < problem.cones; ++i) {
    const Mask lanes = problem.has_cone(i);
    const Int place = problem.survey.first_cone + i;
    const Int item = gather(f.cone_list, select(lanes, place, Int(lane(place, lowest_bit(bits(lanes))))));
    const ConeInputLanes input = gather(f.cone_input, item);
    const ConeStateLanes state = gather(f.cone_state, item);
    const Side a(f, tile, problem, input.node_a, input.arm_a), b(f, tile, problem, input.node_b, input.arm_b);
    Cone& cone = problem.cone[i];
    cone.item.set(item), cone.resists.set(input.resists), cone.is_first.set(select(input.contact == contact, 0, 1));
    cone.friction.set(input.friction), cone.spin_friction.set(input.spin_friction),
        cone.last_stiffness.set(state.stiffness);
    contact = input.contact;
    const Vec3 axes[3] = {input.x, cross(input.z, input.x), input.z};
    Real inverse_mass = 0.0f;
    UNROLL for (int k = 0; k < 3; ++k) {
      const Spatial jacobian = select(input.resists != 0, Spatial{zero3(), axes[k]},
                                      Spatial{axes[k], k < 2 ? cross(input.inward, axes[k]) : zero3()});
      const RowInput own = row_between(b, a, jacobian, component(input.speed, k));
      Row& row = cone.rows[k];
      row.terms[0].set(own.terms[0]), row.terms[1].set(own.terms[1]), row.speed.set(own.speed),
          row.y.set(component(state.impulse, k));
      row.compliance.set(k == 2 ? input.compliance : Real(0.0f)), inverse_mass = max_of(inverse_mass, own.inverse_mass);
      row.inverse_mass.set(own.inverse_mass), row.noise.set(own.noise);
    }
    // One scale for all three, so that the cone stays round. A point that cannot move along its normal does nothing.
    inverse_mass = select(input.resists != 0 || cone.rows[2].inverse_mass.get() > REDUNDANT * inverse_mass,
                          inverse_mass, Real(0.0f));
    UNROLL for (Row& row : cone.rows) row.inverse_mass.set(inverse_mass);
  }
}

DEVICE void load_rows(const Fields& f, const Tile& tile, Problem& problem) {
  const WorldSurveyLanes& survey = problem.survey;
  for_each_item(
      problem, survey.first_robot, survey.robot_count, [&](Int robot) { return gather(f.robot, robot).topology; },
      [&](int topology, Int robot, Mask lanes) { append_trees(f, tile, problem, Trees(f, topology, robot, lanes)); });
  for_each_item(
      problem, survey.first_joint, survey.joint_count, [](Int) { return Int(0); },
      [&](int, Int joint, Mask lanes) { append_joints(f, tile, problem, Joints(f, joint, lanes)); });
  if (solver_counts(f, tile).mechanisms)
    for_each_mechanism(f, problem,
                       [&](const Mechanisms& m, Int index) { append_mechanisms(f, tile, problem, m, index); });
  load_cones(f, tile, problem);
}

// For the links' loads, which count all but the joints of their trees.
SLOW_PATH void count_loads(const Fields& f, const Tile& tile, const Mechanisms& m) {
  for (int i = 0; i < m.like.type.mechanism_row_count; ++i) {
    const auto law = gather(row_laws(f), m.own.first_row_slot + i);
    const Real impulse = gather(f.row_impulse, m.own.first_row_slot + i);
    if (!any(m.lanes && law.acts())) continue;
    m.for_each_term(
        tile, m.like.row(i), law.other_share, [](Int, Real) {},
        [&](Int node, const Spatial& wrench) {
          scatter(f.node_load, node, m.lanes && law.acts() && node >= 0,
                  twist_of(f.node_load, tile, node) + impulse * wrench);
        });
  }
}

SLOW_PATH void store_rows(const Fields& f, const Tile& tile, const Problem& problem) {
  for (int i = 0; i < problem.rows; ++i) {
    const LawRow& row = problem.row[i];
    const Real impulse = row.best_impulse.get();
    for_each_value(problem.has_row(i), row.source.get(), [&](int source, Mask lanes) {
      const Int item = select(lanes, row.item.get(), Int(0));
      if (source == Source::LOCK) scatter(f.lock_impulse, item, lanes, impulse);
      if (source == Source::MECHANISM) scatter(f.row_impulse, item, lanes, impulse);
      if (source == Source::DOF) {
        const Real speed = row.best_speed.get(), w = max_of(row.inverse_mass.get(), Real(LEAST_INVERSE_MASS));
        end_dof(f, tile, item, lanes, row.law.get(), impulse, speed,
                respond(row.law.get(), speed - w * impulse, w).is_held());
      }
      if (source == Source::MIMIC)
        for_each_lane(lanes, [&](int k) { f.dof_step[lane(item, k)].mimic_impulse = lane(impulse, k); });
      if (source == Source::JOINT)
        for_each_lane(lanes, [&](int k) { f.joint_row_step[lane(item, k)].impulse = lane(impulse, k); });
    });
  }
  if (solver_counts(f, tile).mechanisms && has_robots(f, tile))
    for_each_mechanism(f, problem, [&](const Mechanisms& m, Int) { count_loads(f, tile, m); });

  // A body that has contacts only with immovable things, and no impulse from them, keeps its twist to the bit.
  for (int i = 0; i < problem.bodies; ++i) problem.body[i].is_pushed.set(0);
  const auto mark = [&](const Row& row, Mask lanes) {
    UNROLL for (int side = 0; side < 2; ++side) {
      const Int body = row.terms[side].get().body;
      for_each_value(lanes && body >= 0, body,
                     [&](int index, Mask same) { problem.body[index].is_pushed.set(same, 1); });
    }
  };
  for (int i = 0; i < problem.rows; ++i) mark(problem.row[i], problem.has_row(i));
  for (int i = 0; i < problem.cones; ++i) {
    const Row* rows = problem.cone[i].rows;
    const Vec3 impulse{rows[0].best_impulse.get(), rows[1].best_impulse.get(), rows[2].best_impulse.get()};
    mark(rows[2], problem.has_cone(i) && (length_squared(impulse) > 0.0f || rows[2].terms[0].get().body >= 0));
    scatter(f.cone_state, problem.cone[i].item.get(), problem.has_cone(i),
            ConeStateLanes{impulse, rows[2].penalty.get() * rows[2].inverse_mass.get()});
  }
  for (int i = 0; i < problem.bodies; ++i) {
    const Mask lanes = problem.lanes && problem.body[i].is_pushed.get() != 0;
    const Int node = select(lanes, tile.node_of(problem.survey.first_body + i), Int(tile.first_node));
    if (any(lanes))
      scatter(f.node_twist, node, lanes,
              gather(f.node_twist, node) + twist_from(gather(f.root_response, node), problem.body[i].best.get()));
  }
}
