#include "devices/compiler/compiler.h"

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <spirv/unified1/spirv.hpp>

#include "base/errors.h"
#include "devices/compiler/cache.h"
#include "devices/compiler/files.h"
#include "devices/compiler/format/archive.h"
#include "devices/compiler/format/protocol.h"
#include "devices/compiler/images.h"
#include "devices/compiler/nvrtc.h"
#include "devices/compiler/seal.h"
#include "tests/devices/compiler/dialect_kernels.h"
#include "tests/support/errors.h"

namespace tideline::compiler {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

constexpr char kSource[] = "kernel void one(global int* out) { *out = 1; }";

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), /*replace=*/1);
  }
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), /*replace=*/1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

/// An empty directory for the running test.
fs::path fresh_directory() {
  const fs::path path =
      fs::path(testing::TempDir()) / testing::UnitTest::GetInstance()->current_test_info()->name();
  fs::remove_all(path);
  fs::create_directories(path);
  return path;
}

std::vector<fs::path> files_in(const fs::path& directory) {
  return {fs::directory_iterator(directory), fs::directory_iterator()};
}

CompiledProgram for_host(const Image& source) {
  return compile_for_host(source, this_processor(), /*checks_bounds=*/false);
}

CompiledProgram for_level_zero(const Image& source) {
  return compile_to_spirv(source, /*float_atomics=*/0, /*checks_bounds=*/false);
}

CompiledProgram for_cuda(const Image& source) {
  return compile_to_ptx(source, 90, /*checks_bounds=*/false);
}

struct NamedTarget {
  const char* name;
  CompiledProgram (*compile)(const Image&);
};

class EachTarget : public testing::TestWithParam<NamedTarget> {
 protected:
  static CompiledProgram compile(const std::string& source,
                                 const CompileOptions& options = {.name = "my dir/blur.cl"}) {
    return GetParam().compile(portable(source, options));
  }
};

INSTANTIATE_TEST_SUITE_P(, EachTarget,
                         testing::Values(NamedTarget{"host", for_host},
                                         NamedTarget{"spirv", for_level_zero},
                                         NamedTarget{"ptx", for_cuda}),
                         [](const auto& info) { return info.param.name; });

TEST_P(EachTarget, PointsAtTheUsersLine) {
  const std::string source = R"(/* Two
    lines. */ __attribute__((reqd_work_group_size(1,
        1, 1))) kernel void fine(local int* p) { local int x; x = *p; }
    kernel void wrong(global int* out) { *out = mistake + A; })";
  EXPECT_ERROR(kCompilation, compile(source, {.name = "my dir/blur.cl", .defines = {{"A", "1"}}}),
               "my dir/blur.cl:4:", "mistake");
}

TEST_P(EachTarget, RefusesWhatIsNotSourceOrNotAMacro) {
  EXPECT_ERROR(kInvalidArgument, compile(std::string("a\0b", 3)), "blur.cl", "zero byte");
  EXPECT_ERROR(kInvalidArgument, compile(kSource, {.defines = {{"A B", "1"}}}), "\"A B\"");
  EXPECT_ERROR(kInvalidArgument, compile(kSource, {.defines = {{"A", "1\n2"}}}), "one line");
  EXPECT_ERROR(kInvalidArgument, compile(kSource, {.include_paths = {""}}), "include path");
  EXPECT_ERROR(kInvalidArgument, GetParam().compile(ptx("")), "not portable source");
}

TEST_P(EachTarget, RefusesWhatNoDeviceCanRun) {
  const std::pair<const char*, const char*> cases[] = {
      {"kernel void f() { local int n = 0; }", "initializer"},
      {"kernel void f(global int* out) { atomic_add(out[1], 1); }", "atomic_add"},
      {"kernel int f() { return 0; }", "void return type"},
      {"int g(int n) { return n ? g(n - 1) : 0; } kernel void f(global int* p) { *p = g(*p); }",
       "recursive"},
      {"int g(void); kernel void f(global int* p) { *p = g(); }", "undefined function 'g'"},
      {"global int total; kernel void f() { total = 1; }", "cannot write to 'total'"},
      {"kernel void f(read_only image2d_t picture) {}", "image2d_t"},
      {"kernel void f() { __asm__(\"nop\"); }", "assembly"},
      {"kernel void f() { printf(\"%d %d\", 1); }", "too few arguments"},
      {"#include \"missing.h\"", "missing.h"},
  };
  for (const auto& [line, message] : cases)
    EXPECT_ERROR(kCompilation, compile(std::string("\n") + line), "blur.cl:2:", message) << line;
}

