#include "devices/backends/cuda/resident/table.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"

namespace tideline::cuda::resident {
namespace {

/// A launch with more waits gets empty steps before it, so that every step fits into a page.
constexpr std::size_t kMostWaits = 128;
static_assert(sizeof(abi::Page) + abi::arguments_offset(kMostWaits) + kMostArgumentBytes <=
              abi::kMostPageBytes);

/// Sending this many unchanged bytes along costs less than another transfer.
constexpr std::size_t kMostGap = 16 << 10;

unsigned word(std::size_t value) { return static_cast<unsigned>(value); }

template <class T>
void store(std::vector<std::byte>& bytes, std::size_t offset, const T& value) {
  std::memcpy(&bytes[offset], &value, sizeof(T));
}

abi::Step step_at(const std::vector<std::byte>& bytes, std::size_t offset) {
  abi::Step step;
  std::memcpy(&step, &bytes[offset], sizeof(step));
  return step;
}

abi::Shape shape_of(const Grid& grid) {
  const auto& [groups, size, local_bytes] = grid;
  return {{word(groups.x), word(groups.y), word(groups.z)},
          {word(size.x), word(size.y), word(size.z)},
          {abi::Reciprocal::of(word(size.x)), abi::Reciprocal::of(word(size.y))}};
}

}  // namespace

/// Writes all but the shapes and the arguments.
class Table::Builder {
 public:
  Builder(Table& table, const Lanes& lanes)
      : table_(table),
        places_(lanes.places),
        timelines_(places_.size(), abi::kNone),
        drafts_(lanes.count) {
    for (const Lanes::Place& place : places_) {
      if (place.role == Launch::Role::kLeave) continue;
      for (const std::uint32_t earlier : place.follows) {
        const bool is_watched = std::ranges::any_of(
            place.lanes, [&](std::uint32_t lane) { return must_wait(lane, earlier); });
        if (is_watched && timelines_[earlier] == abi::kNone) {
          timelines_[earlier] = word(table_.timelines_++);
        }
      }
    }
  }

  /// Adds the steps of the next launch. `writes_flag` is about the flag of the whole table.
  void add(std::uint32_t kernel, const Launch& launch, bool writes_flag) {
    const auto& [follows, lanes, is_brief, role] = places_[launch_];
    const std::size_t argument_bytes =
        launch.arguments.size() + (launch.is_end() ? sizeof(abi::Link) : 0);
    const unsigned began = drafts_.size() == 1  ? abi::kNone
                           : open_.empty()      ? (writes_flag ? abi::kRoundBegan : abi::kNone)
                           : launch.writes_flag ? watch(open_.back().link.began)
                                                : abi::kNone;
    const std::size_t first_step = table_.steps_.size();
    for (unsigned share = 0; share < lanes.size(); ++share) {
      waits_.clear();
      // Each lane leaves a branch after its own steps, and the later waits are for all lanes.
      for (const std::uint32_t earlier : follows) {
        if (role == Launch::Role::kLeave || !must_wait(lanes[share], earlier)) continue;
        waits_.push_back({timelines_[earlier], word(places_[earlier].lanes.size())});
      }
      if (began != abi::kNone) waits_.push_back({began, word(drafts_.size())});

      Draft& draft = drafts_[lanes[share]];
      std::span<const abi::Wait> left = waits_;
      for (; left.size() > kMostWaits; left = left.subspan(kMostWaits)) {
        append(draft, {{0, abi::kNone, 0, 0}, {}, 0, 1, abi::kNone, 0}, left.first(kMostWaits), 0);
      }
      const abi::Step step{
          {0, kernel, 0, 0},          {}, share, word(lanes.size()), timelines_[launch_],
          launch.is_counted ? 1U : 0U};
      table_.steps_.push_back(append(draft, step, left, argument_bytes));
      lanes_of_steps_.push_back(lanes[share]);
    }
    if (role == Launch::Role::kEnter) open_branch(first_step);
    if (role == Launch::Role::kLeave) {
      open_.back().leave = first_step;
      closed_.push_back(open_.back());
      open_.pop_back();
    }
    ++launch_;
  }

  /// Joins the lanes, and links their pages.
  void finish() {
    std::vector<std::byte>& bytes = table_.bytes_;
    bytes.resize(drafts_.size() * sizeof(abi::Lane));
    std::vector<unsigned> starts;
    for (const Draft& draft : drafts_) {
      const std::size_t start = bytes.size();
      if (start + draft.bytes.size() >= abi::kNone) {
        raise(ErrorCode::kOutOfMemory, "its table would take over 4 GiB");
      }
      bytes.insert(bytes.end(), draft.bytes.begin(), draft.bytes.end());
      std::size_t link = starts.size() * sizeof(abi::Lane) + offsetof(abi::Lane, first);
      for (const abi::Page& page : draft.pages) {
        store(bytes, link, abi::Page{word(start + page.offset), page.bytes});
        link = start + page.offset;
      }
      starts.push_back(word(start));
    }
    for (std::size_t i = 0; i < table_.steps_.size(); ++i) {
      table_.steps_[i] += starts[lanes_of_steps_[i]];
    }
    for (const Branch& branch : closed_) {
      for (std::size_t lane = 0; lane < drafts_.size(); ++lane)
        link_ends(branch, lane, starts[lane]);
    }
  }

 private:
  /// One lane, with offsets from its own start.
  struct Draft {
    std::vector<std::byte> bytes;
    std::vector<abi::Page> pages;
  };

  /// The ends are indices into `Table::steps_`, of the steps of the first lane.
  struct Branch {
    abi::Link link;
    std::size_t enter;
    std::size_t leave = 0;
  };

