// Projects all joints of an articulation together, by a direct solve in linear time (Baraff 1996; Deul et al. 2018).
// One by one, a light link between two heavy ones would pass on next to nothing, and real robots are full of those.
//
// It is the articulated-body algorithm of articulation/aba.cuh, with six rows to a joint. A row whose speed is held, as
// a rigid lock's is, moves the child by a known twist. Any other is eliminated, with its law's slope as a damping.
#pragma once
#include "maximal/contacts.cuh"
#include "maximal/dofs.cuh"
#include "solvers/xpbd/joints.cuh"

struct TreeRow {
  Column<Spatial> jacobian, motion, reaction;
  Column<Real> bias, speed, impulse;
  Column<Real> slope, inverse_inertia;  // the slope is INFINITE if it is held
  Column<Real> wanted;  // its change of speed if it is held; else its change of impulse at an unchanged speed
  Column<Real> extra;   // an impulse beside its law's, that it has yet to give
  Column<Real> target;  // of a lock, its speed; else the last substep's impulse
  Column<Real> aim_impulse, aim_speed;  // a point on that piece of its law
  Column<Real> effort, change;
  Column<Real> inverse_mass;  // of its two links alone
  Column<Int> piece, is_angle;
  Column<LawLanes> law;
};

// Its twists and inertias are at its joint.
struct TreeLink {
  Column<Int> node;
  Column<Vec3> arm, offset;  // to its joint: from its centre of mass, and from its parent's joint
  Column<Vec3> swing;        // the centripetal part of its rows' bias
  Column<Real> curving;
  Column<Sym6> own, matrix;  // its inertia, and its subtree's. A base has the inverse of the second
  Column<Spatial> twist, pending, change;
  Column<Spatial> push;  // its contacts' impulse in this iteration, until it has been applied
  Column<Spatial> pull;  // its joint's impulse in this substep
  Column<Int>
      shape;  // of the joint, and alike in all lanes: its parent link's axis times 8, plus its degrees of freedom
  TreeRow rows[6];

  DEVICE int parent() const { return shape.at<int>(0) / 8; }
  DEVICE int dofs() const { return shape.at<int>(0) % 8; }
};
static_assert(sizeof(TreeLink) <= 2 * AXIS_WORDS * sizeof(Column<Real>), "the field table gives an axis too few words");

struct TreeMimic {
  Column<Real> target, pivot, impulse;
  // One Column follows for each mimic: a row of the LDL^T factorisation of their inverse masses.
  DEVICE Column<Real>& share(int other) { return reinterpret_cast<Column<Real>*>(this + 1)[other]; }
};

struct Forest : Trees {
  TreeLink* links;
  int count;
  bool is_compliant;

  DEVICE Forest(const Fields& f, const Tile& tile, Batch slots) : Trees(f, slots), count(topology.axis_count) {
    const RobotBlock& block = f.robot_block[slots.first / BLOCK];
    const int place = slots.first % BLOCK;
    links =
        reinterpret_cast<TreeLink*>(f.tree_word + uint64(tile.first_robot_word + block.first_word) * TREE_WORD_WIDTH +
                                    (place - place % COLUMN_STRIDE) * 2 * block.words + place % COLUMN_STRIDE);
    is_compliant = has_compliant_locks(f);
  }

  // The rows that may have to be eliminated.
  DEVICE int yielding(const TreeLink& link) const { return is_compliant ? 6 : link.dofs(); }
  DEVICE TreeMimic& mimic(int index) const {
    return *reinterpret_cast<TreeMimic*>(reinterpret_cast<Column<Real>*>(links + count) +
                                         index * (MIMIC_WORDS + count));
  }
  DEVICE TreeRow& row_of(int axis) const { return links[link_of(axis)].rows[place_of(axis)]; }
  template <class Visit> DEVICE void for_each_joint(Visit visit) const {
    for (int i = 1; i < count; ++i) {
      if (axes[i].link >= 0) visit(links[i]);
    }
  }
  template <class Visit> DEVICE void for_each_dof(const Fields& f, Visit visit) const {
    for (int i = 1; i < count; ++i) {
      if (axes[i].dof >= 0) visit(row_of(i), slot(f, i));
    }
  }
};

