#include "mpi/operators.h"

#include <bit>
#include <cstdint>
#include <span>

namespace tideline::mpi::detail {
namespace {

/// It gives the same bits for the signed type.
template <class Unsigned>
void add_and_wrap(void* from, void* into, int* count, MPI_Datatype*) {
  const auto* term = static_cast<const Unsigned*>(from);
  for (Unsigned& sum : std::span(static_cast<Unsigned*>(into), *count)) sum += *term++;
}

}  // namespace

Operators::Operators()
    : sum_of_8_bits_(add_and_wrap<std::uint8_t>), sum_of_16_bits_(add_and_wrap<std::uint16_t>) {}

MPI_Datatype Operators::type_of(const Action& action) {
  const MPI_Datatype types[][4] = {{MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T},
                                   {MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T},
                                   {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_FLOAT, MPI_DOUBLE}};
  return types[static_cast<int>(action.number)][std::countr_zero(action.element_size)];
}

MPI_Op Operators::op_of(const Action& action) const {
  const MPI_Op sums[] = {sum_of_8_bits_.handle(), sum_of_16_bits_.handle(), MPI_SUM, MPI_SUM};
  const MPI_Op ops[] = {sums[std::countr_zero(action.element_size)], MPI_PROD, MPI_MIN, MPI_MAX};
  return ops[static_cast<int>(action.reduction)];
}

}  // namespace tideline::mpi::detail
