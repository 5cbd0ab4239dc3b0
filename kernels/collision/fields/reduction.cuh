// Contact reduction by normal and spread (after Narang et al., "Factory", 2022): of thousands of points, the few that
// hold a pair as all of them would.
//
// A point is the constraint g + J v t >= 0 on the pair's relative twist v, with J = (n, r x n / L) for shapes of radius
// L. Where point j holds, point i can sink by at most |J_i - J_j| |v| t - (g_i - g_j). So after the deepest, the next
// is always the one that is likeliest to sink: that with the greatest |J_i - J_j|^2 / h^(1/2), for its height h above
// the deepest. The square is because a point among others is nearly their mean, and the root because the far flank of
// a thread must be held before a load turns round. A gap that the step is about to close counts for little, unless its
// point lies behind one that faces the same way.
//
// A point that carried a load is preferred to its neighbours, since a warm start that moves would shake the pair.
//
// Only points on one plane share a patch. A patch has one normal, and on a thread an average would lock the nut.
#pragma once
#include "collision/narrow/manifold.cuh"

struct ContactPool {
  static constexpr int KEPT = FIELD_PARTS + 12, CAPACITY = 4 * KEPT,
                       SPARE = 16;  // the last for a load of the widest lanes
  enum { POINT = 0, NORMAL = 3, GAP = 6, HEIGHT, WEIGHT, NEED, WORDS };
  float words[WORDS][CAPACITY + SPARE];  // points are on shape a, from the centre of the smaller shape
  int count, loaded_count;
  float radius, tolerance, motion;  // L; a depth that is not worth a point; and how far the shapes may move
  Float3 travel, turn;              // of a in the step, as b sees it
  Float3 loaded[FIELD_PARTS];       // points that carried a load in the last step

  // Within the step, a hit may turn the shapes by about as much as their travel is of their radius.
  DEVICE float most_lean() const {
    return min_of(STILL_LEAN + length(turn) + 2.0f * length(travel) / radius, MOST_LEAN);
  }

  DEVICE Vec3 travel_at(const Vec3& point) const { return in_lanes(travel) + cross(in_lanes(turn), point); }

  DEVICE Float3 vector(int word, int i) const { return {words[word][i], words[word + 1][i], words[word + 2][i]}; }
  DEVICE Real lanes_of(int word, int first) const { return load_lanes(words[word] + first); }
  DEVICE Vec3 vectors(int word, int first) const {
    return {lanes_of(word, first), lanes_of(word + 1, first), lanes_of(word + 2, first)};
  }

  // An infinite gap leaves a slot empty.
  DEVICE void put(int first, Mask lanes, Vec3 point, Vec3 normal, Real gap) {
    point = select(gap < INFINITE, point, zero3()), normal = select(gap < INFINITE, normal, zero3());
    const Real rise = dot(travel_at(point), normal), closing = max_of(-rise, Real(0.0f)), opening = rise + closing;
    const Real leaving = opening / (opening + LEAVING_TRAVEL * tolerance), level = CLOSING_HEIGHT * tolerance;
    const Real height = gap - clamp(gap, 0.0f, closing) * (closing / (closing + level)) + leaving * level;
    Real nearest = INFINITE;
    for (int i = 0; i < loaded_count; ++i) nearest = min_of(nearest, length_squared(point - in_lanes(loaded[i])));
    const Real weight =
        1.0f + LOADED_WEIGHT * (1.0f - leaving) / (1.0f + nearest * (1.0f / square(LOADED_REACH * tolerance)));
    const Real values[] = {point.x, point.y, point.z, normal.x, normal.y, normal.z, gap, height, weight};
    UNROLL for (int word = 0; word <= WEIGHT; ++word) store_lanes(words[word] + first, lanes, values[word]);
  }

  DEVICE void make_room() {
    if (count + RIDGE_RUN > CAPACITY) thin(0, KEPT);
  }

  DEVICE void add(Float3 point, Float3 normal, float gap) {
    make_room(), put(count++, lane_numbers() == 0, in_lanes(point), in_lanes(normal), gap);
  }

  // What has got through a surface would hold there, against the points that pull a body out from deeper than `depth`.
  DEVICE void make_way_out(float depth) {
    const int deepest = best(0, count, depth, [&](int at, Mask) { return -lanes_of(GAP, at); });
    for (int i = 0; deepest >= 0 && i < count; ++i) {
      if (dot(vector(NORMAL, i), vector(NORMAL, deepest)) < 0.0f)
        put(i, lane_numbers() == 0, zero3(), zero3(), INFINITE);
    }
  }

  // Keeps up to `most` of the points from `begin` on, the most needed first.
  SLOW_PATH void thin(int begin, int most) {
    const int end = count;
    Real lowest = INFINITE;
    // Of points that are level, always the same is first, which keeps the choice steady from step to step.
    const Vec3 lean = Real(tolerance / radius) * Vec3{0.8f, 0.5f, 0.3f};
    int next = best(begin, end, -0.5f * INFINITE, [&](int at, Mask lanes) {
      const Real gap = select(lanes, lanes_of(HEIGHT, at), Real(INFINITE));
      lowest = min_of(lowest, gap), store_lanes(words[NEED] + at, lanes, Real(INFINITE));
      return dot(vectors(POINT, at), lean) + tolerance * lanes_of(WEIGHT, at) - gap;
    });
    const Real floor = least_lane(lowest) - tolerance;
    for (count = begin; next >= 0;) {
      for (auto& word : words) {
        const float chosen = word[next];
        word[next] = word[count], word[count] = chosen;
      }
      const Float3 normal = vector(NORMAL, count), moment = cross(vector(POINT, count), normal);
      const float gap = words[GAP][count];
      if (++count == begin + most) return;
      next = best(count, end, 0.0f, [&](int at, Mask lanes) {
        const Vec3 own = vectors(NORMAL, at);
        const Real turning = length_squared(cross(vectors(POINT, at), own) - in_lanes(moment));
        const Real apart = length_squared(own - in_lanes(normal)) + turning * (1.0f / square(radius));
        const Real behind =
            max_of(lanes_of(GAP, at) - gap, Real(0.0f)) * square(max_of(dot(own, in_lanes(normal)), Real(0.0f)));
        const Real height = lanes_of(HEIGHT, at) - floor;
        const Real own_need = apart / max_of(root(height * tolerance), behind);
        const Real need =
            min_of(lanes_of(NEED, at), select(apart * square(motion) > square(height), own_need, Real(0.0f)));
        store_lanes(words[NEED] + at, lanes, need);
        return need * lanes_of(WEIGHT, at);
      });
    }
  }

