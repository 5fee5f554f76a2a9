#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

namespace tideline::cli {

enum class ExitStatus { kSuccess = 0, kFailure = 1, kBadInput = 2 };

/// The command line was wrong. Any other exception of a command means that its run failed.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The interface through which a command declares its options. Each variable is set before the
/// command runs, and keeps its value if the option is not given. The interface keeps CLI11, which
/// is slow to compile, in one file.
class Options {
 public:
  /// The least and the greatest value.
  struct Range {
    double least = 0;
    double greatest = 0;
  };

  virtual void argument(const char* name, std::string& value, const std::string& help) = 0;
  /// `placeholder` stands for the value in the help, as in "--devices LIST".
  virtual void text(const char* flag, const char* placeholder, std::string& value,
                    const std::string& help) = 0;
  virtual void count(const char* flag, std::optional<std::size_t>& value, Range range,
                     const std::string& help) = 0;
  /// A count that may have a suffix, as in "64M".
  virtual void bytes(const char* flag, std::optional<std::size_t>& value, Range range,
                     const std::string& help) = 0;
  virtual void number(const char* flag, std::optional<double>& value, Range range,
                      const std::string& help) = 0;

 protected:
  ~Options() = default;
};

enum class OutputFormat { kText, kJson };

/// A command of `tideline`. To add one, give it a file, declare its factory below, and list the
/// factory in main.cc.
class Command {
 public:
  virtual ~Command() = default;

  /// Every command also takes --json.
  virtual void declare(Options&) {}

  /// Runs the command, and prints the result on standard output: with `kJson`, one object and
  /// nothing else.
  virtual ExitStatus run(OutputFormat format) = 0;
};

std::unique_ptr<Command> make_bench_command();
std::unique_ptr<Command> make_devices_command();
std::unique_ptr<Command> make_plan_command();
std::unique_ptr<Command> make_run_command();
std::unique_ptr<Command> make_selftest_command();

}  // namespace tideline::cli
