// How a link or a joint responds to an impulse once its whole tree has. A light link's own mass says little of that.
// Only joint coordinates can tell, so the robots are posed and factored in those once in each step.
#pragma once
#include "articulation/aba.cuh"
#include "maximal/tree_joints.cuh"

// The greatest response that the step can see: no limit, friction or drive that could saturate holds a joint.
SLOW_PATH void factor_cautiously(const Fields& f, const Robots robots, const Trees& trees, Real h) {
  assign_lanes(f, robots, trees.index), pose_robots(f, robots);
  for (int i = 0; i < robots.count; ++i) {
    robots.frames[i].colors.set(0);
    if (robots.axes[i].dof < 0) continue;
    FrameDof& dof = robots.frames[i].dof;
    const DofLanes properties = gather(f.dof, trees.slot(f, i));
    dof.properties.set(properties), dof.pressing.set(0.0f);
    dof.passive_damping.set(passive_spring(properties, 0.0f, h).damping);
    dof.drive_damping.set(implicit_spring(properties.stiffness, properties.damping, 0.0f, 0.0f, h).damping);
  }
  factor(f, robots, true);
  for (int i = 0; i < robots.count; ++i) robots.frames[i].colors.set(1);
  compute_delassus(robots);
}

// After the contacts are listed.
STAGE void find_responses(const Fields& f, const Tile& tile, Batch slots) {
  const Trees trees(f, slots);
  if (!any(trees.lanes)) return;
  const Robots robots = robots_at(f, tile, slots.first);
  factor_cautiously(f, robots, trees, solver_counts(f, tile).h);
  Real mass = 0.0f, spin = 0.0f;
  Int contacts = 0;
  for (int i = 0; i < robots.count; ++i) {
    if (trees.axes[i].link < 0) continue;
    mass += robots.frames[i].link.mass.get(), spin = max_of(spin, length_squared(robots.frames[i].twist.get().angular));
    contacts = contacts + gather(f.node_contacts, tile.node_of(trees.body(i))).count;
  }
  // A response changes as the frames turn, by a share of about the angle squared.
  const Real doubt = clamp(square(tile.launch.dt) * spin, LEAST_DOUBT, 1.0f);
  for (int i = 0; i < robots.count; ++i) {
    const Frame& frame = robots.frames[i];
    if (trees.axes[i].dof >= 0) {
      const Sym6 above = delassus_at(robots.frames[trees.axes[i].parent].matrix.get(), frame.offset.get());
      DofInputLanes input = gather(f.dof_input, trees.slot(f, i));
      input.drive_scale = frame.dof.drive_scale.get();
      input.inverse_mass =
          frame.inverse_inertia.get() + max_of(dot(frame.reaction.get(), above * frame.reaction.get()), Real(0.0f));
      scatter(f.dof_input, trees.slot(f, i), trees.lanes, input);
    }
    if (trees.axes[i].link < 0) continue;
    const Sym6 w = delassus_at(frame.matrix.get(), frame.link.arm.get());
    LinkResponseLanes response{{}, doubt, 1.0f / mass, contacts};
    UNROLL for (int k = 0; k < 21; ++k) response.upper[k] = w.upper[k];
    scatter(f.link_response, tile.node_of(trees.body(i)), trees.lanes, response);
  }
}

// About the centre of mass.
DEVICE Sym6 matrix_of(const LinkResponseLanes& response) {
  Sym6 w;
  UNROLL for (int k = 0; k < 21; ++k) w.upper[k] = response.upper[k];
  return w;
}
