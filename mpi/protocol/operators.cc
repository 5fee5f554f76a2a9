#include "mpi/protocol/operators.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

namespace tideline::mpi::detail {
namespace {

/// An unsigned sum has the same bits as a wrapping signed sum, so this serves both.
template <class Unsigned>
void add_and_wrap(void* from, void* into, int count) {
  const auto* term = static_cast<const Unsigned*>(from);
  for (Unsigned& sum : std::span(static_cast<Unsigned*>(into), count)) sum += *term++;
}

/// The `minimum` or `maximum` of IEEE 754: a NaN wins, and -0 is less than +0. The result's bits do
/// not depend on the order of the operands, so all ranks get the same.
template <class Float, Reduction Which>
void keep_extreme(void* from, void* into, int count) {
  const auto* others = static_cast<const Float*>(from);
  for (Float& kept : std::span(static_cast<Float*>(into), count)) {
    const Float other = *others++;
    const bool is_less = other == kept ? std::signbit(other) : other < kept;
    const Float extreme = is_less == (Which == Reduction::kMin) ? other : kept;
    kept = std::isunordered(other, kept) ? std::numeric_limits<Float>::quiet_NaN() : extreme;
  }
}

void sum_short_integers(void* from, void* into, int* count, MPI_Datatype* type) {
  *type == MPI_INT8_T || *type == MPI_UINT8_T ? add_and_wrap<std::uint8_t>(from, into, *count)
                                              : add_and_wrap<std::uint16_t>(from, into, *count);
}

template <Reduction Which>
void extreme_of_floats(void* from, void* into, int* count, MPI_Datatype* type) {
  *type == MPI_FLOAT ? keep_extreme<float, Which>(from, into, *count)
                     : keep_extreme<double, Which>(from, into, *count);
}

}  // namespace

Operators::Operators()
    : short_sum_(sum_short_integers),
      float_min_(extreme_of_floats<Reduction::kMin>),
      float_max_(extreme_of_floats<Reduction::kMax>) {}

MPI_Datatype Operators::type_of(const Action& action) {
  const MPI_Datatype types[][4] = {{MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T},
                                   {MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T},
                                   {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_FLOAT, MPI_DOUBLE}};
  return types[static_cast<int>(action.number)][std::countr_zero(action.element_size)];
}

MPI_Op Operators::op_of(const Action& action) const {
  const bool is_float = action.number == Number::kFloat;
  const MPI_Op ops[] = {action.element_size <= 2 ? short_sum_.handle() : MPI_SUM, MPI_PROD,
                        is_float ? float_min_.handle() : MPI_MIN,
                        is_float ? float_max_.handle() : MPI_MAX};
  return ops[static_cast<int>(action.reduction)];
}

}  // namespace tideline::mpi::detail
