#include "mpi/protocol/agreement.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string>
#include <tuple>

#include <fmt/format.h>

namespace tideline::mpi::detail {
namespace {

std::string describe(const Agreement::Intent& intent) {
  constexpr const char* kReductions[] = {"sum", "product", "minimum", "maximum"};
  constexpr const char* kNumbers[] = {"uint", "int", "float"};
  const auto& [kind, reduction, number, element_size, root] = intent.action;
  if (kind == Kind::kBroadcast)
    return fmt::format("a broadcast of {} bytes from rank {}", intent.bytes, root);
  return fmt::format("the {} of {} x {}{}", kReductions[static_cast<int>(reduction)],
                     intent.bytes / element_size, kNumbers[static_cast<int>(number)],
                     8 * element_size);
}

/// Copies each element, because MPI need not align a datatype that it knows only as bytes.
void merge_agreements(void* from, void* into, int* count, MPI_Datatype*) {
  for (std::size_t offset = 0; offset < *count * sizeof(Agreement); offset += sizeof(Agreement)) {
    Agreement agreement;
    Agreement other;
    std::memcpy(&agreement, static_cast<std::byte*>(into) + offset, sizeof(Agreement));
    std::memcpy(&other, static_cast<std::byte*>(from) + offset, sizeof(Agreement));
    agreement.merge(other);
    std::memcpy(static_cast<std::byte*>(into) + offset, &agreement, sizeof(Agreement));
  }
}

}  // namespace

Agreement Agreement::of(const Operation& operation, int rank) {
  const Intent intent{operation.action, operation.bytes, rank};
  const RankContents entry{operation.contents(), rank};
  return {.least = intent, .greatest = intent, .least_type = entry, .greatest_type = entry};
}

void Agreement::merge(const Agreement& other) {
  // The longest refusal wins, and among equals that of the lowest rank.
  if (std::tie(other.refused_until, refuser) > std::tie(refused_until, other.refuser)) {
    refused_until = other.refused_until;
    refuser = other.refuser;
  }
  least = std::min(least, other.least);
  greatest = std::max(greatest, other.greatest);
  // Raw bytes lose in both orders, so they hide no difference between two other types.
  least_type = std::ranges::min(least_type, other.least_type, {}, [](const RankContents& entry) {
    return std::tuple(entry.contents.type.is_bytes(), entry.contents.type, entry.rank);
  });
  greatest_type =
      std::ranges::max(greatest_type, other.greatest_type, {}, [](const RankContents& entry) {
        return std::tuple(!entry.contents.type.is_bytes(), entry.contents.type, entry.rank);
      });
}

CauseRef Agreement::difference() const {
  const bool is_one_action = least.action == greatest.action;
  if (is_one_action && !least_type.contents.type.matches(greatest_type.contents.type)) {
    return make_cause(least_type.rank,
                      fmt::format("it has {}, and rank {} has {}", least_type.contents.describe(),
                                  greatest_type.rank, greatest_type.contents.describe()));
  }
  if (is_one_action && least.bytes == greatest.bytes) return nullptr;
  return make_cause(least.rank, fmt::format("it asks for {}, and rank {} for {}", describe(least),
                                            greatest.rank, describe(greatest)));
}

AgreementOp::AgreementOp() : merge_(merge_agreements) {
  MPI_Type_contiguous(sizeof(Agreement), MPI_BYTE, &type_);
  MPI_Type_commit(&type_);
}

AgreementOp::~AgreementOp() { MPI_Type_free(&type_); }

MPI_Request AgreementOp::start(Agreement& agreement, MPI_Comm communicator) const {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, &agreement, 1, type_, merge_.handle(), communicator, &request);
  return request;
}

}  // namespace tideline::mpi::detail
