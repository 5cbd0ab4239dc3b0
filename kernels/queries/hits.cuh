// The nearest hit so far of each ray in a batch.
#pragma once
#include "core/tile.cuh"

struct Hits {
  Real distance;  // until there is a hit: how far to look
  Vec3 normal;    // of any length
  Int shape, triangle;

  // Shapes and triangles are met in no fixed order, so a tie goes to the first.
  DEVICE Mask are_beaten(Real by, int other, Int part) const {
    return by < distance || (by == distance && (shape < 0 || shape > other || (shape == other && triangle > part)));
  }

  DEVICE void take(Mask lanes, Real by, Vec3 facing, int other, Int part) {
    distance = select(lanes, by, distance), normal = select(lanes, facing, normal);
    shape = select(lanes, Int(other), shape), triangle = select(lanes, part, triangle);
  }
};
