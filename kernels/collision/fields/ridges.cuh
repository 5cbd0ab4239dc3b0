// One shape's convex edges against another's signed distances. Two polyhedra touch only where a vertex meets a face or
// two edges cross, so with each shape's ridges tested against the other, the points inside faces are never needed.
//
// Each ridge offers its nearest point: an end, or the least distance between its ends (Macklin et al. 2020).
#pragma once
#include "collision/broad/search.cuh"
#include "collision/fields/distances.cuh"
#include "collision/fields/reduction.cuh"

// A batch of ridges, as in ovphysx/description.py.
struct Ridges {
  Vec3 middle, half, faces[2], onward[2], anchor;
};
static_assert(sizeof(Ridges) * RIDGE_RUN == sizeof(Real) * RIDGE_RUN_WIDTH, "a run holds each word of every ridge");

// Tests the ridges of one of a pair's shapes. Everything is from the pool's origin.
struct RidgeCollider {
  ContactPool& pool;
  const ScalarPair& pair;
  bool of_a;

  DEVICE float rest() const { return pair.a.rest_offset + pair.b.rest_offset; }

  // `ridges(first)` gives those from a place of the run on. They are in a frame with these axes and this position.
  template <class Other, class Source>
  DEVICE void collide_run(const Other& other, Float3 position, const BasisT<float>& axes, int count, Source ridges) {
    pool.make_room();
    const int begin = pool.count;
    for (int i = 0; i < count; i += LANES)
      collide(other, position, in_lanes(axes), ridges(i), lane_numbers() < count - i, begin + i);
    pool.count += count, pool.thin(begin, POINTS_OF_RUN);
  }

  template <class Other> DEVICE void collide(const Other& other, Float3 position, const Basis& axes,
                                             const Ridges& ridges, Mask slots, int at) {
    const Vec3 middle = in_lanes(position) + axes.to_world(ridges.middle), half = axes.to_world(ridges.half);
    const Vec3 anchor = axes.to_world(ridges.anchor), inner = middle + anchor;
    const Distance first = other(middle, inner);
    Mask lanes = slots && first.value - length(half) < pair.margin;
    if (!any(lanes)) return pool.put(at, slots, zero3(), zero3(), INFINITE);

    const Mask backwards = dot(first.normal, half) > 0.0f;
    const Vec3 way = select(backwards, -half, half);
    Vec3 point = middle + way;
    Distance near = other(point, inner);
    const Real falling = -dot(first.normal, way), rising = dot(near.normal, way);
    const Mask crosses = lanes && min_of(falling, rising) > LEAST_CROSSING * max_of(near.value, Real(pool.tolerance));
    if (any(crosses)) {
      // The secant finds the bottom of a parabola and the two tangents that of a V. Each halves the way on the other.
      const Real share = (falling + (first.value - near.value + rising)) / (falling + rising) - 0.5f;
      const Vec3 between = middle + clamp(share, 0.0f, 1.0f) * way;
      const Distance lowest = other(between, inner);
      const Vec3 across = normalized(lowest.normal - (dot(lowest.normal, way) / length_squared(way)) * way);
      point = select(crosses, between, point), near.value = select(crosses, lowest.value, near.value);
      near.normal = select(crosses, across, near.normal);
    }

    // Where its own surface carries on towards the other shape, a point is not what touches.
    Real lean = 0.0f;
    Vec3 leading = zero3();
    const Vec3 towards = -axes.to_local(near.normal);
    const auto look_along = [&](Vec3 direction) {
      const Real own = dot(towards, direction);
      leading = select(own > lean, direction, leading), lean = max_of(lean, own);
    };
    look_along(ridges.faces[0]), look_along(ridges.faces[1]);
    look_along(select(crosses, zero3(), select(backwards, ridges.onward[0], ridges.onward[1])));
    const float most_lean = pool.most_lean();
    lanes = lanes && square(lean) < square(most_lean) * length_squared(towards) && other.covers(point) &&
            dot(near.normal, anchor) > -most_lean * length(anchor);
    if (!any(lanes)) return pool.put(at, slots, zero3(), zero3(), INFINITE);

    // One that leans a little is kept, since it may be next. If it is too near for a look ahead, it takes its own
    // shape's normal where that is less in its way: a peg must slide past the rim of its hole.
    const Vec3 moved = of_a ? pool.travel_at(point) : -pool.travel_at(point);
    const Mask grazes = lanes && near.value - rest() < GRAZING_GAP * pool.tolerance;
    if (const Mask leans = grazes && square(lean) > square(PATCH_SLOPE) * length_squared(towards); any(leans)) {
      const Vec3 along = normalized(axes.to_world(leading)),
                 own = normalized(near.normal - dot(near.normal, along) * along);
      near.normal = select(leans && dot(own - near.normal, moved) > pool.tolerance, own, near.normal);
    }

    const Real gap = gap_at_impact(other, point, inner, moved, near, lanes);
    // A point inside a face is only there for a face that is flush with it. An edge that slides up to it passes over.
    if (const Mask is_flat = lanes && length_squared(ridges.faces[0] + ridges.faces[1]) == 0.0f; any(is_flat)) {
      const Vec3 own = normalized(axes.to_world(cross(ridges.faces[0], ridges.onward[0])));
      lanes = lanes && (!is_flat || length_squared(cross(own, near.normal)) < square(STILL_LEAN));
      near.normal = select(is_flat, sign_of(dot(own, near.normal)) * own, near.normal);
    }
    pool.put(at, slots, of_a ? point : point - (gap + rest()) * near.normal, of_a ? near.normal : -near.normal,
             select(lanes && gap <= pair.margin, gap, Real(INFINITE)));
  }

