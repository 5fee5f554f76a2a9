#include "devices/backends/cuda/control_kernels.h"

#include <atomic>

#include "base/logging.h"
#include "devices/backends/cuda/context/stall.h"
#include "devices/backends/cuda/loader/status.h"

namespace tideline::cuda {
namespace {

constexpr std::size_t kCellBytes = 48;
constexpr std::size_t kCellsInBlock = 1024;
static_assert(sizeof(ControlKernels::Status) == kCellBytes);
static_assert(sizeof(ControlKernels::Decision) == 96);
static_assert(sizeof(ControlKernels::Resizing) == 56);
static_assert(sizeof(ControlKernels::Gate) == 2064);

/// The driver supplies the external functions.
constexpr const char* kControlPtx = R"(
.version 8.4
.target sm_60
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.extern .func (.param .b32 result) cudaGraphKernelNodeSetEnabled(.param .b64 node, .param .b32 on);
.extern .func (.param .b32 result) cudaGraphKernelNodeSetGridDim(
    .param .b64 node, .param .align 4 .b8 grid[12]);
.extern .func (.param .b32 result) cudaGraphKernelNodeSetParam(
    .param .b64 node, .param .b64 offset, .param .b64 value, .param .b64 bytes);

.visible .entry decide(.param .align 8 .b8 decision[96]) {
  .reg .pred p;
  .reg .u32 holds, left, bytes, bits, byte, wanted, round, most;
  .reg .u64 flag, address, word;
  .param .b64 handle;
  .param .b32 value;
  mov.u32 holds, 1;
  ld.param.u64 address, [decision + 16];
  setp.eq.u64 p, address, 0;
  @p bra flags;
  ld.param.u32 most, [decision + 24];
  setp.eq.u32 p, most, 0;
  @p st.global.u32 [address], most;
  @p bra flags;
  ld.param.u64 word, [decision + 8];
  ld.global.u64 word, [word + 8];
  ld.global.u32 round, [address];
  add.u32 round, round, 1;
  st.global.u32 [address], round;
  setp.lt.u32 p, round, most;
  setp.eq.and.u64 p, word, 0, p;
  selp.u32 holds, 1, 0, p;
flags:
  mov.u64 flag, decision;
  ld.param.u32 left, [decision + 28];
next_flag:
  setp.eq.u32 p, left, 0;
  @p bra done;
  ld.param.u64 address, [flag + 32];
  ld.param.u32 bytes, [flag + 40];
  ld.param.u32 wanted, [flag + 44];
  mov.u32 bits, 0;
next_byte:
  setp.eq.u32 p, bytes, 0;
  @p bra judge;
  ld.global.u8 byte, [address];
  or.b32 bits, bits, byte;
  add.u64 address, address, 1;
  sub.u32 bytes, bytes, 1;
  bra next_byte;
judge:
  min.u32 bits, bits, 1;
  setp.ne.u32 p, bits, wanted;
  @p mov.u32 holds, 0;
  add.u64 flag, flag, 16;
  sub.u32 left, left, 1;
  bra next_flag;
done:
  ld.param.u64 word, [decision];
  st.param.b64 [handle], word;
  st.param.b32 [value], holds;
  call.uni cudaGraphSetConditional, (handle, value);
  ret;
}

// Writes one implicit argument of a node, unless its kernel lacks that argument.
.func set_word(.param .b64 of_node, .param .b32 at, .param .b32 to) {
  .local .align 8 .b8 stored[8];
  .reg .pred p;
  .reg .u32 narrow;
  .reg .u64 word, address;
  .param .b64 node;
  .param .b64 offset;
  .param .b64 value;
  .param .b64 bytes;
  .param .b32 result;
  ld.param.u32 narrow, [to];
  cvt.u64.u32 word, narrow;
  st.local.u64 [stored], word;
  ld.param.u32 narrow, [at];
  setp.eq.u32 p, narrow, 0xffffffff;
  @p ret;
  cvt.u64.u32 word, narrow;
  mov.u64 address, stored;
  cvta.local.u64 address, address;
  st.param.b64 [offset], word;
  ld.param.u64 word, [of_node];
  st.param.b64 [node], word;
  st.param.b64 [value], address;
  st.param.b64 [bytes], 8;
  call.uni (result), cudaGraphKernelNodeSetParam, (node, offset, value, bytes);
  ret;
}

.visible .entry resize(.param .align 8 .b8 resizing[56]) {
  .reg .pred p;
  .reg .u32 count, most, size, groups, last, offset;
  .reg .u64 target, address, word;
  ld.param.u64 target, [resizing];
  ld.param.u64 address, [resizing + 16];
  ld.global.u32 count, [address];
  ld.param.u32 most, [resizing + 32];
  setp.le.u32 p, count, most;
  @p bra fits;
  ld.param.u64 address, [resizing + 8];
  atom.global.exch.b64 word, [address + 8], 1;
  setp.eq.u64 p, word, 0;
  ld.global.u64 address, [address];
  ld.param.u64 word, [resizing + 24];
  @p st.global.u64 [address], word;
  cvt.u64.u32 word, count;
  @p st.global.u64 [address + 8], word;
  mov.u32 count, 0;
fits:
  min.u32 groups, count, 1;
  {
    .param .b64 node;
    .param .b32 on;
    .param .b32 result;
    st.param.b64 [node], target;
    st.param.b32 [on], groups;
    call.uni (result), cudaGraphKernelNodeSetEnabled, (node, on);
  }
  setp.eq.u32 p, count, 0;
  @p ret;
  ld.param.u32 size, [resizing + 36];
  rem.u32 last, count, size;
  sub.u32 groups, count, 1;
  div.u32 groups, groups, size;
  add.u32 groups, groups, 1;
  {
    .param .b64 node;
    .param .align 4 .b8 grid[12];
    .param .b32 result;
    st.param.b64 [node], target;
    st.param.b32 [grid], groups;
    st.param.b32 [grid + 4], 1;
    st.param.b32 [grid + 8], 1;
    call.uni (result), cudaGraphKernelNodeSetGridDim, (node, grid);
  }
  {
    .param .b64 node;
    .param .b32 at;
    .param .b32 to;
    ld.param.u32 offset, [resizing + 40];
    st.param.b64 [node], target;
    st.param.b32 [at], offset;
    st.param.b32 [to], count;
    call.uni set_word, (node, at, to);
  }
  {
    .param .b64 node;
    .param .b32 at;
    .param .b32 to;
    ld.param.u32 offset, [resizing + 44];
    st.param.b64 [node], target;
    st.param.b32 [at], offset;
    st.param.b32 [to], groups;
    call.uni set_word, (node, at, to);
  }
  {
    .param .b64 node;
    .param .b32 at;
    .param .b32 to;
    ld.param.u32 offset, [resizing + 48];
    st.param.b64 [node], target;
    st.param.b32 [at], offset;
    st.param.b32 [to], last;
    call.uni set_word, (node, at, to);
  }
  ret;
}

// Its state is the number of the last replay, how many launches that has had, and whether the gate
// is closed.
.visible .entry gate(.param .align 8 .b8 gated[2064]) {
  .reg .pred p, is_first, was_closed, is_closed;
  .reg .u32 thread, launches, closed, byte;
  .reg .u64 status, state, replay, known, address, bytes;
  .param .b64 node;
  .param .b32 on;
  .param .b32 result;
  mov.u32 thread, %tid.x;
  ld.param.u64 status, [gated];
  ld.param.u64 state, [gated + 8];
  ld.global.u64 replay, [status + 16];
  ld.global.u64 address, [status + 24];
  ld.global.u64 bytes, [status + 32];
  ld.global.u64 known, [state];
  ld.global.u32 launches, [state + 8];
  ld.global.u32 closed, [state + 12];
  setp.ne.u64 is_first, replay, known;
  setp.ne.and.u32 was_closed, closed, 0, !is_first;
  @is_first mov.u32 launches, 0;
  @is_first mov.u64 bytes, 0;
  mov.u32 closed, 0;
next_byte:
  setp.eq.u64 p, bytes, 0;
  @p bra judge;
  ld.global.u8 byte, [address];
  or.b32 closed, closed, byte;
  add.u64 address, address, 1;
  sub.u64 bytes, bytes, 1;
  bra next_byte;
judge:
  setp.ne.u32 is_closed, closed, 0;
  bar.sync 0;
  @was_closed ret;
  setp.ne.u32 p, thread, 0;
  @p bra switch_node;
  ld.global.u64 address, [status + 40];
  @is_closed st.global.u32 [address], launches;
  add.u32 launches, launches, 1;
  st.global.u64 [state], replay;
  st.global.u32 [state + 8], launches;
  st.global.u32 [state + 12], closed;
switch_node:
  or.pred p, is_first, is_closed;
  @!p ret;
  mov.u64 address, gated;
  mad.wide.u32 address, thread, 8, address;
  ld.param.u64 address, [address + 16];
  selp.u32 closed, 0, 1, is_closed;
  st.param.b64 [node], address;
  st.param.b32 [on], closed;
  call (result), cudaGraphKernelNodeSetEnabled, (node, on);
  ret;
})";

std::atomic<std::uint64_t> replays{0};

}  // namespace