  // The first point with the highest score, or -1 if none passes `least`.
  template <class Score> DEVICE static int best(int begin, int end, float least, Score score) {
    Real highest = least;
    Int found = -1;
    for (int at = begin; at < end; at += LANES) {
      const Mask lanes = lane_numbers() < end - at;
      const Real value = score(at, lanes);
      const Mask better = lanes && value > highest;
      highest = select(better, value, highest), found = select(better, lane_numbers() + at, found);
    }
    return int(lane(least_lane(select(-highest == least_lane(-highest), to_real(found), Real(INFINITE))), 0));
  }
};

// It lies in the scratch of a pair's parts. On the stack, a GPU would reserve one for every thread that it can hold.
DEVICE ContactPool& pool_of(const Fields& f, int first) {
  static_assert(sizeof(ContactPool) <= 4 * FIELD_PARTS * CONTACT_POOL_WIDTH, "the field table gives it too few words");
  return *reinterpret_cast<ContactPool*>(f.contact_pool + uint64(first) * CONTACT_POOL_WIDTH);
}

// Returns how many patches the pool's points make. `origin` is where they are measured from.
DEVICE int make_patches(ContactPool& pool, const ScalarPair& pair, Float3 origin, Manifold (&patches)[FIELD_PARTS]) {
  pool.thin(0, ContactPool::KEPT);
  int count = 0;
  for (int i = 0; i < pool.count; ++i) {
    const Float3 point = origin + pool.vector(ContactPool::POINT, i), normal = pool.vector(ContactPool::NORMAL, i);
    const float gap = pool.words[ContactPool::GAP][i];
    if (gap >
        (pair.a.reach + pair.b.reach) + (magnitude(dot(pair.a.travel, normal)) + magnitude(dot(pair.b.travel, normal))))
      continue;
    if (length_squared(normal) < 0.5f) continue;
    const auto fits = [&](const Manifold& patch) {
      const Float3 offset = point - patch.points[0];
      const float step = min_of(magnitude(dot(offset, normal)), magnitude(dot(offset, normal) - (gap - patch.gaps[0])));
      return length_squared(normal - patch.normal) < square(PATCH_SLOPE) &&
             step < pool.tolerance + PATCH_SLOPE * length(offset);
    };
    // A full patch stands for the rest of its plane, but not for a far corner that has yet to come down.
    const auto is_beyond = [&](const Manifold& patch) {
      bool beyond = patch.count == POINTS;
      for (int k = 0; k < POINTS; ++k)
        beyond &= gap > patch.gaps[k] + pool.tolerance && length(point - patch.points[k]) > FAR_CORNER * pool.radius;
      return beyond;
    };
    int at = 0;
    while (at < count && (!fits(patches[at]) || is_beyond(patches[at]))) ++at;
    if (at == FIELD_PARTS) continue;
    if (at == count) patches[count++] = {normal, 0, {}, {INFINITE, INFINITE, INFINITE, INFINITE}, -gap * normal, 0, 0};
    if (Manifold& patch = patches[at]; patch.count < POINTS)
      patch.points[patch.count] = point, patch.gaps[patch.count] = gap, patch.spread = spread_of(float(++patch.count));
  }
  return count;
}

// Gives the patches to the pair's parts, which follow `first`. A part is warm-started by its contact of the last step,
// so those that carried a load choose first, and each takes the patch that is most like it. `center` is a's of mass.
DEVICE void assign_parts(const Fields& f, int first, const Manifold (&patches)[FIELD_PARTS], int count, Float3 center,
                         float radius) {
  unsigned free_parts = (1u << FIELD_PARTS) - 1, left = (1u << count) - 1;
  for (int turn = 0; turn < 2 * FIELD_PARTS && left; ++turn) {
    const int part = turn % FIELD_PARTS, previous = f.pair[first + part].previous;
    if (previous < 0 || bool(f.contact[previous].is_loaded) != (turn < FIELD_PARTS)) continue;
    const Contact& last = f.contact[previous];
    int heir = -1;
    float nearest = INFINITE;
    for (unsigned each = left; each; each &= each - 1) {
      const Manifold& patch = patches[lowest_bit(each)];
      if (dot(patch.normal, last.normal) < NEAR_PATCH_COSINE) continue;
      const float apart = square(radius) * length_squared(patch.normal - last.normal) +
                          length_squared(cross(patch.points[0] - center - last.points[0], patch.normal));
      if (apart < nearest) nearest = apart, heir = lowest_bit(each);
    }
    if (heir >= 0) f.manifold[first + part] = patches[heir], left &= ~(1u << heir), free_parts &= ~(1u << part);
  }
  for (; free_parts; free_parts &= free_parts - 1, left &= left - 1) {
    const int part = first + lowest_bit(free_parts);
    f.pair[part].previous = -1, f.manifold[part] = left ? patches[lowest_bit(left)] : Manifold{};
  }
}
