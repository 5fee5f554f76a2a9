#include "mpi/operators.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

namespace tideline::mpi::detail {
namespace {

/// It gives the same bits for the signed type.
template <class Unsigned>
void add_and_wrap(void* from, void* into, int* count, MPI_Datatype*) {
  const auto* term = static_cast<const Unsigned*>(from);
  for (Unsigned& sum : std::span(static_cast<Unsigned*>(into), *count)) sum += *term++;
}

/// The `minimum` or `maximum` of IEEE 754: a NaN wins, and -0 is less than +0. The result's bits do
/// not depend on the order of the operands, so all ranks get the same.
template <class Float, Reduction Which>
void keep_extreme(void* from, void* into, int* count, MPI_Datatype*) {
  const auto* others = static_cast<const Float*>(from);
  for (Float& kept : std::span(static_cast<Float*>(into), *count)) {
    const Float other = *others++;
    const bool is_less = other == kept ? std::signbit(other) : other < kept;
    const Float extreme = is_less == (Which == Reduction::kMin) ? other : kept;
    kept = std::isunordered(other, kept) ? std::numeric_limits<Float>::quiet_NaN() : extreme;
  }
}

}  // namespace

Operators::Operators()
    : sum_of_8_bits_(add_and_wrap<std::uint8_t>),
      sum_of_16_bits_(add_and_wrap<std::uint16_t>),
      min_of_floats_(keep_extreme<float, Reduction::kMin>),
      max_of_floats_(keep_extreme<float, Reduction::kMax>),
      min_of_doubles_(keep_extreme<double, Reduction::kMin>),
      max_of_doubles_(keep_extreme<double, Reduction::kMax>) {}

MPI_Datatype Operators::type_of(const Action& action) {
  const MPI_Datatype types[][4] = {{MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T},
                                   {MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T},
                                   {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_FLOAT, MPI_DOUBLE}};
  return types[static_cast<int>(action.number)][std::countr_zero(action.element_size)];
}

MPI_Op Operators::op_of(const Action& action) const {
  const bool is_float = action.number == Number::kFloat;
  const std::size_t size = action.element_size;
  switch (action.reduction) {
    case Reduction::kSum:
      return size > 2 ? MPI_SUM : (size == 1 ? sum_of_8_bits_ : sum_of_16_bits_).handle();
    case Reduction::kProduct:
      return MPI_PROD;
    case Reduction::kMin:
      return is_float ? (size == 4 ? min_of_floats_ : min_of_doubles_).handle() : MPI_MIN;
    case Reduction::kMax:
      return is_float ? (size == 4 ? max_of_floats_ : max_of_doubles_).handle() : MPI_MAX;
  }
  return MPI_OP_NULL;
}

}  // namespace tideline::mpi::detail
