// ADMM's linear system in the impulses is J J^T + 1 / P, for the penalties P. That has a row for every contact point,
// so its equivalent in the bodies' twists is solved instead (the Woodbury identity):
//
//   (1 + J^T P J) dv = r,
//
// by a sparse Cholesky factorisation in 6 x 6 blocks. Bodies are eliminated from the last to the first, which fills in
// nothing in a tree whose parents come first. A block of zeros changes no bit, so no world depends on its batch.
#pragma once
#include "solvers/padmm/workspace.cuh"

// The block that couples a body to an earlier one. Each body's list is in descending order.
DEVICE Block& block_of(Problem& problem, int body, int other) {
  Column<Int>* link = &problem.body[body].first_block;
  int at = link->at<int>(0);
  for (; at >= 0 && problem.block[at].other.at<int>(0) > other; at = link->at<int>(0)) link = &problem.block[at].next;
  if (at >= 0 && problem.block[at].other.at<int>(0) == other) return problem.block[at];
  Block& block = problem.block[problem.blocks];
  block.other.set(other), block.next.set(at), link->set(problem.blocks++);
  UNROLL for (Column<Spatial>& column : block.columns) column.set(zero6());
  return block;
}

template <class Visit> DEVICE void for_each_block(const Problem& problem, const Column<Int>& link, Visit visit) {
  for (int at = link.at<int>(0); at >= 0; at = problem.block[at].next.at<int>(0))
    visit(problem.block[at], problem.block[at].other.at<int>(0));
}

DEVICE void add_square(const Problem& problem, const TermValue& term, Mask lanes, Real weight) {
  for_each_value(lanes && term.body >= 0, term.body, [&](int body, Mask same) {
    const Spatial own = select(same, term.jacobian, zero6()), weighted = select(same, weight, Real(0.0f)) * own;
    Sym6 sum = problem.body[body].diagonal.get();
    UNROLL for (int j = 0; j < 6; ++j) {
      UNROLL for (int i = 0; i <= j; ++i) sum(i, j) += component(weighted, i) * component(own, j);
    }
    problem.body[body].diagonal.set(sum);
  });
}

DEVICE void add_product(Problem& problem, const TermValue& one, const TermValue& other, Mask lanes, Real weight) {
  const Int later = max_of(one.body, other.body), earlier = min_of(one.body, other.body);
  for_each_value(lanes && earlier >= 0, later * problem.bodies + earlier, [&](int key, Mask same) {
    const Mask swapped = one.body < other.body;
    const Spatial a = select(same, weight * select(swapped, other.jacobian, one.jacobian), zero6());
    const Spatial b = select(same, select(swapped, one.jacobian, other.jacobian), zero6());
    const int body = key / problem.bodies;
    if (body != key % problem.bodies) {
      Block& block = block_of(problem, body, key % problem.bodies);
      UNROLL for (int j = 0; j < 6; ++j) block.columns[j].set(block.columns[j].get() + component(b, j) * a);
      return;
    }
    Sym6 sum = problem.body[body].diagonal.get();
    UNROLL for (int j = 0; j < 6; ++j) {
      UNROLL for (int i = 0; i <= j; ++i) sum(i, j) +=
          component(a, i) * component(b, j) + component(b, i) * component(a, j);
    }
    problem.body[body].diagonal.set(sum);
  });
}

SLOW_PATH void add_row(Problem& problem, const Row& row, const Mask& lanes, const Real& weight) {
  const TermValue a = row.terms[0].get(), b = row.terms[1].get();
  add_square(problem, a, lanes, weight), add_square(problem, b, lanes, weight),
      add_product(problem, a, b, lanes, weight);
}

DEVICE void assemble(Problem& problem) {
  Sym6 identity{};
  UNROLL for (int i = 0; i < 6; ++i) identity(i, i) = 1.0f;
  problem.blocks = 0;
  for (int i = 0; i < problem.bodies; ++i) problem.body[i].diagonal.set(identity), problem.body[i].first_block.set(-1);
  Real weight = 0.0f;
  for (int i = problem.rows - 1; i >= 0; --i) {
    weight = select(problem.is_terms(i), weight, problem.row[i].weight());
    add_row(problem, problem.row[i], problem.has_row(i), weight);
    Mask joined = problem.has_row(i) && problem.is_terms(i);
    for (int j = i - 1; j >= 0 && any(joined = joined && problem.is_terms(j)); --j) {
      ROLLED for (int k = 0; k < 4; ++k)
          add_product(problem, problem.row[i].terms[k / 2].get(), problem.row[j].terms[k % 2].get(), joined, weight);
    }
  }
  for (int i = 0; i < problem.cones; ++i) {
    ROLLED for (const Row& row : problem.cone[i].rows) add_row(problem, row, problem.has_cone(i), row.weight());
  }
}

