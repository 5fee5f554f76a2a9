#pragma once

#include <cstddef>
#include <memory>

/// The host's copy of a buffer that is too large for it, of which only parts are used.
namespace tideline::scheduler {

std::size_t host_memory_bytes();

/// Addresses whose pages take memory only once they are touched.
std::shared_ptr<std::byte> reserve_host_pages(std::size_t bytes, std::size_t alignment);

/// Throws if touching so many bytes would end the process.
void check_host_could_hold(std::size_t bytes);

}  // namespace tideline::scheduler
