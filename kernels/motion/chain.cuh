// Forward kinematics of one serial chain. A thread takes one query, and its lanes hold configurations of that query's
// world, in which all poses are. See docs/design/motion.md.
#pragma once
#include "core/angles.cuh"
#include "queries/locate.cuh"

struct MotionRequest {
  const MotionJob* job;
  const ChainAxis* axes;  // the last is the tool
  // By world:
  const Pose* bases;
  const float *fixed, *present, *lower, *upper;
  // By query:
  const int *worlds, *seeds;
  const float *starts, *goals, *postures;
  float *results, *details;
  int* outcomes;
  // For collisions:
  const int* carriers;  // of each shape: how many moving axes are before it, or 0 for an obstacle
  const ShapeCouple* couples;
  Located* carried;  // [queries, shapes]: in its carrier
  float* trees;
};

namespace over {
DEVICE Range motion_queries(const Fields& f, const Tile&) { return {0, request_of<MotionRequest>(f).job->queries}; }
}  // namespace over

struct ChainFrame {
  Vec3 position;
  Quat rotation;
};

struct Chain {
  const MotionRequest& request;
  const MotionJob& motion;
  int query, world, joints;
  const float *lower, *upper;

  DEVICE Chain(const Fields& f, int query_)
      : request(request_of<MotionRequest>(f)),
        motion(*request.job),
        query(query_),
        world(request.worlds[query]),
        joints(motion.joints),
        lower(request.lower + uint64(world) * joints),
        upper(request.upper + uint64(world) * joints) {}

  DEVICE const float* fixed() const { return request.fixed + uint64(world) * motion.axes; }

  // Returns the tool's frame, and calls `visit(axis, frame)` for each axis that the chosen joints move.
  template <class Visit> DEVICE ChainFrame walk(const Real* qpos, Visit visit) const {
    ChainFrame frame{in_lanes(request.bases[world].position), in_lanes(request.bases[world].rotation)};
    for (int i = 0; i < motion.axes; ++i) {
      const ChainAxis& axis = request.axes[i];
      frame.position += rotate(frame.rotation, in_lanes(axis.position));
      frame.rotation = frame.rotation * in_lanes(axis.rotation);
      const Real value = axis.column < 0 ? Real(fixed()[i]) : fixed()[i] + axis.ratio * qpos[axis.column];
      if (axis.kind == AxisKind::SLIDE) frame.position += value * rotate(frame.rotation, in_lanes(axis.direction));
      if (axis.kind == AxisKind::HINGE)
        frame.rotation = frame.rotation * turn_about(in_lanes(axis.direction), value, 0.0f);
      if (axis.kind == AxisKind::BALL) {
        Float3 turn{};
        for (int k = 0; k < 3; ++k) turn += fixed()[i + k] * request.axes[i + k].direction;
        frame.rotation = frame.rotation * exact_turn(in_lanes(turn));
      }
      if (axis.column >= 0) visit(axis, frame);
    }
    return {frame.position, normalized(frame.rotation)};
  }

  // The geometric Jacobian of the tool, with a linear and an angular vector for each joint.
  SLOW_PATH ChainFrame differentiate(const Real* qpos, Vec3 (*columns)[2]) const {
    for (int j = 0; j < joints; ++j) columns[j][0] = columns[j][1] = zero3();
    const Vec3 base = in_lanes(request.bases[world].position);
    const ChainFrame tool = walk(qpos, [&](const ChainAxis& axis, const ChainFrame& frame) {
      const Vec3 way = rotate(frame.rotation, in_lanes(axis.ratio * axis.direction));
      columns[axis.column][0] += axis.kind == AxisKind::SLIDE ? way : cross(frame.position - base, way);
      if (axis.kind != AxisKind::SLIDE) columns[axis.column][1] += way;
    });
    for (int j = 0; j < joints; ++j) columns[j][0] += cross(columns[j][1], tool.position - base);
    return tool;
  }

  // Visits the query's `count` configurations in `starts`, a batch at a time.
  template <class Visit> DEVICE void for_each_start(Visit visit) const {
    Real qpos[MOST_JOINTS];
    for (int first = 0; first < motion.count; first += LANES) {
      const Batch batch = batch_at(first, {0, motion.count});
      for (int j = 0; j < joints; ++j)
        qpos[j] = gather(request.starts + uint64(query) * motion.count * joints + j, batch.index * joints);
      visit(batch, qpos);
    }
  }
};

// `results` get the poses, and `details` the Jacobians if they are wanted.
STAGE void place_tool(const Fields& f, const Tile&, int query) {
  const Chain chain(f, query);
  const uint64 first = uint64(query) * chain.motion.count;
  chain.for_each_start([&](const Batch& batch, const Real* qpos) {
    Vec3 columns[MOST_JOINTS][2];
    const ChainFrame tool = chain.differentiate(qpos, columns);
    scatter(reinterpret_cast<Pose*>(chain.request.results) + first, batch.index, batch.active,
            PoseLanes{tool.position, tool.rotation});
    for (int at = 0; chain.request.details && at < 6 * chain.joints; ++at) {
      const int row = at / chain.joints;
      const Vec3& part = columns[at % chain.joints][row / 3];
      scatter(chain.request.details + first * 6 * chain.joints + at, batch.index * (6 * chain.joints), batch.active,
              row % 3 == 0   ? part.x
              : row % 3 == 1 ? part.y
                             : part.z);
    }
  });
}