  // A point that will hit within the step gets the plane that it hits, as in narrow/time_of_impact.cuh. That of the
  // nearest point would stop a peg above a hole that it is about to enter.
  template <class Other> DEVICE Real gap_at_impact(const Other& other, const Vec3& point, const Vec3& inner,
                                                   const Vec3& moved, Distance& near, Mask lanes) const {
    const Real start = near.value - rest();
    const Vec3 nearest = near.normal;
    Real gap = start, closing = -dot(moved, near.normal), time = 0.0f;
    ROLLED for (int look = 0; look < MAX_RIDGE_LOOK_AHEADS; ++look) {
      lanes = lanes && gap > pool.tolerance && gap < (1.0f - time) * closing &&
              square(gap) * length_squared(moved) > square(LEAST_LOOK * pool.tolerance * closing);
      if (!any(lanes)) break;
      const Real then = time + gap / closing;
      const Distance seen = other(point + then * moved, inner);
      // It may have run deep into something else on the way, where the normal tells nothing.
      const Real left = seen.value - rest();
      lanes = lanes && (left > -pool.tolerance || left - then * dot(moved, seen.normal) > 0.5f * start);
      time = select(lanes, then, time);
      gap = select(lanes, left, gap), near.normal = select(lanes, seen.normal, near.normal);
      closing = -dot(moved, near.normal);
    }
    // A grid rounds an edge off. What hits it just behind the nearest plane has hit that plane.
    const Real beyond = -dot(moved, nearest) * (time + gap / select(closing > 0.0f, closing, Real(1.0f))) - start;
    const Mask is_rounding = time > 0.0f && closing > 0.0f && gap < pool.tolerance && magnitude(beyond) < other.cell;
    near.normal = select(is_rounding, nearest, near.normal);
    return select(is_rounding, start, select(time > 0.0f && closing <= 0.0f, Real(INFINITE), gap + time * closing));
  }

  // The nearest surface hides the others: a peg that hugs its hole does not see the bottom. So the pool's first `count`
  // points march along their ways, sliding on their own planes, and each adds the plane that it runs into.
  SLOW_PATH void march(const FieldDistances& other, int count) {
    const Real side = of_a ? 1.0f : -1.0f;
    for (int first = 0; first < count; first += LANES) {
      const Vec3 on_a = pool.vectors(ContactPool::POINT, first), normal = pool.vectors(ContactPool::NORMAL, first);
      const Real gap = pool.lanes_of(ContactPool::GAP, first);
      const Vec3 point = of_a ? on_a : on_a - (gap + rest()) * normal, free = pool.travel_at(on_a);
      const Vec3 way = side * (free + max_of(-dot(free, normal) - max_of(gap, Real(0.0f)), Real(0.0f)) * normal);
      const Real far = length(way), stride = max_of(far * (1.0f / MOST_STRIDES), Real(pair.size));
      Mask lanes = lane_numbers() < count - first && far > LEAST_MARCH * pair.size;
      Real gone = 0.0f, found = INFINITE;
      Distance seen{gap, normal, gap};
      Vec3 hit = normal;
      while (any(lanes)) {
        gone = min_of(gone + max_of(seen.value, stride), far);
        const Vec3 shift = (gone / far) * way + (side * (MARCH_LIFT * other.cell)) * normal;
        seen = other(point + shift, point);
        const Mask sunk = lanes && seen.value < min_of(gap, Real(0.0f)) - MARCH_DEPTH * pair.size;
        found = select(sunk, seen.value - rest() - dot(shift, seen.normal), found);
        hit = select(sunk, seen.normal, hit), lanes = lanes && !sunk && gone < far;
      }
      pool.put(pool.count + first, lane_numbers() < count - first, of_a ? point : point - (found + rest()) * hit,
               side * hit, select(found > 0.0f, found, Real(INFINITE)));
    }
    pool.count += count;
  }

