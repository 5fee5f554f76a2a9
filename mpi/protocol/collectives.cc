#include "mpi/protocol/collectives.h"

#include <algorithm>
#include <utility>

#include "mpi/protocol/mailbox.h"

namespace tideline::mpi::detail {

Collectives::Collectives(MPI_Comm communicator, int rank, Transfers& transfers)
    : communicator_(communicator), rank_(rank), transfers_(transfers) {
  not_started_.insert({numbers_from(0), nullptr});
}

void Collectives::start(const OperationRef& operation) {
  const Segments<CauseRef> entry = extract(not_started_, Range(operation->number));
  if (entry.empty()) return operation->fail_as_late();
  if (const CauseRef& cause = entry.front().second) return operation->fail(cause);
  waiting_.add(operation);
}

void Collectives::abandon(Range numbers, const CauseRef& cause) {
  for (const auto& [part, skipped_for] : extract(not_started_, numbers)) {
    if (!skipped_for) refusals_.emplace(part.lower(), Refusal{part.upper(), cause});
  }
}

void Collectives::honour_cancellations() {
  waiting_.honour_cancellations([&](const Operation& operation) {
    if (operation.number == next_ && step_ != Step::kNone) {
      scratch_ = std::make_shared_for_overwrite<std::byte[]>(operation.bytes);
      std::copy_n(operation.data, operation.bytes, scratch_.get());
    } else {
      refusals_.emplace(operation.number,
                        Refusal{operation.number + 1, make_cause(rank_, "its task was cancelled")});
    }
  });
}

bool Collectives::poll() {
  bool has_stepped = false;
  for (; (step_ != Step::kNone || begin_agreement()) && has_ended(request_); has_stepped = true) {
    if (std::exchange(step_, Step::kNone) == Step::kAgreeing) {
      apply_agreement();
    } else {
      skip_until(agreement_.refused_until,
                 make_cause(cause_.rank, {cause_.text.data(), cause_.bytes}));
    }
  }
  return has_stepped;
}

/// Returns false if it is not yet known what this rank does with the next number.
bool Collectives::begin_agreement() {
  while (!refusals_.empty() && refusals_.begin()->second.end <= next_)
    refusals_.erase(refusals_.begin());
  if (!refusals_.empty() && refusals_.begin()->first <= next_) {
    const auto& [end, cause] = refusals_.begin()->second;
    agreement_ = {.refused_until = end, .refuser = rank_};
    cause_ = {cause->rank, static_cast<std::uint32_t>(cause->text.size())};
    std::ranges::copy(cause->text, cause_.text.begin());
  } else if (Operation* operation = waiting_.find(kCollectives, next_)) {
    agreement_ = Agreement::of(*operation, rank_);
    operation->completion.waits_for("every rank to start " + operation->name());
  } else {
    return false;
  }
  request_ = agreement_op_.start(agreement_, communicator_);
  step_ = Step::kAgreeing;
  return true;
}

void Collectives::apply_agreement() {
  if (agreement_.refused_until != 0) {
    MPI_Ibcast(&cause_, sizeof cause_, MPI_BYTE, agreement_.refuser, communicator_, &request_);
    step_ = Step::kBroadcastingCause;
  } else if (const CauseRef difference = agreement_.difference()) {
    skip_until(next_ + 1, difference);
  } else {
    move_data();
  }
}

void Collectives::move_data() {
  const OperationRef operation = waiting_.take(kCollectives, next_++);
  const std::shared_ptr<std::byte[]> scratch = std::move(scratch_);
  const Action& action = agreement_.least.action;
  transfers_.start(
      operation ? operation->data : scratch.get(), agreement_.least.bytes, action.element_size,
      [&](std::byte* chunk, int count, MPI_Request* request) {
        action.kind == Kind::kBroadcast
            ? MPI_Ibcast(chunk, count, MPI_BYTE, action.rank, communicator_, request)
            : MPI_Iallreduce(MPI_IN_PLACE, chunk, count, Operators::type_of(action),
                             operators_.op_of(action), communicator_, request);
      },
      [operation, scratch] {
        if (operation) operation->completion.finish();
      });
}

void Collectives::skip_until(std::uint64_t end, const CauseRef& cause) {
  const Range skipped{std::exchange(next_, end), end};
  scratch_.reset();
  for (const auto& entry : within(not_started_, skipped)) not_started_.set({entry.first, cause});
  waiting_.fail(kCollectives, skipped, cause);
}

}  // namespace tideline::mpi::detail
