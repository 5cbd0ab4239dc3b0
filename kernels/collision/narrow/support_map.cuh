// A hull's support vertex, from the cube map that ovphysx/model/buffers/support_map.py builds. Hill climbing from the
// last answer was the alternative: it needs a cache for each pair, and stalls on nearly flat faces.
#pragma once
#include "core/tile.cuh"

struct SupportVertex {
  const float* words;
  int stride;

  DEVICE Float3 position() const { return {words[0], words[stride], words[2 * stride]}; }
  DEVICE int index() const { return reinterpret_cast<const int*>(words)[3 * stride]; }  // among all hulls' vertices
};

// Any direction gives a cell of the map, even one that is zero or not a number. A side of 0 gives the first.
template <class R, class I> DEVICE I support_cell(I first_cell, I side, Vec3T<R> direction) {
  const Vec3T<R> size = magnitudes(direction);
  const auto along_x = size.x >= size.y && size.x >= size.z, along_y = size.y >= size.z;
  const Vec3T<R> seen =
      select(along_x, direction, select(along_y, next_axis(next_axis(direction)), next_axis(direction)));
  const I face = select(along_x, I(0), select(along_y, I(2), I(4))) + select(seen.x < 0.0f, I(1), I(0));
  const R half = 0.5f * to_real(side), scale = half / magnitude(seen.x), last = to_real(side) - 0.5f;
  const auto place = [&](R across) { return truncated(clamp(across * scale + half, R(0.0f), last)); };
  return first_cell + (face * side + place(seen.y)) * side + place(seen.z);
}

// Ties go to the first vertex, so that the SIMD width makes no difference.
DEVICE SupportVertex support_vertex(const Fields& f, int index, Float3 direction) {
  const Span cell = f.support_cell[index];
  const float* words = f.support_word + cell.first;
  const Vec3 against = in_lanes(-direction);
  int best = 0;
  float lowest = INFINITE;
  for (int i = 0; i < cell.count; i += LANES) {
    const Vec3 points{load_lanes(words + i), load_lanes(words + cell.count + i),
                      load_lanes(words + 2 * cell.count + i)};
    const Real heights = select(lane_numbers() < cell.count - i, dot(points, against), Real(INFINITE));
    const Real low = least_lane(heights);
    const unsigned found = bits(heights == low);
    best = found && lane(low, 0) < lowest ? i + lowest_bit(found) : best, lowest = min_of(lane(low, 0), lowest);
  }
  return {words + min_of(best, cell.count - 1), cell.count};
}

template <class R, class I, class M>
DEVICE Vec3T<R> support_points(const Fields& f, const I& cells, const Vec3T<R>& directions, M lanes) {
  if constexpr (sizeof(R) == sizeof(float)) {
    return support_vertex(f, cells, directions).position();
  } else {
    VertexT<R, I> points{directions};
    for (unsigned left = bits(lanes); left; left &= left - 1) {
      const int i = lowest_bit(left);
      set_lane(points, i, {support_vertex(f, lane(cells, i), of_lane(directions, i)).position()});
    }
    return points.position;
  }
}

// Other lanes get vertex 0.
DEVICE Int support_indices(const Fields& f, const Int& cells, const Vec3& directions, Mask lanes) {
  int indices[LANES] = {};
  for_each_lane(lanes, [&](int i) { indices[i] = support_vertex(f, lane(cells, i), of_lane(directions, i)).index(); });
  return load_lanes(indices);
}
