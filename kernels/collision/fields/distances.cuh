// Signed distances from points to a mesh's distance field, a box or a plane. Points are along the world's axes, from
// any origin near the shapes.
#pragma once
#include "core/tile.cuh"

struct Distance {
  Real value;   // negative inside
  Vec3 normal;  // the way in which it grows
  Real bound;   // no part of the shape is nearer than this
};

DEVICE bool has_field(const Fields& f, int shape) {
  return f.shape[shape].kind == ShapeKind::MESH && f.distance_field[f.shape[shape].asset].cell > 0.0f;
}

template <class R, class I> struct TwoNodesT {
  CoarseNodeT<R, I> nodes[2];
};

// The grid has a brick of fine nodes in each of its cells near the surface. Either is interpolated trilinearly.
struct FieldDistances {
  const Fields& f;
  const DistanceField& field;
  Float3 origin;           // of the grid
  BasisT<float> to_cells;  // its axes, each over the length of a cell along it
  float cell;              // the shortest of those lengths

  DEVICE FieldDistances(const Fields& fields, int shape, Float3 position, const BasisT<float>& axes)
      : f(fields), field(f.distance_field[f.shape[shape].asset]) {
    const Float3 stretch = f.sizing[shape].stretch, scale = reciprocals(field.cell * stretch);
    origin = position + axes.to_world(stretch * field.corner), cell = field.cell * least(stretch);
    to_cells = {scale.x * axes.x, scale.y * axes.y, scale.z * axes.z};
  }

  DEVICE Float3 size() const {
    return float(BRICK_CELLS) * Float3{float(field.nodes[0] - 1), float(field.nodes[1] - 1), float(field.nodes[2] - 1)};
  }

  SLOW_PATH Distance operator()(const Vec3& point, const Vec3&) const {
    const Vec3 wanted = in_lanes(to_cells).to_local(point - in_lanes(origin));
    const Float3 top = size() - splat(GRID_MARGIN);
    const Vec3 at{clamp(wanted.x, 0.0f, top.x), clamp(wanted.y, 0.0f, top.y), clamp(wanted.z, 0.0f, top.z)};
    const Int x = truncated(at.x), y = truncated(at.y), z = truncated(at.z), rest = BRICK_CELLS - 1;
    const Vec3 coarse = Real(1.0f / BRICK_CELLS) * at;
    const Int i = truncated(coarse.x), j = truncated(coarse.y), k = truncated(coarse.z);
    const int row = field.nodes[2], slice = row * field.nodes[1];
    const Int node = i * slice + j * row + k + field.first_node, brick = gather(f.coarse_node, node).brick;

    // Corners [x][y][z] of the cell, and the point's place within it.
    constexpr int SIDE = BRICK_CELLS + 1;
    Real corners[2][2][2];
    const Int first = max_of(brick, Int(0)) * BRICK_WIDTH + ((x & rest) * SIDE + (y & rest)) * SIDE + (z & rest);
    UNROLL for (int n = 0; n < 4; ++n)
        gather_two(f.brick + (n / 2 * SIDE + n % 2) * SIDE, first, corners[n / 2][n % 2]);
    Vec3 t = at - Vec3{to_real(x), to_real(y), to_real(z)};
    const Mask is_coarse = brick < 0;
    if (any(is_coarse)) {
      UNROLL for (int n = 0; n < 4; ++n) {
        float* words = &f.coarse_node[n / 2 * slice + n % 2 * row].distance;
        const auto two = gather(Spaced<TwoNodesT<float, int>, sizeof(CoarseNode) / 4>{words}, node);
        UNROLL for (int m = 0; m < 2; ++m) corners[n / 2][n % 2][m] =
            select(is_coarse, two.nodes[m].distance, corners[n / 2][n % 2][m]);
      }
      t = select(is_coarse, coarse - Vec3{to_real(i), to_real(j), to_real(k)}, t);
    }

    const auto mix = [](Real a, Real b, Real share) { return a + share * (b - a); };
    Real along_z[2], along_y[2], values[2];
    UNROLL for (int n = 0; n < 2; ++n) {
      const Real(&low)[2] = corners[n][0], (&high)[2] = corners[n][1];
      const Real near = mix(low[0], low[1], t.z), far = mix(high[0], high[1], t.z);
      along_z[n] = mix(low[1] - low[0], high[1] - high[0], t.y), along_y[n] = far - near;
      values[n] = mix(near, far, t.y);
    }
    Real value = select(is_coarse, 1.0f, 1.0f / BRICK_STEPS) * mix(values[0], values[1], t.x), bound = value;
    Vec3 slope{values[1] - values[0], mix(along_y[0], along_y[1], t.x), mix(along_z[0], along_z[1], t.x)};

    // From beyond the grid, the nearest point is taken to be the one that is nearest to where the grid ends.
    const Vec3 beyond = wanted - at;
    if (const Mask outside = length_squared(beyond) > 0.0f; any(outside)) {
      bound = select(outside, root(length_squared(beyond) + square(value)), bound);
      slope = select(outside, beyond + value * normalized(slope), slope), value = select(outside, length(slope), value);
    }
    // Under an uneven stretch, this is right to first order. Midway between two surfaces there may be no normal.
    const Vec3 gradient = in_lanes(to_cells).to_world(slope);
    const Real steepness = length(slope), scale = 1.0f / root(max_of(length_squared(gradient), Real(TINY)));
    return {select(steepness > 0.0f, steepness * scale, Real(cell)) * value, scale * gradient,
            cell * (bound - select(is_coarse, float(BRICK_CELLS), 1.0f))};
  }

