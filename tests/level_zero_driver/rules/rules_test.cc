// Each check of the test driver fires. A test is named for the rule that its body breaks.

#include <gtest/gtest.h>
#include <sys/mman.h>

#include "tests/level_zero_driver/rules/application.h"

/// The body runs as an `Application` in a process of its own, which the driver must end with `rule`
/// and a message that has `words`.
#define BREAKS_ON(profile, Suite, Name, rule, words)                                             \
  struct Suite##Name : Application {                                                             \
    using Application::Application;                                                              \
    void run();                                                                                  \
  };                                                                                             \
  TEST(Suite, Name) { EXPECT_DEATH(Suite##Name(profile).run(), "rule \\[" rule "\\].*" words); } \
  void Suite##Name::run()
#define BREAKS(...) BREAKS_ON("new", __VA_ARGS__)

namespace tideline::test_driver {
namespace {

// Handles and threads.

BREAKS(Handles, AreNotUsedAfterTheirEnd, "handles", "was destroyed") {
  auto* gone = event();
  ok(zeEventDestroy(gone));
  zeEventQueryStatus(gone);
}

BREAKS(Handles, DoNotLeak, "leaks", "not destroyed") { std::exit(0); }

BREAKS(Threads, ShareNoList, "threads", "in a call with this handle") {
  auto* list = open_list();
  const auto reset = [=] { zeCommandListReset(list); };
  race(reset, reset);
}

BREAKS(Threads, ShareNoKernel, "threads", "in a call with this handle") {
  auto* shared = kernel(nullptr);
  const auto resize = [=] { zeKernelSetGroupSize(shared, 1, 1, 1); };
  race(resize, resize);
}

BREAKS(Threads, LaunchNoKernelThatIsChanging, "threads", "changing the kernel") {
  auto* shared = kernel(nullptr);
  auto* list = open_list();
  race([=] { zeKernelSetGroupSize(shared, 1, 1, 1); }, [=] { launch(list, shared); });
}

BREAKS(Threads, DestroyNoEventThatIsAwaited, "threads", "waits for the event") {
  auto* awaited = event();
  wait_elsewhere(awaited);
  zeEventDestroy(awaited);
}

// Contexts.

BREAKS(Contexts, KeepTheirMemory, "contexts", "memory is another context's") {
  char* block = device_memory();
  switch_context();
  fill(immediate(), block);
}

BREAKS(Contexts, FreeTheirOwnMemory, "contexts", "block is another context's") {
  char* block = device_memory();
  switch_context();
  zeMemFree(context, block);
}

BREAKS(Contexts, KeepTheirKernels, "contexts", "kernel is another context's") {
  auto* theirs = kernel(nullptr);
  switch_context();
  launch(immediate(), theirs);
}

BREAKS(Contexts, KeepTheirEvents, "contexts", "event is another context's") {
  auto* theirs = event();
  switch_context();
  signal(immediate(), theirs);
}

BREAKS(Contexts, KeepTheirLists, "contexts", "list is another context's") {
  auto* theirs = closed_list();
  switch_context();
  execute(queue(), theirs);
}

BREAKS(Contexts, GiveKernelsTheirMemory, "contexts", "a kernel got memory") {
  const int plain = 0;
  launch(immediate(), kernel(&plain));
}

BREAKS(Contexts, GiveTimestampsTheirMemory, "contexts", "not of this context") {
  std::uint64_t plain = 0;
  zeCommandListAppendWriteGlobalTimestamp(immediate(), &plain, nullptr, 0, nullptr);
}

BREAKS(Contexts, HavePoolsForNamedDevices, "contexts", "not made for this device") {
  auto* theirs = event();
  switch_device();
  signal(immediate(), theirs);
}

// Events.

BREAKS(Scopes, FlushForTheHost, "scopes", "writes before it for the host") {
  auto* list = fill(immediate(), host_memory());
  zeEventHostSynchronize(signal(list, event_in(pool(), ZE_EVENT_SCOPE_FLAG_DEVICE)), UINT64_MAX);
}

BREAKS(Scopes, FlushForOtherQueues, "scopes", "for other queues") {
  auto* waiter = immediate();
  wait(waiter, signal(fill(immediate(), device_memory()), event_in(pool(), 0)));
  finish(waiter);
}

BREAKS(Scopes, InvalidateForTheWaiter, "scopes", "does not invalidate") {
  auto* waiter = immediate();
  wait(waiter, signal(immediate(), event_in(pool(), kHost, 0)));
  finish(waiter);
}

BREAKS(Scopes, ShowAnEventToTheHost, "scopes", "not visible to the host") {
  zeEventQueryStatus(event_in(pool(0)));
}

BREAKS(Events, HaveAPlaceEach, "events", "is taken") {
  auto* single = pool();
  event_in(single);
  event_in(single);
}

BREAKS(Events, AreResetBeforeTheNextSignal, "event reset", "with no reset") {
  signal(immediate(), signal(immediate(), event()));
}

BREAKS(Events, AreResetAfterTheLastWaiter, "event reset", "has not ended") {
  auto* awaited = event();
  ok(zeEventHostSignal(awaited));
  pause();
  wait(immediate(), awaited);
  zeEventHostReset(awaited);
}

BREAKS(CounterEvents, AreAwaitedAfterTheirSignal, "counter events", "before the signal") {
  wait(immediate(), counter_event());
}

BREAKS(CounterEvents, NeedAnInOrderList, "counter events", "in-order list") {
  signal(immediate(0, 0), counter_event());
}

BREAKS(CounterEvents, AreNotTheHosts, "counter events", "the host cannot") {
  zeEventHostReset(counter_event());
}

BREAKS(CounterEvents, StayPutWhileAwaited, "counter events", "while a thread waits") {
  pause();
  auto* awaited = signal(immediate(), counter_event());
  wait_elsewhere(awaited);
  signal(immediate(), awaited);
}

// Queues, lists and fences.

BREAKS(Ordinals, NameAGroup, "ordinals", "no such group") { immediate(2); }

BREAKS(Ordinals, ComeWithIndexZero, "ordinals", "index must be zero") {
  ze_command_queue_desc_t description = queue_description(0, 0);
  description.index = 1;
  queue(description);
}

BREAKS(Ordinals, ComputeForKernels, "ordinals", "compute group") {
  launch(immediate(1), kernel(nullptr));
}

BREAKS(Ordinals, MatchBetweenListAndQueue, "ordinals", "another group") {
  execute(queue(queue_description(1, 0)), closed_list());
}

BREAKS(Lists, AreClosedToRun, "lists", "not closed") { execute(queue(), open_list()); }

BREAKS(Lists, AreOpenToGrow, "lists", "it is closed") { fill(closed_list(), device_memory()); }

BREAKS(Lists, RunOnceAtATime, "lists", "still running") {
  auto* list = closed_list();
  pause();
  execute(queue(), list);
  execute(queue(), list);
}

BREAKS(Lists, AreResetWhenIdle, "lists", "it is running") {
  auto* list = closed_list();
  pause();
  execute(queue(), list);
  zeCommandListReset(list);
}

BREAKS(Lists, AreImmediateToBeAwaited, "lists", "not an immediate list") { finish(closed_list()); }

BREAKS(Lists, AloneTakeTheInOrderFlag, "lists", "for immediate lists") {
  queue(queue_description(0, ZE_COMMAND_QUEUE_FLAG_IN_ORDER));
}

BREAKS(Fences, BelongToOneQueue, "fences", "another queue's") {
  execute(queue(), closed_list(), fence(queue()));
}

BREAKS(Fences, AreResetBeforeReuse, "fences", "not reset") {
  auto* owner = queue();
  auto* used = fence(owner);
  execute(owner, closed_list(), used);
  execute(owner, closed_list(), used);
}

BREAKS(Fences, AreResetAfterTheirLists, "fences", "have not ended") {
  auto* owner = queue();
  auto* used = fence(owner);
  pause();
  execute(owner, closed_list(), used);
  zeFenceReset(used);
}

// Memory.

BREAKS(Memory, OfADeviceIsNotTheHosts, "device memory", "the host touched") {
  *static_cast<volatile char*>(device_memory()) = 1;
}

BREAKS(Memory, HasBounds, "bounds", "past the end") { fill(immediate(), device_memory() + 1); }

BREAKS(Memory, OverFourGibibytesNeedsTheBuildOption, "4 GiB", "not built for") {
  launch(immediate(), kernel(device_memory(std::size_t{5} << 30)));
}

BREAKS(Copies, AreNotEmpty, "bounds", "is empty") { copy(device_memory(), device_memory(), 0); }

BREAKS(Copies, DoNotOverlap, "bounds", "overlap") {
  char* block = device_memory();
  copy(block + 4, block, 8);
}

BREAKS(Copies, HaveOneShape, "bounds", "differ in size") {
  const ze_copy_region_t wide = {0, 0, 0, 4, 2, 0};
  const ze_copy_region_t tall = {0, 0, 0, 2, 4, 0};
  zeCommandListAppendMemoryCopyRegion(immediate(), device_memory(), &wide, 8, 0, device_memory(),
                                      &tall, 8, 0, nullptr, 0, nullptr);
}

BREAKS(Fills, FitTheGroupsLimit, "fills", "within the group") {
  fill(immediate(1), device_memory(), 4);
}

BREAKS(Fills, AreAligned, "fills", "does not divide") {
  fill(immediate(), device_memory() + 2, 4, 8);
}

BREAKS_ON("no_peer", Peers, NeedAccessForMemory, "peers", "cannot access") {
  char* theirs = device_memory();
  switch_device();
  fill(immediate(), theirs);
}

BREAKS_ON("no_peer", Peers, NeedAccessForCounterEvents, "peers", "needs access") {
  auto* theirs = signal(immediate(), counter_event());
  switch_device();
  wait(immediate(), theirs);
}

BREAKS(Freeing, WaitsForCommands, "freeing", "uses it has not ended") {
  char* block = device_memory();
  pause();
  fill(immediate(), block);
  zeMemFree(context, block);
}

BREAKS(Freeing, WaitsForAList, "freeing", "its commands have not ended") {
  pause();
  zeCommandListDestroy(fill(immediate(), device_memory()));
}

BREAKS(Freeing, TakesAWholeBlock, "freeing", "not the start") {
  zeMemFree(context, device_memory() + 1);
}

BREAKS(Freeing, TakesKernelsBeforeTheirModule, "freeing", "still exists") {
  auto* parent = module();
  kernel_of(parent);
  zeModuleDestroy(parent);
}

// Kernels.

BREAKS(Kernels, RunOnTheirDevice, "modules", "another device") {
  auto* theirs = kernel(nullptr);
  switch_device();
  launch(immediate(), theirs);
}

BREAKS(Kernels, AskToFollowPointers, "indirect access", "followed a pointer") {
  char* link = host_memory();
  *reinterpret_cast<char**>(link) = device_memory();
  finish(launch(immediate(), kernel(link, "follow")));
}

BREAKS(Arguments, HaveAParameter, "arguments", "no such parameter") {
  zeKernelSetArgumentValue(kernel(nullptr), 1, 8, nullptr);
}

BREAKS(Arguments, HaveItsSize, "arguments", "does not fit") {
  zeKernelSetArgumentValue(kernel(nullptr), 0, 4, nullptr);
}

BREAKS(Arguments, ComeWithAGroupSize, "arguments", "size was never set") {
  launch(immediate(), kernel_of(module()));
}

BREAKS(Arguments, AreAllSet, "arguments", "an argument was never set") {
  auto* bare = kernel_of(module());
  ok(zeKernelSetGroupSize(bare, 1, 1, 1));
  launch(immediate(), bare);
}

BREAKS(Arguments, FitLocalMemory, "arguments", "too much local memory") {
  auto* greedy = kernel_of(module(), "scratch");
  ok(zeKernelSetGroupSize(greedy, 1, 1, 1));
  ok(zeKernelSetArgumentValue(greedy, 0, 1 << 20, nullptr));
  launch(immediate(), greedy);
}

// Mutable lists.

BREAKS(MutableLists, AreMadeAsSuch, "mutable lists", "not made as") { update(closed_list()); }

BREAKS(MutableLists, ChangeOnlyWhileIdle, "lists", "it is running") {
  auto* list = mutable_list(kernel(nullptr));
  pause();
  execute(queue(), list);
  update(list);
}

BREAKS(MutableLists, AreClosedAfterAChange, "lists", "not closed") {
  execute(queue(), update(mutable_list(kernel(nullptr))));
}

BREAKS(MutableLists, ChangeOnlyLaunchesWithAnId, "mutable lists", "no launch has that id") {
  const ze_mutable_group_size_exp_desc_t size = {
      ZE_STRUCTURE_TYPE_MUTABLE_GROUP_SIZE_EXP_DESC, nullptr, /*commandId=*/2, 1, 1, 1};
  update(mutable_list(kernel(nullptr)), &size);
}

BREAKS(MutableLists, ChangeOnlyWhatWasAnnounced, "mutable lists", "not made for that change") {
  const ze_mutable_group_size_exp_desc_t size = {
      ZE_STRUCTURE_TYPE_MUTABLE_GROUP_SIZE_EXP_DESC, nullptr, /*commandId=*/1, 1, 1, 1};
  update(mutable_list(kernel(nullptr)), &size);
}

BREAKS_ON("integrated", MutableLists, NeedTheDevice, "versions", "no mutable lists") {
  mutable_list(kernel(nullptr));
}

// What Intel's driver adds to the specification.

BREAKS(Intel, WaitsInASmallUpload, "blocking", "waits for the device") {
  pause();
  copy(device_memory(), host_memory(), kBytes);
}

BREAKS(Intel, WaitsInACopyToPageableMemory, "blocking", "waits for the device") {
  std::string pageable(1 << 20, '\0');
  pause();
  copy(pageable.data(), device_memory(pageable.size()), pageable.size());
}

BREAKS(Intel, HoldsFillPatterns, "leaks", "patterns of its fills") {
  auto* list = immediate();
  char* block = device_memory();
  for (;;) fill(list, block, /*pattern_size=*/8);
}

BREAKS(Intel, AbortsOnALongPitchOfACopyEngine, "bounds", "pitch is too long") {
  const ze_copy_region_t region = {0, 0, 0, 1, 1, 0};
  zeCommandListAppendMemoryCopyRegion(immediate(1), device_memory(), &region, 1 << 20, 0,
                                      host_memory(), &region, 1, 0, nullptr, 0, nullptr);
}

BREAKS(Intel, TouchesTheListThatSignalledAnEvent, "freeing", "before the host saw") {
  auto* list = immediate();
  auto* unseen = signal(list, event());
  finish(list);
  ok(zeCommandListDestroy(list));
  zeEventHostReset(unseen);
}

BREAKS(Intel, SharesEnginesAmongQueues, "engines", "after a wait for it") {
  auto* late = event();
  wait(immediate(), late);
  signal(immediate(), late);
}

// Mappings of the application's memory.

constexpr std::size_t kPage = 4096;

void* new_page() {
  return mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

BREAKS(Mappings, AreOfWholePages, "mapping", "not whole pages") { map(new_page(), kBytes); }

BREAKS(Mappings, DoNotOverlap, "mapping", "knows the memory already") {
  void* page = new_page();
  map(page, kPage);
  map(page, kPage);
}

BREAKS(Mappings, EndBeforeTheirPages, "mapping", "freed before their mapping") {
  void* page = new_page();
  map(page, kPage);
  munmap(page, kPage);
  zeMemFree(context, page);
}

// What an old driver lacks.

BREAKS_ON("old", OldDrivers, MapNothing, "versions", "cannot map") { map(new_page(), kPage); }

BREAKS_ON("old", OldDrivers, HaveNoInOrderLists, "versions", "no in-order lists") { immediate(); }

BREAKS_ON("old", OldDrivers, HaveNoCounterEvents, "versions", "too old") { counter_event(); }

BREAKS_ON("old", OldDrivers, CannotWaitForAList, "versions", "too old") { finish(immediate(0, 0)); }

BREAKS_ON("old", OldDrivers, HaveNoRelaxedLimits, "versions", "no relaxed limits") {
  device_memory(std::size_t{5} << 30);
}

BREAKS_ON("old", OldDrivers, TellNoGroupLimit, "versions", "that extension") {
  auto limit = typed<ze_kernel_max_group_size_properties_ext_t>(
      ZE_STRUCTURE_TYPE_KERNEL_MAX_GROUP_SIZE_EXT_PROPERTIES);
  auto properties = typed<ze_kernel_properties_t>(ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES);
  properties.pNext = &limit;
  zeKernelGetProperties(kernel(nullptr), &properties);
}

}  // namespace
}  // namespace tideline::test_driver