DEVICE Sym6 inertia_at(const Fields& f, const Tile& tile, Int node, Vec3 arm) {
  const BodyLanes body = gather(f.body, tile.body_of(node));
  const Steadied own(f, tile, node, body.mass, body.moments);
  const Sym3 m = from_principal(basis_of(gather(f.node_pose, node).rotation * body.axes), own.moments);
  return inertia_from({{own.mass, 0.0f, own.mass, 0.0f, 0.0f, own.mass, 0.0f, 0.0f, 0.0f, m.xx, 0.0f,
                        0.0f,     0.0f, m.xy,     m.yy, 0.0f, 0.0f,     0.0f, m.xz, m.yz, m.zz}},
                      -arm);
}

DEVICE Vec3 swing_of(const TreeLink& link, const TreeLink& parent, Vec3 spin, Vec3 parent_spin) {
  const Vec3 parent_arm = parent.arm.get() + link.offset.get();
  return link.curving.get() *
         (cross(spin, cross(spin, link.arm.get())) - cross(parent_spin, cross(parent_spin, parent_arm)));
}

STAGE void linearize_trees(const Fields& f, const Tile& tile, Batch slots) {
  const Forest trees(f, tile, slots);
  if (!any(trees.lanes)) return;
  const float recovery = min_of(solver_counts(f, tile).h / RECOVERY_TIME, 1.0f);
  const Recovery how = recovery_of(f, recovery);
  TreeLink& base = trees.links[0];
  base.node.set(trees.topology.floating ? tile.node_of(trees.robot.root) : Int(-1)), base.arm.set(zero3());
  if (trees.topology.floating) base.own.set(inertia_at(f, tile, base.node.get(), zero3()));
  for (int i = 1; i < trees.count; ++i) {
    if (trees.axes[i].link < 0) continue;
    TreeJoint joint;
    measure_joint(f, tile, trees, i, substep_start(f, tile), joint);
    TreeLink& link = trees.links[i];
    const int parent = trees.axes[trees.first_of(i)].parent;
    link.shape.set(8 * parent + joint.dofs), link.node.set(joint.node_b), link.pull.set(zero6());
    link.arm.set(joint.arm_b), link.offset.set(joint.arm_a - trees.links[parent].arm.get());
    link.curving.set(joint.curving);
    link.swing.set(swing_of(link, trees.links[parent], twist_of(f.node_last_twist, tile, joint.node_b).angular,
                            twist_of(f.node_last_twist, tile, joint.node_a).angular));
    link.own.set(inertia_at(f, tile, joint.node_b, joint.arm_b));
    ROLLED for (int k = 0; k < 6; ++k) {
      TreeRow& row = link.rows[k];
      row.jacobian.set(joint.jacobian[k]), row.motion.set(joint.motion[k]),
          row.bias.set(dot(joint.jacobian[k], joint.bias));
      row.impulse.set(0.0f), row.extra.set(0.0f), row.is_angle.set(select(joint.is_angle[k], 1, 0));
      if (k >= joint.dofs) {
        row.target.set(lock_speed(f, tile, joint, k, how));
        continue;
      }
      const Int slot = trees.slot(f, joint.axis[k]);
      const Endpoint a = endpoint_of(f, tile, joint.node_a, joint.arm_a),
                     b = endpoint_of(f, tile, joint.node_b, joint.arm_b);
      const Real w = dot(joint.jacobian[k], a.at_contact(a.pushed(zero6(), joint.jacobian[k])) +
                                                b.at_contact(b.pushed(zero6(), joint.jacobian[k])));
      const LawLanes law = begin_dof(f, tile, trees, joint, k, how);
      row.law.set(law), row.inverse_mass.set(w), row.target.set(gather(f.dof_step, slot).impulse);
      const Real whole = trees.is_compliant ? Real(INFINITE)
                                            : float(trees.topology.dof_count) * gather(f.dof_input, slot).inverse_mass;
      if (uses(f, Feature::MECHANISMS))
        scatter(f.dof_coupling, slot, trees.lanes,
                DofCouplingLanes{0.0f, min_of(1.0f / (1.0f / (SHARED_LINKS * w) + law.damping), whole)});
    }
  }
  for (int m = 0; m < trees.topology.mimic_count; ++m)
    trees.mimic(m).target.set(mimic_speed(f, tile, trees, f.mimic[trees.topology.first_mimic + m], recovery));
}

