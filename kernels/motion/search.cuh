// Paths between two configurations, by RRT-Connect (Kuffner and LaValle 2000) with balanced trees, and then by
// shortcuts. Those take coarse samples of their edges. The result is then sampled so finely that no obstacle can be
// touched between samples, and if that fails, so is all of a second search.
#pragma once
#include "motion/inverse.cuh"

class Planner {
 public:
  DEVICE Planner(const Fields& f, const Chain& chain_)
      : chain(chain_),
        clearance(f, chain),
        joints(chain.joints),
        capacity(chain.motion.most_nodes / 2),
        start(chain.request.starts + uint64(chain.query) * joints),
        goal(chain.request.goals + uint64(chain.query) * joints),
        path(chain.request.results + uint64(chain.query) * MOST_WAYPOINTS * joints),
        planes(chain.request.trees + uint64(chain.query) * 2 * capacity * (joints + 2)) {}

  DEVICE int plan() {
    stay();
    // An end that is nearer to something than the clearance lowers that for the whole path.
    gap = chain.motion.clearance;
    for (int halvings = 0; !(is_clear(start) && is_clear(goal)); ++halvings, gap *= 0.5f) {
      if (halvings == CLEARANCE_HALVINGS) return is_clear(start) ? Verdict::GOAL_COLLIDES : Verdict::START_COLLIDES;
    }
    if (chain.motion.couples) clearance.find_levers(levers);
    for (spacing = COARSE_SPACING * gap;; spacing = 2.0f * gap) {
      count = 2, copy(start, waypoint(0)), copy(goal, waypoint(1));
      if (!connects(start, goal)) {
        if (!search()) return stay(), Verdict::NO_PATH;
        shorten();
      }
      if (spacing == 2.0f * gap || is_proven()) break;
    }
    for (int i = count; i < MOST_WAYPOINTS; ++i) copy(goal, waypoint(i));
    return Verdict::FOUND;
  }

 private:
  DEVICE float* waypoint(int i) const { return path + i * joints; }
  DEVICE void copy(const float* from, float* to) const {
    for (int j = 0; j < joints; ++j) to[j] = from[j];
  }
  DEVICE void stay() const {
    for (int i = 0; i < MOST_WAYPOINTS; ++i) copy(start, waypoint(i));
  }
  DEVICE void mix(const float* a, const float* b, float share, float* to) const {
    for (int j = 0; j < joints; ++j) to[j] = a[j] + share * (b[j] - a[j]);
  }
  DEVICE float distance(const float* a, const float* b) const {
    float sum = 0.0f;
    for (int j = 0; j < joints; ++j) sum += square(a[j] - b[j]);
    return root(sum);
  }
  DEVICE float draw() { return drawn(chain.request.seeds[chain.query], draws++); }

  SLOW_PATH bool is_clear(const float* at) {
    Real qpos[MOST_JOINTS];
    for (int j = 0; j < joints; ++j) qpos[j] = at[j];
    return !any(clearance.first_touch<true>(qpos, lane_numbers() == 0, gap) >= 0);
  }

  // The lanes are spread along the edge, so that an obstacle is met early.
  SLOW_PATH bool connects(const float* from, const float* to, float least, float apart) {
    if (!chain.motion.couples) return true;
    float travel = 0.0f;
    for (int j = 0; j < joints; ++j) travel += levers[j] * magnitude(to[j] - from[j]);
    const int samples = 1 + int(min_of(travel / apart, MOST_EDGE_SAMPLES)), rounds = (samples + LANES - 1) / LANES;
    Real qpos[MOST_JOINTS];
    for (int round = 0; round < rounds; ++round) {
      const Int sample = samples - (lane_numbers() * rounds + round);
      const Real share = to_real(sample) / float(samples);
      for (int j = 0; j < joints; ++j) qpos[j] = from[j] + share * (to[j] - from[j]);
      if (any(clearance.first_touch<true>(qpos, sample > 0, least) >= 0)) return false;
    }
    return true;
  }

  DEVICE bool connects(const float* from, const float* to) { return connects(from, to, gap, spacing); }

  // What coarse samples found has seldom lost more than half of its clearance between them.
  DEVICE bool is_proven() {
    for (int i = 1; i < count; ++i)
      if (!connects(waypoint(i - 1), waypoint(i), 0.5f * gap, gap)) return false;
    return true;
  }

  // A tree's planes are its joints, its nodes' parents, and their steps.
  DEVICE float* plane(int tree, int i) const { return planes + uint64(tree * (joints + 2) + i) * capacity; }
  DEVICE void read(int tree, int node, float* to) const {
    for (int j = 0; j < joints; ++j) to[j] = plane(tree, j)[node];
  }
  DEVICE int add(int tree, const float* at, int parent) {
    for (int j = 0; j < joints; ++j) plane(tree, j)[sizes[tree]] = at[j];
    plane(tree, joints)[sizes[tree]] = float(parent), plane(tree, joints + 1)[sizes[tree]] = INFINITE;
    return sizes[tree]++;
  }
  DEVICE int nearest(int tree, const float* at) const {
    int best = 0;
    float least = INFINITE;
    for (int first = 0; first < sizes[tree]; first += LANES) {
      Real sum = 0.0f;
      for (int j = 0; j < joints; ++j) sum += square(load_lanes(plane(tree, j) + first) - at[j]);
      for_each_lane(lane_numbers() + first < sizes[tree] && sum < least, [&](int i) {
        if (lane(sum, i) < least) least = lane(sum, i), best = first + i;
      });
    }
    return best;
  }

