#pragma once

#include <mpi.h>

#include <tideline/mpi.h>

namespace tideline::mpi::detail {

/// Owns a user-defined, commutative MPI operator.
class Operator {
 public:
  explicit Operator(MPI_User_function* function) { MPI_Op_create(function, 1, &handle_); }
  ~Operator() { MPI_Op_free(&handle_); }
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;

  MPI_Op handle() const { return handle_; }

 private:
  MPI_Op handle_ = MPI_OP_NULL;
};

/// Chooses the MPI datatype and operator of an all-reduce.
class Operators {
 public:
  Operators();

  static MPI_Datatype type_of(const Action& action);
  MPI_Op op_of(const Action& action) const;

 private:
  // Open MPI's own sums of 8 and 16 bits saturate where they use vectors, and wrap elsewhere.
  const Operator short_sum_;
  // MPI's own minimum and maximum keep or drop a NaN by the order of their operands.
  const Operator float_min_;
  const Operator float_max_;
};

}  // namespace tideline::mpi::detail