  DEVICE Mask covers(const Vec3&) const { return !Mask{}; }
};

struct BoxDistances {
  static constexpr float cell = 0.0f;
  Float3 position, half;
  BasisT<float> axes;

  DEVICE Distance operator()(const Vec3& point, const Vec3&) const {
    const Vec3 local = in_lanes(axes).to_local(point - in_lanes(position)),
               heights = magnitudes(local) - in_lanes(half);
    const Real top = greatest(heights);
    const Vec3 beyond = greater(heights, zero3());
    const Mask x = heights.x >= top, y = !x && heights.y >= top, outside = top > 0.0f;
    const Vec3 face{select(x, 1.0f, 0.0f), select(y, 1.0f, 0.0f), select(x || y, 0.0f, 1.0f)};
    const Real value = select(outside, length(beyond), top);
    return {value, in_lanes(axes).to_world(signs(local) * select(outside, normalized(beyond), face)), value};
  }

  DEVICE Mask covers(const Vec3&) const { return !Mask{}; }
};

struct PlaneDistances {
  static constexpr float cell = 0.0f;
  Float3 position, normal;

  DEVICE Distance operator()(const Vec3& point, const Vec3&) const {
    const Real height = dot(point - in_lanes(position), in_lanes(normal));
    return {height, in_lanes(normal), height};
  }

  DEVICE Mask covers(const Vec3&) const { return !Mask{}; }
};

// The face of a triangle, without its edges. It has two sides, and `inner`, a point well inside the other shape, tells
// which one is being touched. The other shape's centre would not: that of a cup may be inside the post that it is over.
struct TriangleDistances {
  static constexpr float cell = 0.0f;
  const FieldDistances& other;
  Float3 corners[3], normal;
  Float3 up;            // of a height field, which is solid below; else zero
  bool was_in_front{};  // the other shape touched this side in the last step

  DEVICE TriangleDistances(const FieldDistances& other_, Float3 a, Float3 b, Float3 c, Float3 up_)
      : other(other_), corners{a, b, c}, normal(normalized(cross(b - a, c - a))), up(up_) {
    normal = sign_of(dot(normal, up)) * normal;
  }

  // At right angles to `axis` and to an edge.
  DEVICE Float3 inwards(int edge, Float3 axis) const {
    const Float3 across = normalized(cross(axis, corners[(edge + 1) % 3] - corners[edge]));
    return sign_of(dot(across, corners[(edge + 2) % 3] - corners[edge])) * across;
  }

  // How far outside it a point is, as seen along its normal, or from above if it is in a height field.
  DEVICE Real beside(const Vec3& point) const {
    const auto along = [&](Float3 axis) {
      const auto past = [&](int i) { return dot(in_lanes(corners[i]) - point, in_lanes(inwards(i, axis))); };
      return max_of(max_of(past(0), past(1)), past(2));
    };
    if (!is_solid()) return along(normal);
    return select(dot(point - in_lanes(corners[0]), in_lanes(normal)) < 0.0f, along(up), along(normal));
  }

  DEVICE bool is_solid() const { return length_squared(up) > 0.0f; }

  DEVICE Distance operator()(const Vec3& point, const Vec3& inner) const {
    const Vec3 front = in_lanes(normal), corner = in_lanes(corners[0]);
    const Real level = dot(inner - corner, front);
    Mask behind = level < (is_solid() ? -INFINITE : 0.0f);
    // A wall that has sunk in past its middle has not changed sides, for as long as the plane cuts it.
    if (was_in_front && any(behind)) behind = behind && other(inner - level * front, inner).value > 0.0f;
    const Real side = select(behind, -1.0f, 1.0f), height = side * dot(point - corner, front);
    return {height, side * front, max_of(height, beside(point))};
  }

  DEVICE Mask covers(const Vec3& point) const {
    return beside(point) <= TRIANGLE_SLACK * (length(corners[0]) + length(corners[1]) + length(corners[2]));
  }
};
