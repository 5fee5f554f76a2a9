#pragma once

#include <algorithm>
#include <coroutine>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <istream>
#include <iterator>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include <tideline/level_zero.h>
#include <tideline/tideline.h>

// What the tests that extract.awk makes of the manual start from. They are one translation unit.

namespace tl = tideline;
using testing::Each;
using testing::HasSubstr;

/// Matches a function that throws an error with `code`.
inline auto ThrowsCode(tl::ErrorCode code) {  // NOLINT(readability-identifier-naming): a matcher.
  return testing::Throws<tl::Error>(testing::Property(&tl::Error::code, code));
}

/// The names that a block may use without declaring them. It runs in a scratch directory.
class Manual : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::current_path(testing::TempDir());
    testing::internal::CaptureStdout();
  }

  void TearDown() override {
    std::fputs(printed().c_str(), stdout);
    std::filesystem::current_path(home_);
  }

  /// What the block has written to standard output.
  const std::string& printed() {
    if (std::exchange(is_capturing_, false)) printed_ = testing::internal::GetCapturedStdout();
    return printed_;
  }

  static std::string contents_of(const char* path) {
    std::ifstream file(path);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  tl::Runtime rt{{.devices = "cpu,sim:0-1"}};
  tl::DeviceContext& gpu = rt.device("sim:0");
  const std::size_t n = 256;
  const tl::Grid grid = {.groups = {4}, .group_size = {64}};
  const std::string source = R"(
    kernel void axpy(float a, global const float* x, global float* y) {
      y[get_global_id(0)] += a * x[get_global_id(0)];
    })";
  const tl::Kernel axpy = rt.compile(source).kernel("axpy");
  const tl::Buffer<float> x = rt.buffer(std::vector<float>(n, 1));
  const tl::Buffer<float> y = rt.buffer<float>(n);
  const tl::Graph graph = rt.graph();

 private:
  const std::filesystem::path home_ = std::filesystem::current_path();
  bool is_capturing_ = true;
  std::string printed_;
};

/// Those that are not blank, without their indentation.
inline std::vector<std::string> lines_of(std::istream&& text) {
  std::vector<std::string> lines;
  for (std::string line; std::getline(text >> std::ws, line);) lines.push_back(line);
  return lines;
}

/// Whether the file has the block's lines, one after another. A line `// ...` stands for any lines.
inline testing::AssertionResult is_excerpt(const std::string& block, const std::string& path) {
  const std::vector<std::string> file = lines_of(std::ifstream(path));
  const std::vector<std::string> wanted = lines_of(std::istringstream(block));
  if (file.empty()) return testing::AssertionFailure() << "there is no " << path;
  auto place = file.begin();
  for (auto first = wanted.begin(); first != wanted.end();) {
    const auto last = std::find(first, wanted.end(), "// ...");
    place = std::search(place, file.end(), first, last);
    if (place == file.end() && first != last)
      return testing::AssertionFailure() << path << " lacks the lines that start with: " << *first;
    place += last - first;
    first = last == wanted.end() ? last : last + 1;
  }
  return testing::AssertionSuccess();
}

TEST(Excerpt, MustMatchItsFile) {
  const std::string path = testing::TempDir() + "example.cc";
  std::ofstream(path) << "a;\n  b;\n\n  c;\nd;\n";
  EXPECT_TRUE(is_excerpt("b;\nc;\n", path));
  EXPECT_TRUE(is_excerpt("a;\n// ...\nd;\n// ...\n", path));
  EXPECT_FALSE(is_excerpt("a;\nc;\n", path));
  EXPECT_FALSE(is_excerpt("c;\n// ...\nb;\n", path));
  EXPECT_FALSE(is_excerpt("a;\n", path + ".missing"));
}
