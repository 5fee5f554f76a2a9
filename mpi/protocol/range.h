#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include <boost/icl/interval_map.hpp>

namespace tideline::mpi::detail {

inline constexpr std::uint64_t kEndless = std::numeric_limits<std::uint64_t>::max();

/// A right-open range of the numbers that tasks have on a channel.
using Range = boost::icl::right_open_interval<std::uint64_t>;

inline Range numbers_from(std::uint64_t first) { return {first, kEndless}; }

/// Maps ranges of numbers to values. Unlike ICL's default map, it keeps entries with a default
/// value.
template <class Value>
using RangeMap =
    boost::icl::interval_map<std::uint64_t, Value, boost::icl::partial_enricher, std::less,
                             boost::icl::inplace_plus, boost::icl::inter_section, Range>;

template <class Value>
using Segments = std::vector<std::pair<Range, Value>>;

/// A copy of the segments of `map`, cut to `range`. The caller may change `map` as it visits them.
template <class Value>
Segments<Value> within(const RangeMap<Value>& map, Range range) {
  Segments<Value> segments;
  if (boost::icl::is_empty(range)) return segments;
  for (auto [segment, end] = map.equal_range(range); segment != end; ++segment)
    segments.emplace_back(segment->first & range, segment->second);
  return segments;
}

/// Removes the numbers of `range` from `map`, and returns those that it had.
template <class Value>
Segments<Value> extract(RangeMap<Value>& map, Range range) {
  Segments<Value> segments = within(map, range);
  map.erase(range);
  return segments;
}

}  // namespace tideline::mpi::detail