DEVICE void factor_trees(const Forest& trees) {
  if (trees.topology.floating) trees.links[0].matrix.set(trees.links[0].own.get());
  trees.for_each_joint([](TreeLink& link) { link.matrix.set(link.own.get()); });
  for (int i = trees.count - 1; i > 0; --i) {
    if (trees.axes[i].link < 0) continue;
    TreeLink& link = trees.links[i];
    Sym6 inertia = link.matrix.get();
    ROLLED for (int k = trees.yielding(link) - 1; k >= 0; --k) {
      TreeRow& row = link.rows[k];
      const Spatial momentum = inertia * row.motion.get();
      const Real least = LEAST_AXIS_INERTIA * select(row.is_angle.get() != 0, inertia.trace(3), inertia.trace(0));
      const Real inverse = select(row.slope.get() == INFINITE, Real(0.0f),
                                  1.0f / (max_of(dot(row.motion.get(), momentum), least) + row.slope.get()));
      const Spatial reaction = inverse * momentum;
      row.inverse_inertia.set(inverse), row.reaction.set(reaction);
      UNROLL for (int c = 0; c < 6; ++c) {
        UNROLL for (int r = 0; r <= c; ++r) inertia(r, c) -= component(reaction, r) * component(momentum, c);
      }
    }
    if (!link.parent() && !trees.topology.floating) continue;
    inertia = inertia_from(inertia, link.offset.get());
    inertia += trees.links[link.parent()].matrix.get();
    trees.links[link.parent()].matrix.set(inertia);
  }
  if (trees.topology.floating) trees.links[0].matrix.set(inverse(trees.links[0].matrix.get()));
}

// Finds each link's and each row's `change`, for the rows' `effort`, and with `is_whole` for all else that they want.
SLOW_PATH void solve_trees(const Forest& trees, bool is_whole) {
  const auto start = [&](TreeLink& link) { link.pending.set(is_whole ? link.push.get() : zero6()); };
  start(trees.links[0]), trees.for_each_joint(start);
  for (int i = trees.count - 1; i > 0; --i) {
    if (trees.axes[i].link < 0) continue;
    TreeLink& link = trees.links[i];
    Spatial known = zero6();
    UNROLL for (TreeRow& row : link.rows) {
      row.change.set(is_whole ? select(row.slope.get() == INFINITE, row.wanted.get(), Real(0.0f)) : Real(0.0f));
      known = known + row.change.get() * row.motion.get();
    }
    link.change.set(known);
    Spatial passed = link.pending.get() - link.matrix.get() * known;
    for (int k = trees.yielding(link) - 1; k >= 0; --k) {
      TreeRow& row = link.rows[k];
      const Real own = is_whole ? row.wanted.get() + row.extra.get() : row.effort.get();
      row.effort.set(own + dot(row.motion.get(), passed)), passed = passed - row.effort.get() * row.reaction.get();
    }
    Column<Spatial>& above = trees.links[link.parent()].pending;
    above.set(above.get() + wrench_from(passed, link.offset.get()));
  }
  trees.links[0].change.set(trees.topology.floating ? trees.links[0].matrix.get() * trees.links[0].pending.get()
                                                    : zero6());
  trees.for_each_joint([&](TreeLink& link) {
    Spatial twist = twist_at(trees.links[link.parent()].change.get(), link.offset.get());
    for (int k = 0; k < trees.yielding(link); ++k) {
      TreeRow& row = link.rows[k];
      const Real change = row.effort.get() * row.inverse_inertia.get() - dot(row.reaction.get(), twist);
      row.change.set(row.change.get() + change), twist = twist + change * row.motion.get();
    }
    link.change.set(link.change.get() + twist);
  });
}