TEST_P(EachTarget, SeesEachChangeToIncludedFiles) {
  const fs::path directory = fresh_directory();
  const auto name_now = [&] {
    const CompileOptions options = {.include_paths = {directory / "first", directory / "second"}};
    return compile("#include \"outer.h\"\nkernel void NAME() {}", options).kernels.at(0).name;
  };
  fs::create_directory(directory / "second");
  ASSERT_TRUE(write_file(directory / "second/outer.h", "#include <inner.h>"));
  for (const std::string name : {"before", "behind"}) {
    ASSERT_TRUE(write_file(directory / "second/inner.h", "#define NAME " + name));
    EXPECT_EQ(name_now(), name);
  }
  fs::create_directory(directory / "first");
  ASSERT_TRUE(write_file(directory / "first/inner.h", "#define NAME hiding"));
  EXPECT_EQ(name_now(), "hiding");
  ASSERT_TRUE(write_file(directory / "first/inner.h", "\nmistake"));
  EXPECT_ERROR(kCompilation, name_now(), "first/inner.h:2:", "mistake");
}

TEST(Ptx, SuitsTheOldestDriverAndEachDeviceFromPascalOn) {
  const Image source = portable("kernel void main(char c, global int* p) { *p = c; }");
  const auto text_for = [&](int architecture) {
    return compile_to_ptx(source, architecture, /*checks_bounds=*/false).code;
  };
  const std::pair<int, std::string> targets[] = {
      {60, "sm_60"}, {61, "sm_60"}, {70, "sm_70"}, {86, "sm_80"}, {120, "sm_90"}};
  for (const auto& [architecture, target] : targets) {
    const std::string text = text_for(architecture);
    EXPECT_THAT(text, HasSubstr(".version 8.0\n.target " + target + "\n"));
    EXPECT_THAT(text, HasSubstr(".entry tideline_entry_main("));
  }
  EXPECT_THAT(fit_ptx_target(text_for(60), 90), HasSubstr(".target sm_70\n"));
  EXPECT_THAT(fit_ptx_target(text_for(60), 61), HasSubstr(".target sm_60\n"));
  EXPECT_ERROR(kCompilation, text_for(52), "sm_60 or later", "sm_52");
}

