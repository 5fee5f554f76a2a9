#include <cmath>
#include <cstdio>
#include <exception>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "tools/cli/command.h"
#include "tools/cli/version.h"
#include "tools/graphs/text.h"

namespace tideline::cli {
namespace {

struct Entry {
  const char* name;
  const char* summary;
  std::unique_ptr<Command> (*make)();
};

constexpr Entry kCommands[] = {
    {"devices", "List the devices, and why a back end is missing", make_devices_command},
    {"run", "Run a workload or a graph file, and check the result", make_run_command},
    {"plan", "Schedule a graph file for a described machine, and run nothing", make_plan_command},
    {"bench", "Measure what scheduling costs on this machine", make_bench_command},
    {"selftest", "Check that the devices conform, and print a report", make_selftest_command},
};

constexpr const char* kFooter =
    "Examples:\n"
    "  tideline run cholesky\n"
    "  tideline run heat --devices cpu,sim:0-1 --size 2000\n"
    "  tideline run cholesky --report run.html\n"
    "  tideline run graph.stg --json\n"
    "  tideline plan graph.stg --processors 8 --policy best\n\n"
    "Exit status: 0 success, 1 a failed run or check, 2 bad input.\n";

/// A number that may end in K, M, G or T, each 1024 times the one before, or in "KiB" and so on.
std::optional<double> parse_bytes(std::string_view text) {
  const std::size_t letter = text.size() - (text.ends_with("iB") ? 3 : 1);
  const std::size_t unit = letter < text.size() ? std::string_view("KkMmGgTt").find(text[letter])
                                                : std::string_view::npos;
  if (unit == std::string_view::npos) return graphs::parse_number(text);
  const std::optional<double> number = graphs::parse_number(text.substr(0, letter));
  if (!number) return std::nullopt;
  return std::ldexp(*number, 10 * static_cast<int>(unit / 2 + 1));
}

class Cli11Options final : public Options {
 public:
  explicit Cli11Options(CLI::App& command) : command_(command) {}

  void argument(const char* name, std::string& value, const std::string& help) override {
    command_.add_option(name, value, help)->required()->type_name("");
  }

  void text(const char* flag, const char* placeholder, std::string& value,
            const std::string& help) override {
    command_.add_option(flag, value, help)->type_name(placeholder);
  }

  void count(const char* flag, std::optional<std::size_t>& value, Range range,
             const std::string& help) override {
    add_numeric(flag, value, range, help)->type_name("N");
  }

  void bytes(const char* flag, std::optional<std::size_t>& value, Range range,
             const std::string& help) override {
    const auto convert = [flag, &value, range](const std::string& text) {
      const std::optional<double> number = parse_bytes(text);
      if (!number || *number < range.least || *number > range.greatest) {
        throw UsageError(
            fmt::format("{} takes a number of bytes from {} to {}, such as 64M, not {}", flag,
                        range.least, range.greatest, graphs::quote(text)));
      }
      value = static_cast<std::size_t>(*number);
    };
    command_.add_option_function<std::string>(flag, convert, help)->type_name("BYTES");
  }

  void number(const char* flag, std::optional<double>& value, Range range,
              const std::string& help) override {
    add_numeric(flag, value, range, help)->type_name("X");
  }

 private:
  /// CLI11's own conversion would read 010 as octal.
  template <class T>
  CLI::Option* add_numeric(const char* flag, std::optional<T>& value, Range range,
                           const std::string& help) {
    const auto convert = [flag, &value, range](const std::string& text) {
      const std::optional<double> number = graphs::parse_number(text);
      if (!number || *number < range.least || *number > range.greatest ||
          (std::is_integral_v<T> && *number != std::floor(*number))) {
        throw UsageError(fmt::format("{} takes a {}number from {} to {}, not {}", flag,
                                     std::is_integral_v<T> ? "whole " : "", range.least,
                                     range.greatest, graphs::quote(text)));
      }
      value = static_cast<T>(*number);
    };
    return command_.add_option_function<std::string>(flag, convert, help);
  }

  CLI::App& command_;
};

ExitStatus parse_and_run(int argc, char** argv) {
  CLI::App app("Runs task graphs across CPUs, Intel GPUs and NVIDIA GPUs.", "tideline");
  app.set_version_flag("--version", "tideline " TIDELINE_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->enable_footer_formatting(false);

  bool json = false;
  std::vector<std::pair<const CLI::App*, std::unique_ptr<Command>>> commands;
  for (const Entry& entry : kCommands) {
    CLI::App* parser = app.add_subcommand(entry.name, entry.summary);
    Cli11Options options(*parser);
    commands.emplace_back(parser, entry.make()).second->declare(options);
    parser->add_flag("--json", json, "Print the result as JSON");
  }
  // Set last, or each command would inherit the footer.
  app.footer(kFooter);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitStatus::kSuccess;
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + "; see --help");
  }
  for (const auto& [parser, command] : commands) {
    if (parser->parsed()) return command->run(json ? OutputFormat::kJson : OutputFormat::kText);
  }
  fmt::print(stderr, "{}", app.help());
  return ExitStatus::kBadInput;
}

/// Prints an error. A message can quote arguments and files, so control characters are escaped,
/// except for the line ends that compiler logs need.
ExitStatus report(std::string_view message, ExitStatus status) {
  std::string safe = "tideline: ";
  for (std::size_t start = 0; start < message.size();) {
    const std::string_view line = message.substr(start, message.find('\n', start) - start);
    safe += graphs::printable(line) + '\n';
    start += line.size() + 1;
  }
  std::fputs(safe.c_str(), stderr);
  return status;
}

ExitStatus run(int argc, char** argv) {
  try {
    const ExitStatus status = parse_and_run(argc, argv);
    if (std::fflush(stdout) == 0 && !std::ferror(stdout)) return status;
    return report("cannot write to standard output", ExitStatus::kFailure);
  } catch (const UsageError& error) {
    return report(error.what(), ExitStatus::kBadInput);
  } catch (const std::bad_alloc&) {
    return report("the host is out of memory", ExitStatus::kFailure);
  } catch (const std::exception& error) {
    return report(error.what(), ExitStatus::kFailure);
  }
}

}  // namespace
}  // namespace tideline::cli

int main(int argc, char** argv) { return static_cast<int>(tideline::cli::run(argc, argv)); }