ControlKernels::~ControlKernels() {
  if (blocks_.empty()) return;
  const CurrentContext current(context_->primary());
  const Stall stall;
  for (const CUdeviceptr block : blocks_) TIDELINE_CUDA_RELEASE(cuMemFree, block);
}

bool ControlKernels::load() {
  std::call_once(loaded_, [&] {
    const CurrentContext current(context_->handle());
    try {
      auto module = std::make_unique<Module>(context_, kControlPtx, "the control kernels");
      decide_ = module->function("decide");
      resize_ = module->function("resize");
      CUfunction gate = module->function("gate");
      for (CUfunction function : {decide_, resize_, gate}) make_ready(function, context_->device());
      gate_ = gate;
      module_ = std::move(module);
    } catch (const Error& error) {
      log(LogLevel::kInfo, "the host will decide for the GPU: {}", error.what());
    }
  });
  return module_ != nullptr;
}

CUdeviceptr ControlKernels::take_cell() {
  const std::lock_guard lock(mutex_);
  if (free_cells_.empty()) {
    const CurrentContext current(context_->primary());
    CUdeviceptr block = 0;
    TIDELINE_CUDA(cuMemAlloc, &block, kCellsInBlock * kCellBytes);
    blocks_.push_back(block);
    free_cells_.reserve(blocks_.size() * kCellsInBlock);  // So that `give_back` cannot throw.
    for (std::size_t cell = 0; cell < kCellsInBlock; ++cell)
      free_cells_.push_back(block + cell * kCellBytes);
  }
  const CUdeviceptr cell = free_cells_.back();
  free_cells_.pop_back();
  return cell;
}

void ControlKernels::give_back(const std::vector<CUdeviceptr>& cells) {
  const std::lock_guard lock(mutex_);
  free_cells_.insert(free_cells_.end(), cells.begin(), cells.end());
}

CUdeviceptr ControlState::cell(std::size_t index) {
  while (cells_.size() <= index) cells_.push_back(kernels_->take_cell());
  return cells_[index];
}

std::size_t ControlState::begin_replay(CUstream stream, const backend::Rounds& rounds,
                                       bool is_gated) {
  if (cells_.empty() || (has_status_ && rounds.overflow == nullptr && !is_gated)) return 0;
  // The high bits keep the number from equalling what a recycled or a new cell holds.
  const ControlKernels::Status first{.report = rounds.overflow,
                                     .replay = 0xD1CE'0000'0000'0000 + ++replays,
                                     .flag = rounds.flag.data(),
                                     .flag_bytes = rounds.flag.size(),
                                     .rounds_run = rounds.rounds_run};
  TIDELINE_CUDA(cuMemcpyHtoDAsync, status(), &first, sizeof(first), stream);
  has_status_ = true;
  return 1;
}

}  // namespace tideline::cuda
