// Trilinear lookups in mipmaps. Textures repeat, and v runs up from an image's last row.
#pragma once
#include "rendering/pieces.cuh"

DEVICE Vec3 unpacked(Int texel) {
  return {(1.0f / 0xff) * to_real(texel & 0xff), (1.0f / 0xff00) * to_real(texel & 0xff00),
          (1.0f / 0xff0000) * to_real(texel & 0xff0000)};
}

struct TexturePlace {
  Real u, v;
  Real density;  // how fast they change along a length
  Int face;      // of a cube: +x, -x, +y, -y, +z or -z
};

// Without coordinates of its own, a surface shows the image on each side of its bounds. `place` is from -1 to 1 there.
DEVICE TexturePlace box_projection(Vec3 place, Vec3 normal, Vec3 rates) {
  const Vec3 size = magnitudes(normal), side = signs(normal);
  const Mask is_z = size.z >= max_of(size.x, size.y), is_x = !is_z && size.x >= size.y;
  const Real across = select(is_z, side.z * place.x, select(is_x, side.x * place.y, -side.y * place.x));
  const Real facing = select(is_z, side.z, select(is_x, side.x, side.y));
  return {0.5f * across, 0.5f * select(is_z, place.y, place.z),
          0.5f * max_of(select(is_x, rates.y, rates.x), select(is_z, rates.y, rates.z)),
          select(is_z, 4, select(is_x, 0, 2)) + select(facing < 0.0f, 1, 0)};
}

// From 0 to 1, whatever the number.
DEVICE Real fraction_of(Real value) {
  value = select(magnitude(value) < MOST_REPEATS, value, Real(0.0f));
  const Real part = value - to_real(truncated(value));
  return select(part < 0.0f, part + 1.0f, part);
}

DEVICE Vec3 bilinear(const Picture& picture, Int level, const TexturePlace& place) {
  const ImageLanes image = gather(picture.images, level);
  const Mask is_cube = image.faces > 1;  // whose faces do not wrap round
  Int lines[2][2];
  Real shares[2];
  UNROLL for (int axis = 0; axis < 2; ++axis) {
    const Int count = axis ? image.height : image.width;
    const Real at = fraction_of(axis ? -place.v : place.u) * to_real(count) + 0.5f;
    const Int next = truncated(at);
    lines[axis][0] = select(next > 0, next - 1, select(is_cube, Int(0), count - 1));
    lines[axis][1] = select(next < count, next, select(is_cube, count - 1, Int(0)));
    shares[axis] = at - to_real(next);
  }
  const auto row = [&](Int y) {
    const Int first = image.first + (select(is_cube, place.face, Int(0)) * image.height + y) * image.width;
    const Vec3 left = unpacked(gather(picture.texels, first + lines[0][0]));
    return left + shares[0] * (unpacked(gather(picture.texels, first + lines[0][1])) - left);
  };
  const Vec3 upper = row(lines[1][0]);
  return upper + shares[1] * (row(lines[1][1]) - upper);
}

// `footprint` is the length that a sample stands for.
DEVICE Vec3 texture_color(const Picture& picture, Int level, const TexturePlace& place, Real footprint) {
  const ImageLanes image = gather(picture.images, level);
  const Int last = level + image.smaller;
  Real texels = footprint * place.density * to_real(max_of(image.width, image.height));
  for (Mask coarser; any(coarser = texels >= 2.0f && level < last);)
    texels = select(coarser, 0.5f * texels, texels), level = select(coarser, level + 1, level);
  const Vec3 fine = bilinear(picture, level, place);
  const Mask blends = texels > 1.0f && level < last;
  if (!any(blends)) return fine;
  return select(blends, fine + (texels - 1.0f) * (bilinear(picture, min_of(level + 1, last), place) - fine), fine);
}