TEST(Ptx, AddsFloatsWithTheDevicesOwnAtomics) {
  const std::string text = for_cuda(portable(R"(
    kernel void sum(global atomic_float* a, global atomic_double* b) {
      atomic_fetch_add_explicit(a, 1.0f, memory_order_relaxed);
      atomic_fetch_add_explicit(b, 1.0, memory_order_relaxed);
    })"))
                               .code;
  EXPECT_THAT(text, testing::AllOf(HasSubstr(".add.f32"), HasSubstr(".add.f64")));
  EXPECT_THAT(text, Not(HasSubstr(".cas")));
}

TEST(Ptx, OfAResidentKernelHoldsKernelsOfOneNameFromTwoPrograms) {
  const std::string first =
      for_cuda(portable("kernel void f(global int* p) { *p = 1234; }")).module;
  const std::string second =
      for_cuda(portable("kernel void f(global int* p) { *p = 5678; }")).module;
  const EmbeddedKernel kernels[] = {{first, "f"}, {second, "f"}};
  EXPECT_THAT(compile_resident(kernels, 256, 90),
              testing::AllOf(HasSubstr(".entry tideline_resident_kernel("), HasSubstr("1234"),
                             HasSubstr("5678")));
}

TEST(Spirv, DoesNotAskTheDriverForGlobalIdsOrSizes) {
  // Intel's driver keeps those in 32 bits.
  const std::string code = for_level_zero(portable(R"(
    kernel void f(global ulong* p) { p[get_global_id(0)] = get_global_size(0); })"))
                               .code;
  const auto reads = [&](spv::BuiltIn variable) {
    const std::uint32_t words[] = {spv::DecorationBuiltIn, variable};
    return code.find(reinterpret_cast<const char*>(words), 0, sizeof(words)) != std::string::npos;
  };
  EXPECT_TRUE(reads(spv::BuiltInWorkgroupId));
  EXPECT_FALSE(reads(spv::BuiltInGlobalInvocationId));
  EXPECT_FALSE(reads(spv::BuiltInGlobalSize));
}

TEST(CudaSource, CompilesWithItsOptionsAndSeesChangedHeaders) {
  const fs::path directory = fresh_directory();
  const Image source = cuda_source("#include <name.h>\nextern \"C\" __global__ void NAME(T x) {}",
                                   {.defines = {{"T", "int"}}, .include_paths = {directory}});
  for (const std::string name : {"before", "after"}) {
    ASSERT_TRUE(write_file(directory / "name.h", "#define NAME " + name));
    EXPECT_THAT(compile_cuda_source(source, {80}, CudaOutput::kPtx), HasSubstr(".entry " + name));
  }
  EXPECT_ERROR(kUnavailable, compile_cuda_source(source, {12}, CudaOutput::kCubin), "sm_12");
}

TEST(CudaSource, GetsAnNvrtcThatSuitsTheDriverAndTheDevice) {
  const Image source = cuda_source("extern \"C\" __global__ void f() {}");
  const auto text_for = [&](const CudaTarget& target) {
    return compile_cuda_source(source, target, CudaOutput::kPtx);
  };
  EXPECT_THAT(text_for({90, 12040}), HasSubstr(".version 8."));
  EXPECT_THAT(text_for({70, 13000}), HasSubstr(".target sm_70"));
  EXPECT_THAT(fit_ptx_version(text_for({90, 12040}), 12040), HasSubstr(".version 8.4\n"));
  EXPECT_THAT(compile_cuda_source(source, {60, 12000}, CudaOutput::kLoadable),
              testing::StartsWith("\177ELF"));
}

TEST(Ahead, GivesAnImageForEachBackEnd) {
  const std::vector<Image> images = test::dialect_kernels();
  ASSERT_EQ(images.size(), 3);
  EXPECT_EQ(images[0].format, ImageFormat::kHostLibrary);
  EXPECT_EQ(images[1].format, ImageFormat::kSpirv);
  EXPECT_EQ(images[2].format, ImageFormat::kPtx);
  EXPECT_THAT(images[2].bytes, HasSubstr(".version 8.0\n.target sm_60\n"));
  for (const Image& image : {images[1], images[2]}) {
    const auto kernels = find_description(image.bytes, "k").value_or(ProgramDescription());
    ASSERT_EQ(kernels.size(), 11);
    EXPECT_EQ(kernels[0].name, "main");
  }
}

TEST(Ahead, RefusesADamagedDescription) {
  std::string text = test::dialect_kernels()[2].bytes;
  text.resize(text.size() - 9);
  EXPECT_ERROR(kCompilation, find_description(text, "k.ptx"), "k.ptx", "build it again");
}

TEST(CompilerProgram, SaysThatItIsMissing) {
  const ScopedVariable program("TIDELINE_COMPILER", "/no/such/compiler");
  EXPECT_ERROR(kUnavailable, for_host(portable(kSource)), "TIDELINE_COMPILER", "/no/such/compiler");
}

TEST(CompilerProgram, IsStoppedWhenItRunsAway) {
  // Each macro doubles the text.
  std::string source = "#define M0 +1\n";
  for (int i = 1; i <= 40; ++i) source += str_format("#define M{} M{} M{}\n", i, i - 1, i - 1);
  const ScopedVariable seconds("TIDELINE_COMPILER_SECONDS", "1");
  EXPECT_ERROR(kCompilation, for_host(portable(source + "#if M40\n#endif")), "within 1 s");
}

TEST(CompilerProgram, RunsAgainOnlyIfTheSourceOrTheProgramChanged) {
  const fs::path directory = fresh_directory();
  const ScopedVariable cache("TIDELINE_CACHE_DIR", directory / "cache");
  const fs::path program = directory / "my $compiler";
  const ScopedVariable chosen("TIDELINE_COMPILER", program);
  ASSERT_TRUE(write_file(program.string() + ".answer",
                         serialize(Response{.description = serialize(ProgramDescription())})));
  const auto install = [&](const std::string& last_line) {
    ASSERT_TRUE(write_file(program, "#!/bin/sh\nprintf . >>\"$0.runs\"\n" + last_line));
    fs::permissions(program, fs::perms::owner_all);
  };
  const auto runs_after = [&](const Image& source) {
    for_host(source);
    return read_file(program.string() + ".runs").value_or("").size();
  };
  install("cat \"$0.answer\"");
  EXPECT_EQ(runs_after(portable(kSource)), 1);
  EXPECT_EQ(runs_after(portable(kSource)), 1);
  EXPECT_EQ(runs_after(portable(kSource, {.defines = {{"A", "1"}}})), 2);
  install("exec cat \"$0.answer\"");
  EXPECT_EQ(runs_after(portable(kSource)), 3);
  install("kill -9 $$");
  EXPECT_ERROR(kCompilation, for_host(portable(kSource)), "died of signal 9");
  install("echo nonsense");
  EXPECT_ERROR(kCompilation, for_host(portable(kSource)), "did not compile");
}

class CacheTest : public testing::Test {
 protected:
  /// Whether asking for `inputs` had to build.
  static bool builds(const Cache& cache, const std::vector<std::string>& inputs) {
    bool built = false;
    const std::string payload = inputs[0] + std::string(1000, '\0');
    EXPECT_EQ(cache.get(inputs, [&] { return built = true, payload; }), payload);
    return built;
  }

  const fs::path directory = fresh_directory();
  const Cache cache{directory};
};

TEST_F(CacheTest, TellsInputsApart) {
  EXPECT_TRUE(builds(cache, {"a", "bc"}));
  EXPECT_TRUE(builds(cache, {"a", "b", "c"}));
  EXPECT_FALSE(builds(Cache(directory), {"a", "bc"}));
}

TEST_F(CacheTest, RebuildsADamagedEntry) {
  builds(cache, {"other"});
  const fs::path other = files_in(directory).at(0);
  const std::string foreign = read_file(other).value_or("");
  fs::remove(other);
  builds(cache, {"a"});
  const fs::path entry = files_in(directory).at(0);
  const std::string good = read_file(entry).value_or("");
  const std::string outdated = seal("old", "tideline-cache-1 " + entry.stem().string() + " ");
  for (const std::string& bad :
       {std::string(), good.substr(0, 500), 'b' + good.substr(1), good + ' ', foreign, outdated}) {
    ASSERT_TRUE(write_file(entry, bad));
    EXPECT_TRUE(builds(cache, {"a"}));
    EXPECT_FALSE(builds(cache, {"a"}));
  }
}

TEST_F(CacheTest, DropsWhatWasUsedLongestAgoAndNothingElse) {
  const Cache small(directory, 2500);
  ASSERT_TRUE(write_file(directory / "notes.txt", std::string(5000, 'x')));
  builds(small, {"a"});
  builds(small, {"b"});
  for (const fs::path& file : files_in(directory)) {
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  }
  EXPECT_FALSE(builds(small, {"a"}));
  EXPECT_TRUE(builds(small, {"c"}));
  EXPECT_FALSE(builds(small, {"a"}));
  EXPECT_TRUE(builds(small, {"b"}));
  EXPECT_TRUE(fs::exists(directory / "notes.txt"));
  EXPECT_EQ(files_in(directory).size(), 3);
}

TEST_F(CacheTest, WorksWhereItCannotWrite) {
  ASSERT_TRUE(write_file(directory / "file", ""));
  for (const Cache& broken : {Cache(directory / "file" / "cache"), Cache("")}) {
    EXPECT_TRUE(builds(broken, {"a"}));
    EXPECT_TRUE(builds(broken, {"a"}));
  }
}

TEST_F(CacheTest, IsSharedByRacingUsers) {
  std::vector<std::jthread> users;
  users.reserve(4);
  for (int user = 0; user < 4; ++user) {
    users.emplace_back([&] {
      for (int i = 0; i < 100; ++i) builds(Cache(directory, 2500), {std::to_string(i % 5)});
    });
  }
  users.clear();
  EXPECT_LE(files_in(directory).size(), 2);
}

TEST_F(CacheTest, FollowsTheEnvironment) {
  const ScopedVariable own("TIDELINE_CACHE_DIR", "");
  const ScopedVariable xdg("XDG_CACHE_HOME", directory);
  builds(Cache::of_user(), {"a"});
  EXPECT_EQ(files_in(directory / "tideline" / "kernels").size(), 1);
}

}  // namespace
}  // namespace tideline::compiler
