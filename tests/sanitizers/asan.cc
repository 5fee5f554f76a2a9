/// Some of UBSan's checks trap, as .bazelrc says, and this gives them a report with a stack.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default"), gnu::no_sanitize_address]] const char*
__asan_default_options() {
  return "handle_sigill=1:print_suppressions=0";
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