template <class Get> DEVICE Real strain_of(const Fields& f, const Forest& trees, int m, Get get) {
  const Mimic& mimic = f.mimic[trees.topology.first_mimic + m];
  return get(trees.row_of(mimic.follower)) - mimic.ratio * get(trees.row_of(mimic.leader));
}

DEVICE void push_mimic(const Fields& f, const Forest& trees, int m, Column<Real> TreeRow::* target, Real impulse) {
  const Mimic& mimic = f.mimic[trees.topology.first_mimic + m];
  Column<Real>&follower = trees.row_of(mimic.follower).*target, &leader = trees.row_of(mimic.leader).*target;
  follower.set(follower.get() + impulse), leader.set(leader.get() - mimic.ratio * impulse);
}

DEVICE void factor_mimics(const Fields& f, const Forest& trees) {
  for (int m = 0; m < trees.topology.mimic_count; ++m) {
    trees.for_each_joint([](TreeLink& link) {
      for (TreeRow& row : link.rows) row.effort.set(0.0f);
    });
    push_mimic(f, trees, m, &TreeRow::effort, 1.0f), solve_trees(trees, false);
    const auto response = [&](int of) {
      return strain_of(f, trees, of, [](const TreeRow& row) { return row.change.get(); });
    };
    TreeMimic& own = trees.mimic(m);
    Real inverse_mass = response(m);
    for (int e = 0; e < m; ++e) {
      Real coupling = response(e);
      for (int k = 0; k < e; ++k) coupling -= trees.mimic(e).share(k).get() * own.share(k).get();
      own.share(e).set(coupling);
    }
    for (int e = 0; e < m; ++e) {
      const Real coupling = own.share(e).get();
      own.share(e).set(trees.mimic(e).pivot.get() * coupling), inverse_mass -= own.share(e).get() * coupling;
    }
    own.pivot.set(select(inverse_mass > max_of(REDUNDANT * response(m), Real(TINY)), 1.0f / inverse_mass, Real(0.0f)));
  }
}

// Adds the impulses that hold the mimics to the rows' `extra`.
DEVICE void enforce_mimics(const Fields& f, const Forest& trees) {
  const int count = trees.topology.mimic_count;
  solve_trees(trees, true);
  for (int m = 0; m < count; ++m) {
    TreeMimic& own = trees.mimic(m);
    Real lacking = own.target.get() -
                   strain_of(f, trees, m, [](const TreeRow& row) { return row.speed.get() + row.change.get(); });
    for (int e = 0; e < m; ++e) lacking -= own.share(e).get() * trees.mimic(e).impulse.get();
    own.impulse.set(lacking);
  }
  for (int m = count - 1; m >= 0; --m) {
    Real impulse = trees.mimic(m).pivot.get() * trees.mimic(m).impulse.get();
    for (int e = m + 1; e < count; ++e) impulse -= trees.mimic(e).share(m).get() * trees.mimic(e).impulse.get();
    trees.mimic(m).impulse.set(impulse), push_mimic(f, trees, m, &TreeRow::extra, impulse);
  }
}

