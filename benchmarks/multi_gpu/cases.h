#pragma once

#include <cstddef>

#include <tideline/tideline.h>

#include "benchmarks/multi_gpu/plain_parts.h"

namespace tideline::benchmarks {

/// The first GPU in four parts, for Tideline and for the hand-written programs.
struct Parts {
  DeviceContext& device(std::size_t part) const { return *runtime.devices()[part]; }

  const PlainParts& plain;
  Runtime& runtime;
  const Program& program;
};

/// Jacobi's method on `side` x `side` floats, in four bands.
void measure_jacobi(const Parts& parts, std::size_t side);

/// Conjugate gradients on a cube of 96 x 96 x 96, in four slabs.
void measure_solver(const Parts& parts);

/// A pipeline of 16 layers of `width`, four on each part. A step is a token of four sequences.
void measure_decoder(const Parts& parts, std::size_t width);

/// A matrix of `side` x `side` floats in four bands, each of which needs a block of every other.
void measure_transpose(const Parts& parts, std::size_t side);

/// A seven-point stencil on a cube, which is cut along its middle axis, so that halos are strided.
void measure_cube(const Parts& parts, std::size_t side);

}  // namespace tideline::benchmarks
