// The files that commands write: none replaces an input or another output, and none is ever
// partial.

#include <filesystem>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/tools/invoke.h"

namespace tideline {
namespace {

namespace fs = std::filesystem;

using testing::HasSubstr;

class OutputFiles : public testing::Test {
 protected:
  static constexpr const char* kRun = "run heat --size 40 --tile 8 --steps 2 --devices cpu";
  static constexpr const char* kBench = "bench --devices cpu --seconds 0 --width 1 --only METG";

  /// Each option that writes a file, as a command that lacks only the path.
  static std::vector<std::string> writers() {
    return {std::string(kRun) + " --trace ", std::string(kRun) + " --report ",
            std::string(kRun) + " --dot ",   std::string(kBench) + " --report ",
            std::string(kBench) + " --svg ", "plan tools/graphs/samples/build.stg --dot "};
  }

  OutputFiles() {
    fs::remove_all(folder);
    fs::create_directories(folder + "sub");
  }

  /// Other paths that lead to `file`, whether or not it exists.
  std::vector<std::string> spellings_of_file() const {
    fs::create_symlink("file", folder + "link");
    fs::create_symlink("../link", folder + "sub/link");
    fs::create_directory_symlink(".", folder + "here");
    return {file,
            folder + "sub/.././/file",
            fs::relative(file).string(),
            folder + "link",
            folder + "sub/link",
            folder + "here/file"};
  }

  std::vector<std::string> names() const {
    std::vector<std::string> found;
    for (const auto& entry : fs::directory_iterator(folder))
      found.push_back(entry.path().filename());
    return found;
  }

  static void expect_refused(const std::string& arguments, const std::string& message) {
    const Outcome outcome = invoke(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(message)) << arguments;
  }

  const std::string folder = testing::TempDir() + "outputs/";
  const std::string file = folder + "file";
};

TEST_F(OutputFiles, NeverReplaceAnInput) {
  const std::string graph = "1\n1 1 0\n";
  std::ofstream(file) << graph;
  fs::create_hard_link(file, folder + "hard");
  std::vector<std::string> paths = spellings_of_file();
  paths.push_back(folder + "hard");
  const std::string run = "run --devices cpu --seconds 0 ";
  for (const std::string& path : paths) {
    for (const std::string& command :
         {"plan " + file + " --dot ", run + file + " --trace ", run + file + " --report ",
          run + file + " --dot ", std::string(kBench) + " --compare " + file + " --svg "}) {
      expect_refused(command + path, "would overwrite the input");
    }
    expect_refused("plan " + path + " --dot " + file, "would overwrite the input");
  }
  expect_refused("plan /dev/stdin --dot " + file + " <" + file, "would overwrite the input");
  EXPECT_EQ(contents_of(file), graph);
}

TEST_F(OutputFiles, NeverShareAFile) {
  const std::vector<std::string> paths = spellings_of_file();
  const std::string run = kRun;
  for (const bool exists : {false, true}) {
    if (exists) std::ofstream(file) << "old";
    for (const std::string& path : paths) {
      for (const std::string& command :
           {run + " --trace " + file + " --report ", run + " --trace " + file + " --dot ",
            run + " --dot " + file + " --report ",
            std::string(kBench) + " --svg " + file + " --report "}) {
        expect_refused(command + path, "name one file");
      }
    }
    EXPECT_EQ(contents_of(file), exists ? "old" : "");
  }
  for (const std::string& command : writers())
    expect_refused(command + file + " >" + file, "standard output");
}

TEST_F(OutputFiles, KeepTheOldFileIfWritingIsInterruptedOrFails) {
  for (const std::string& command : writers()) {
    // A write past the limit of 512 bytes raises SIGXFSZ, or fails if that signal is ignored.
    for (const char* limit : {"ulimit -c 0; ulimit -f 1;", "trap '' XFSZ; ulimit -f 1;"}) {
      std::ofstream(file) << "old";
      EXPECT_NE(invoke(command + file, limit).status, 0) << command;
      EXPECT_EQ(contents_of(file), "old") << command;
      EXPECT_THAT(names(), testing::UnorderedElementsAre("file", "sub")) << command;
    }
  }
}

TEST_F(OutputFiles, FollowALinkAndKeepThePermissions) {
  const std::string command = std::string(kRun) + " --dot " + folder + "link";
  fs::create_symlink("file", folder + "link");
  ASSERT_EQ(invoke(command, "umask 027;").status, 0);
  EXPECT_EQ(fs::status(file).permissions(), fs::perms{0640});
  std::ofstream(file) << "old";
  fs::permissions(file, fs::perms{0604});
  ASSERT_EQ(invoke(command, "umask 027;").status, 0);
  EXPECT_TRUE(fs::is_symlink(folder + "link"));
  EXPECT_THAT(contents_of(file), HasSubstr("digraph"));
  EXPECT_EQ(fs::status(file).permissions(), fs::perms{0604});
}

TEST_F(OutputFiles, MayBeAPipeOrADevice) {
  const Outcome outcome =
      invoke(std::string(kRun) + " --dot /dev/stdout --trace /dev/null --report /dev/null");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, testing::AllOf(HasSubstr("digraph"), HasSubstr("verified")));
}

}  // namespace
}  // namespace tideline