  // Takes a step from a node towards `target`, and leaves its end in `reached`. -1 if that is blocked.
  DEVICE int extend(int tree, int node, const float* target, float step, float* reached) {
    float from[MOST_JOINTS];
    read(tree, node, from);
    const float far = distance(from, target);
    far > step ? mix(from, target, step / far, reached) : copy(target, reached);
    return sizes[tree] < capacity && connects(from, reached) ? add(tree, reached, node) : -1;
  }

  SLOW_PATH bool search() {
    sizes[0] = sizes[1] = 0, add(0, start, -1), add(1, goal, -1);
    float target[MOST_JOINTS], reached[MOST_JOINTS];
    for (int tries = 0; tries < TRIES_PER_NODE * capacity && max_of(sizes[0], sizes[1]) < capacity; ++tries) {
      const int tree = tries % UNBALANCED_TRIES ? sizes[1] < sizes[0] : tries / UNBALANCED_TRIES % 2;
      for (int j = 0; j < joints; ++j) target[j] = within_range(chain, j, 0.5f * (start[j] + goal[j]), draw());
      int ends[2];
      const int node = nearest(tree, target);
      // A node that is often blocked takes shorter steps.
      float& step = plane(tree, joints + 1)[node];
      step = min_of(step, LONGEST_STEP);
      ends[tree] = extend(tree, node, target, step, reached);
      step = ends[tree] < 0 ? max_of(STEP_SHRINKING * step, SHORTEST_STEP) : step / STEP_SHRINKING;
      if (ends[tree] < 0) continue;
      copy(reached, target);
      for (ends[!tree] = nearest(!tree, target);
           (ends[!tree] = extend(!tree, ends[!tree], target, LONGEST_STEP, reached)) >= 0;) {
        if (distance(reached, target) == 0.0f && trace(ends)) return true;
        if (distance(reached, target) == 0.0f) break;
      }
    }
    return false;
  }

  // Lists the way through two nodes that coincide, without the nodes that can be passed by. False if it is too long.
  DEVICE bool trace(const int (&ends)[2]) {
    count = 0;
    for (int tree = 0; tree < 2; ++tree) {
      if (!tree) read(0, ends[0], waypoint(count++));
      for (int node = ends[tree], last = -1; node > 0; last = node) {
        node = int(plane(tree, joints)[node]);
        if (count == MOST_WAYPOINTS) return false;
        read(tree, node, waypoint(count++));
        if (last >= 0 && connects(waypoint(count - 3), waypoint(count - 1)))
          --count, copy(waypoint(count), waypoint(count - 1));
      }
      for (int i = 0; !tree && i < count / 2; ++i) {
        float kept[MOST_JOINTS];
        copy(waypoint(i), kept), copy(waypoint(count - 1 - i), waypoint(i)), copy(kept, waypoint(count - 1 - i));
      }
    }
    return true;
  }

  // An arm stops at each waypoint, so none is added: they are left out, or drawn towards their neighbours.
  SLOW_PATH void shorten() {
    float moved[MOST_JOINTS];
    for (int round = 0; round < SHORTENING_ROUNDS; ++round) {
      for (int i = 1; i < count - 1; ++i) {
        if (connects(waypoint(i - 1), waypoint(i + 1))) {
          for (int k = i--; k < count - 1; ++k) copy(waypoint(k + 1), waypoint(k));
          --count;
          continue;
        }
        const float side = draw();
        mix(waypoint(i - 1), waypoint(i + 1), side, moved);
        for (int j = 0; j < joints; ++j) moved[j] = waypoint(i)[j] + (moved[j] - waypoint(i)[j]) * draw() * 0.7f;
        const auto detour = [&](const float* at) {
          return distance(waypoint(i - 1), at) + distance(at, waypoint(i + 1));
        };
        if (detour(moved) < detour(waypoint(i)) && connects(waypoint(i - 1), moved) && connects(moved, waypoint(i + 1)))
          copy(moved, waypoint(i));
      }
    }
  }

  const Chain& chain;
  Clearance clearance;
  int joints, capacity, sizes[2] = {}, count = 0;
  unsigned draws = 0;
  const float *start, *goal;
  float *path, *planes, gap = 0.0f, spacing = 0.0f, levers[MOST_JOINTS];
};

// `results` get the waypoints, whose last is repeated.
STAGE void plan_path(const Fields& f, const Tile&, int query) {
  const Chain chain(f, query);
  chain.request.outcomes[query] = Planner(f, chain).plan();
}