  // The ridges that were baked with a distance field.
  template <class Other>
  SLOW_PATH void collide_baked(const Fields& f, int shape, const Placed& placed, const Other& other) {
    const DistanceField& field = f.distance_field[f.shape[shape].asset];
    const Float3 stretch = f.sizing[shape].stretch;
    const BasisT<float> unit = basis_of(placed.rotation),
                        axes{stretch.x * unit.x, stretch.y * unit.y, stretch.z * unit.z};
    const auto near = [&](const float* planes, uint64 stride) {
      const auto corner = [&](int side) {
        const float* at = planes + side * stride;
        return Vec3{load_lanes(at), load_lanes(at + stride), load_lanes(at + 2 * stride)};
      };
      const Vec3 low = corner(0), high = corner(3);
      const Vec3 middle = in_lanes(placed.position) + in_lanes(axes).to_world(0.5f * (low + high));
      return other(middle, middle).bound < pair.margin + 0.5f * length(in_lanes(stretch) * (high - low));
    };
    const struct {
      decltype(near) meets;
    } query{near};
    search_tree(triangle_bounds(f), field.first_bound, field.run_count, query, [&](int run) {
      const float* words = f.ridge_run + uint64(field.first_run + run) * RIDGE_RUN_WIDTH;
      collide_run(other, placed.position, axes, RIDGE_RUN, [&](int first) {
        const auto vector = [&](int i) {
          const float* at = words + 3 * i * RIDGE_RUN + first;
          return Vec3{load_lanes(at), load_lanes(at + RIDGE_RUN), load_lanes(at + 2 * RIDGE_RUN)};
        };
        return Ridges{vector(0), vector(1), {vector(2), vector(3)}, {vector(4), vector(5)}, vector(6)};
      });
    });
  }

  // An edge of a box or a triangle, with the directions into its faces. The part near the grid is cut into ridges.
  SLOW_PATH void collide_edge(const FieldDistances& other, Float3 start, Float3 end, Float3 face, Float3 next_face) {
    const Float3 from = other.to_cells.to_local(start - other.origin) - 0.5f * other.size(),
                 span = other.to_cells.to_local(end - start),
                 half = 0.5f * other.size() + splat(pair.margin / other.cell);
    const Float3 scale = signs(span) * reciprocals(greater(magnitudes(span), splat(1.0e-6f)));
    const float enter = max_of(greatest((-(signs(span) * half) - from) * scale), 0.0f),
                exit = min_of(least((signs(span) * half - from) * scale), 1.0f);
    if (!(enter < exit)) return;
    const int count = 1 + truncated(min_of((exit - enter) * length(span) / RIDGE_CELLS, MOST_EDGE_RIDGES));
    const Vec3 step = in_lanes(((exit - enter) / float(count)) * (end - start)), along = normalized(step);
    const Vec3 first = in_lanes(start + enter * (end - start)), anchor = in_lanes(face + next_face);
    for (int run = 0; run < count; run += RIDGE_RUN) {
      collide_run(other, {}, basis_of(QuatT<float>{{}, 1.0f}), min_of(count - run, RIDGE_RUN), [&](int i) {
        const Int place = lane_numbers() + (run + i);
        return Ridges{first + (to_real(place) + 0.5f) * step,
                      0.5f * step,
                      {in_lanes(face), in_lanes(next_face)},
                      {select(place == 0 && Real(enter) == 0.0f, zero3(), -along),
                       select(place == count - 1 && Real(exit) == 1.0f, zero3(), along)},
                      anchor};
      });
    }
  }
};