// Reads the links' twists, which other joints have changed, and their contacts' impulses, and sets what the locks want.
DEVICE void load_trees(const Fields& f, const Tile& tile, const Forest& trees) {
  trees.links[0].twist.set(twist_of(f.node_twist, tile, trees.links[0].node.get()));
  const auto push_of = [&](const TreeLink& link) {
    if (!solver_counts(f, tile).contacts) return zero6();
    return wrench_from(collect_impulses(f, tile, link.node.get(), trees.lanes), -link.arm.get());
  };
  trees.links[0].push.set(trees.topology.floating ? push_of(trees.links[0]) : zero6());
  trees.for_each_joint([&](TreeLink& link) {
    link.push.set(push_of(link));
    link.twist.set(twist_at(gather(f.node_twist, link.node.get()), link.arm.get()));
    Spatial relative = link.twist.get() - twist_at(trees.links[link.parent()].twist.get(), link.offset.get());
    // The chord was guessed from the last substep's spins. A whip would gain energy by that error.
    if (const TreeLink& parent = trees.links[link.parent()]; tile.iteration)
      relative.linear +=
          swing_of(link, parent, link.twist.get().angular, parent.twist.get().angular) - link.swing.get();
    ROLLED for (int k = 0; k < 6; ++k) {
      TreeRow& row = link.rows[k];
      row.speed.set(dot(row.jacobian.get(), relative) + row.bias.get());
      if (k < link.dofs()) continue;
      const Lock lock(f, tile, row.is_angle.get() != 0);
      const Real give = lock.compliance, wanted = lock.wanted(row.target.get(), row.speed.get(), row.impulse.get());
      row.slope.set(INFINITE), row.wanted.set(wanted);
      if (trees.is_compliant) row.slope.set(give > TINY, 1.0f / give), row.wanted.set(give > TINY, wanted / give);
    }
  });
  if (!solver_counts(f, tile).mechanisms) return;
  trees.for_each_dof(f, [&](TreeRow& row, Int slot) {
    const DofCouplingLanes coupling = gather(f.dof_coupling, slot);
    row.extra.set(coupling.impulse),
        scatter(f.dof_coupling, slot, trees.lanes, DofCouplingLanes{0.0f, coupling.inverse_mass});
  });
}

// Linearises each law on the piece that its row is heading for. Returns the lanes in which that is another than before.
// A substep's first guess takes the last substep's impulse. The rounds follow articulation/active_set.cuh: all rows
// pivot at once, then one at a time, and at last only to where they give less.
DEVICE Mask choose_pieces(const Forest& trees, Mask lanes, bool is_first, int round) {
  const bool may_free = round < MOST_RELEASE_ROUNDS, one_at_a_time = may_free && round >= BLOCK_PIVOT_ROUNDS;
  Mask changed{};
  trees.for_each_joint([&](TreeLink& link) {
    for (int k = 0; k < link.dofs(); ++k) {
      TreeRow& row = link.rows[k];
      const Real speed = row.speed.get(), impulse = row.impulse.get(), w = row.inverse_mass.get();
      const Outcome aim = is_first ? nearest_to(row.law.get(), row.target.get(), speed, w, Mask{})
                                   : nearest_to(row.law.get(), impulse, speed, w, row.slope.get() * w > 1.0f);
      const Mask is_off =
          magnitude(aim.speed - speed) > ACTIVE_SET_SLACK + REDUNDANT * (w * magnitude(impulse) + magnitude(speed)) ||
          magnitude(aim.impulse - impulse) > EFFORT_SLACK * magnitude(impulse) + ACTIVE_SET_SLACK / w;
      Mask pivots = is_first ? lanes : lanes && is_off && aim.piece != row.piece.get();
      if (one_at_a_time) pivots = pivots && !changed;
      if (!may_free) pivots = pivots && row.slope.get() < INFINITE && (aim.is_held() || aim.slope < row.slope.get());
      changed = changed || pivots;
      if (const Mask breaks_away = pivots && row.piece.get() == STUCK; !is_first && any(breaks_away)) {
        LawLanes law = row.law.get();  // else it would stick again, as dynamic friction is below the static limit
        law.static_friction = law.dynamic_friction, row.law.set(breaks_away, law);
      }
      row.piece.set(pivots, aim.piece), row.slope.set(pivots, aim.slope);
      row.aim_impulse.set(pivots, aim.impulse), row.aim_speed.set(pivots, aim.speed);
      const Real way = row.aim_speed.get() - speed;
      row.wanted.set(
          select(row.slope.get() == INFINITE, way, (row.aim_impulse.get() - impulse) + row.slope.get() * way));
    }
  });
  return changed;
}

