#include "scheduler/memory/vacancies.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace tideline::scheduler {

void Vacancies::add(const std::shared_ptr<std::byte>& memory, std::size_t bytes,
                    std::vector<OpRef> users) {
  constexpr std::size_t kMostKept = 32;
  std::erase_if(users, [](const OpRef& user) { return user->is_over(); });
  if (users.empty()) return;
  if (vacancies_.size() == kMostKept) vacancies_.pop_front();
  vacancies_.push_back({memory, bytes, std::move(users)});
}

Tenancy Vacancies::take(const Op& op, std::size_t bytes, std::size_t alignment) {
  const auto precedes = [&](const OpRef& user) { return op.is_ordered_after(*user); };
  for (auto vacancy = vacancies_.begin(); vacancy != vacancies_.end(); ++vacancy) {
    if (vacancy->bytes < bytes || vacancy->bytes > bytes + bytes / 4) continue;
    if (!std::ranges::all_of(vacancy->users, precedes)) continue;
    Tenancy tenancy{vacancy->memory.lock()};
    const auto address = reinterpret_cast<std::uintptr_t>(tenancy.memory.get());
    if (address == 0 || address % alignment != 0) continue;
    tenancy.former_users = std::move(vacancy->users);
    vacancies_.erase(vacancy);
    return tenancy;
  }
  return {};
}

}  // namespace tideline::scheduler