// L, with the reciprocals of its diagonal. The matrix is at least the identity, so a pivot below 1 is rounding.
DEVICE Sym6 cholesky(Sym6 m) {
  UNROLL for (int k = 0; k < 6; ++k) {
    m(k, k) = 1.0f / root(max_of(m(k, k), Real(1.0f)));
    UNROLL for (int i = k + 1; i < 6; ++i) m(i, k) = m(k, k) * m(i, k);
    UNROLL for (int j = k + 1; j < 6; ++j) { UNROLL for (int i = j; i < 6; ++i) m(i, j) -= m(i, k) * m(j, k); }
  }
  return m;
}

// Divides by L, or by its transpose.
template <bool TRANSPOSED> DEVICE Spatial divided(const Sym6& l, const Spatial& right) {
  Real x[6];
  UNROLL for (int step = 0; step < 6; ++step) {
    const int i = TRANSPOSED ? 5 - step : step;
    x[i] = component(right, i);
    UNROLL for (int done = 0; done < step; ++done) x[i] -=
        l(i, TRANSPOSED ? 5 - done : done) * x[TRANSPOSED ? 5 - done : done];
    x[i] = l(i, i) * x[i];
  }
  return {{x[0], x[1], x[2]}, {x[3], x[4], x[5]}};
}

DEVICE Spatial transposed_times(const Block& block, const Spatial& right) {
  const auto entry = [&](int i) { return dot(block.columns[i].get(), right); };
  return {{entry(0), entry(1), entry(2)}, {entry(3), entry(4), entry(5)}};
}

SLOW_PATH void factorize(Problem& problem) {
  assemble(problem);
  for (int i = 0; i < problem.bodies; ++i) {
    Sym6 m = problem.body[i].diagonal.get();
    UNROLL for (int k = 0; k < 6; ++k) m(k, k) += INFLATION * (m(k, k) - 1.0f);
    problem.body[i].diagonal.set(m);
  }
  for (int i = problem.bodies - 1; i >= 0; --i) {
    BodyWords& body = problem.body[i];
    const Sym6 l = cholesky(body.diagonal.get());
    body.diagonal.set(l);
    for_each_block(problem, body.first_block, [&](Block& block, int) {
      ROLLED for (Column<Spatial>& column : block.columns) column.set(divided<false>(l, column.get()));
    });
    for_each_block(problem, body.first_block, [&](const Block& block, int other) {
      Sym6 m = problem.body[other].diagonal.get();
      UNROLL for (int c = 0; c < 6; ++c) {
        UNROLL for (int r = 0; r <= c; ++r) m(r, c) -= dot(block.columns[r].get(), block.columns[c].get());
      }
      problem.body[other].diagonal.set(m);
      for_each_block(problem, block.next, [&](const Block& earlier, int third) {
        Block& fill = block_of(problem, other, third);
        ROLLED for (int c = 0; c < 6; ++c) fill.columns[c].set(fill.columns[c].get() -
                                                               transposed_times(block, earlier.columns[c].get()));
      });
    });
  }
}

// In place, in the bodies' `work`.
SLOW_PATH void substitute(const Problem& problem) {
  for (int i = problem.bodies - 1; i >= 0; --i) {
    BodyWords& body = problem.body[i];
    const Spatial own = divided<false>(body.diagonal.get(), body.work.get());
    body.work.set(own);
    for_each_block(problem, body.first_block, [&](const Block& block, int other) {
      problem.body[other].work.set(problem.body[other].work.get() - transposed_times(block, own));
    });
  }
  for (int i = 0; i < problem.bodies; ++i) {
    BodyWords& body = problem.body[i];
    Spatial own = body.work.get();
    for_each_block(problem, body.first_block, [&](const Block& block, int other) {
      const Spatial known = problem.body[other].work.get();
      UNROLL for (int c = 0; c < 6; ++c) own = own - component(known, c) * block.columns[c].get();
    });
    body.work.set(divided<true>(body.diagonal.get(), own));
  }
}
