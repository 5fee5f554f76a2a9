#include "mpi/protocol/cause.h"

#include <string_view>
#include <utility>

#include <fmt/format.h>

namespace tideline::mpi::detail {
namespace {

class RankError final : public Error {
 public:
  RankError(const std::string& action, CauseRef first)
      : Error(ErrorCode::kTaskFailed,
              fmt::format("{} failed because of rank {}: {}", action, first->rank, first->text)),
        first_(std::move(first)) {}

  const CauseRef& first() const { return first_; }

 private:
  CauseRef first_;
};

/// The cause from another rank, if `error` or an error in its chain of causes has one.
CauseRef find_cause(std::exception_ptr error) {
  while (error) {
    try {
      std::rethrow_exception(std::exchange(error, nullptr));
    } catch (const RankError& known) {
      return known.first();
    } catch (const Error& report) {
      error = report.cause();
    } catch (...) {
      break;
    }
  }
  return nullptr;
}

}  // namespace

std::string shorten(std::string text, std::size_t most_bytes) {
  constexpr std::string_view kGap = " ... ";
  const std::size_t kept = (most_bytes - kGap.size()) / 2;
  if (text.size() > most_bytes) text.replace(kept, text.size() - 2 * kept, kGap);
  return text;
}

CauseRef make_cause(int rank, std::string text) {
  return std::make_shared<Cause>(rank, shorten(std::move(text), Cause::kMostBytes));
}

CauseRef cause_of(const std::exception_ptr& error, int rank) {
  if (CauseRef known = find_cause(error)) return known;
  try {
    std::rethrow_exception(error);
  } catch (const Error& report) {
    return make_cause(rank, report.what());
  }
}

std::exception_ptr error_for(const std::string& action, CauseRef cause) {
  return std::make_exception_ptr(RankError(action, std::move(cause)));
}

}  // namespace tideline::mpi::detail