// The joint's wrench on the child is what changes its subtree's momentum.
DEVICE void apply_changes(const Forest& trees, Mask lanes) {
  TreeLink& base = trees.links[0];
  base.twist.set(lanes, base.twist.get() + base.change.get()), base.push.set(zero6());
  trees.for_each_joint([&](TreeLink& link) {
    link.twist.set(lanes, link.twist.get() + link.change.get()), link.push.set(zero6());
    const Spatial wrench = link.matrix.get() * link.change.get() - link.pending.get();
    link.pull.set(lanes, link.pull.get() + wrench);
    for (int k = 0; k < trees.yielding(link); ++k) {
      TreeRow& row = link.rows[k];
      const Real given = select(row.slope.get() == INFINITE, dot(row.motion.get(), wrench) - row.extra.get(),
                                row.wanted.get() - row.slope.get() * row.change.get());
      row.speed.set(lanes, row.speed.get() + row.change.get()), row.impulse.set(lanes, row.impulse.get() + given),
          row.extra.set(0.0f);
    }
    for (int k = link.dofs(); k < 6; ++k) link.rows[k].wanted.set(0.0f);
  });
}

// The last iteration goes on until no law changes its piece, so that no drive ends past its effort limit.
STAGE void project_trees(const Fields& f, const Tile& tile, Batch slots) {
  const Forest trees(f, tile, slots);
  if (!any(trees.lanes)) return;
  const bool is_last = tile.iteration + 1 == f.settings->iterations;
  load_trees(f, tile, trees);
  Mask lanes = trees.lanes;
  const int rounds = is_last ? MOST_PIVOT_ROUNDS : 1;
  ROLLED for (int round = 0; round < rounds; ++round) {
    const Mask changed = choose_pieces(trees, lanes, !tile.iteration && !round, round);
    if (round && !any(lanes = changed)) break;
    // A compliant lock's slope changes with the iteration.
    if (any(changed) || !tile.iteration || trees.is_compliant) factor_trees(trees), factor_mimics(f, trees);
    if (trees.topology.mimic_count) enforce_mimics(f, trees);
    solve_trees(trees, true), apply_changes(trees, lanes);
  }
  if (trees.topology.floating)
    scatter(f.node_twist, trees.links[0].node.get(), trees.lanes, trees.links[0].twist.get());
  trees.for_each_joint([&](TreeLink& link) {
    scatter(f.node_twist, link.node.get(), trees.lanes, twist_at(link.twist.get(), -link.arm.get()));
  });
  trees.for_each_joint([&](const TreeLink& link) {
    if (!is_last) return;
    const TreeLink& parent = trees.links[link.parent()];
    add_tension(f, tile, link.node.get(), trees.lanes, link.pull.get(), link.arm.get());
    add_tension(f, tile, parent.node.get(), trees.lanes, link.pull.get(), parent.arm.get() + link.offset.get());
  });
  if (!is_last && !solver_counts(f, tile).mechanisms) return;
  trees.for_each_dof(f, [&](TreeRow& row, Int slot) {
    if (is_last)
      return end_dof(f, tile, slot, trees.lanes, row.law.get(), row.impulse.get(), row.speed.get(),
                     row.slope.get() == INFINITE);
    DofStepLanes step = gather(f.dof_step, slot);
    step.speed = row.speed.get(), scatter(f.dof_step, slot, trees.lanes, step);
  });
}