  /// Makes `timeline` a new one, unless it is one already.
  unsigned watch(unsigned& timeline) {
    return timeline != abi::kNone ? timeline : timeline = word(table_.timelines_++);
  }

  void open_branch(std::size_t enter) {
    const unsigned ended = word(table_.timelines_), runs = ended + 1;
    table_.timelines_ = runs + divide_up(drafts_.size() * sizeof(unsigned), sizeof(abi::Timeline));
    open_.push_back({{{}, 0, word(open_.size()), abi::kNone, ended, runs}, enter});
  }

  void link_ends(const Branch& branch, std::size_t lane, unsigned lane_start) const {
    const auto link = [&](std::size_t from, std::size_t to, bool lands_after) {
      const std::vector<abi::Page>& pages = drafts_[lane].pages;
      const abi::Page& page =
          std::ranges::upper_bound(pages, to - lane_start, {}, &abi::Page::offset)[-1];
      abi::Link target = branch.link;
      target.page = {lane_start + page.offset, page.bytes};
      target.step =
          word(to - target.page.offset) + (lands_after ? step_at(table_.bytes_, to).head.bytes : 0);
      const unsigned arguments = abi::arguments_offset(step_at(table_.bytes_, from).head.waits);
      store(table_.bytes_, from + arguments + sizeof(abi::Branch), target);
    };
    const std::size_t enter = table_.steps_[branch.enter + lane];
    const std::size_t leave = table_.steps_[branch.leave + lane];
    link(enter, leave, /*lands_after=*/false);
    link(leave, enter, /*lands_after=*/true);
  }

  /// The order of a lane stands in for a wait, if all of the other launch is in that lane. Within a
  /// branch, every lane has waited already for all that comes before.
  bool must_wait(std::uint32_t lane, std::uint32_t earlier) const {
    const std::vector<std::uint32_t>& lanes = places_[earlier].lanes;
    return places_[earlier].role != Launch::Role::kEnter &&
           (lanes.size() != 1 || lanes.front() != lane);
  }

  static unsigned append(Draft& draft, abi::Step step, std::span<const abi::Wait> waits,
                         std::size_t argument_bytes) {
    step.head.waits = word(waits.size());
    step.head.bytes =
        abi::arguments_offset(step.head.waits) + word(round_up(argument_bytes, abi::kAlignment));
    if (draft.pages.empty() || draft.pages.back().bytes + step.head.bytes > abi::kMostPageBytes) {
      draft.pages.push_back({word(draft.bytes.size()), sizeof(abi::Page)});
    }
    abi::Page& page = draft.pages.back();
    const unsigned offset = page.offset + std::exchange(page.bytes, page.bytes + step.head.bytes);
    draft.bytes.resize(offset + step.head.bytes);
    store(draft.bytes, offset, step);
    std::ranges::copy(std::as_bytes(waits), draft.bytes.data() + offset + sizeof(step));
    return offset;
  }

  Table& table_;
  const std::vector<Lanes::Place>& places_;
  std::vector<unsigned> timelines_;  // Of each launch.
  std::vector<Draft> drafts_;
  std::vector<std::uint32_t> lanes_of_steps_;
  std::vector<abi::Wait> waits_;
  std::vector<Branch> open_;
  std::vector<Branch> closed_;
  std::size_t launch_ = 0;
};

Table::Table(const Launches& launches, const Lanes& lanes,
             std::span<const std::uint32_t> flag_writers)
    : lanes_(lanes.count) {
  std::vector<bool> writes_flag(launches.tasks());
  for (const std::uint32_t task : flag_writers) writes_flag[task] = true;
  Builder builder(*this, lanes);
  for (std::size_t task = 0; task < launches.tasks(); ++task) {
    for (const Launch& launch : launches.of(task)) {
      const std::uint32_t kernel = launch.role == Launch::Role::kEnter   ? abi::kEnterKernel
                                   : launch.role == Launch::Role::kLeave ? abi::kLeaveKernel
                                   : launch.kernel != nullptr ? launches.index_of(*launch.kernel)
                                                              : abi::kNone;
      builder.add(kernel, launch, writes_flag[task]);
    }
    first_steps_.push_back(steps_.size());
  }
  builder.finish();
  for (std::size_t task = 0; task < launches.tasks(); ++task) update(launches, task);
  changes_ = {{0, bytes_.size()}};
}

void Table::update(const Launches& launches, std::size_t task) {
  std::span<const std::uint32_t> left = steps_of(task);
  for (const Launch& launch : launches.of(task)) {
    const std::size_t shares = step_at(bytes_, left.front()).shares;
    for (const std::size_t offset : left.first(shares)) {
      abi::Step step = step_at(bytes_, offset);
      const bool is_solo =
          launch.is_brief && shares == 1 && step.head.waits == 0 && step.timeline == abi::kNone;
      step.head.solo_threads = is_solo ? word(launch.grid.group_size.x) : 0;
      step.shape = shape_of(launch.grid);
      store(bytes_, offset, step);
      std::ranges::copy(launch.arguments,
                        bytes_.data() + offset + abi::arguments_offset(step.head.waits));
      changes_.push_back({offset, offset + step.head.bytes});
    }
    left = left.subspan(shares);
  }
}

std::vector<Table::Range> Table::take_changes() {
  std::ranges::sort(changes_, {}, &Range::begin);
  std::vector<Range> merged;
  for (const Range& range : changes_) {
    if (merged.empty() || range.begin > merged.back().end + kMostGap) merged.push_back(range);
    merged.back().end = std::max(merged.back().end, range.end);
  }
  changes_.clear();
  return merged;
}

}  // namespace tideline::cuda::resident
