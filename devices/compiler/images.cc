#include "devices/compiler/images.h"

#include <charconv>
#include <cstring>
#include <tuple>
#include <vector>

#include <spirv/unified1/spirv.hpp>

#include "base/errors.h"
#include "devices/compiler/format/archive.h"
#include "devices/compiler/format/protocol.h"
#include "devices/compiler/seal.h"

namespace tideline::compiler {
namespace {

struct HostVariant {
  Processor processor = Processor::kBaseline;
  bool checks_bounds = false;
  std::string code = {};
  ProgramDescription kernels = {};

  static auto fields(auto& self) {
    return std::tie(self.processor, self.checks_bounds, self.code, self.kernels);
  }
};

/// A description is written in hexadecimal digits, in pieces that each start with this.
constexpr std::string_view kMarker = "tideline-kernels:";
constexpr std::size_t kBytesInPiece = 16 << 10;

std::string label_of(std::string_view kind) {
  return str_format("tideline-{}-{} ", kind, kFormatVersion);
}

template <class T>
T open_sealed(std::string_view sealed, std::string_view kind, const std::string& name) {
  const std::optional<std::string_view> bytes = unseal(sealed, label_of(kind));
  std::optional<T> value = bytes ? deserialize<T>(*bytes) : std::nullopt;
  if (!value) throw_outdated(name);
  return std::move(*value);
}

std::vector<std::string> pieces_of(const ProgramDescription& kernels) {
  constexpr char kDigits[] = "0123456789abcdef";
  const std::string bytes = seal(serialize(kernels), label_of("kernels"));
  std::vector<std::string> pieces;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    if (at % kBytesInPiece == 0) pieces.emplace_back(kMarker);
    const auto byte = static_cast<unsigned char>(bytes[at]);
    pieces.back() += {kDigits[byte / 16], kDigits[byte % 16]};
  }
  return pieces;
}

}  // namespace

std::string make_host_library(const Image& source) {
  std::vector<HostVariant> variants;
  for (const Processor processor : {Processor::kAvx512, Processor::kAvx2, Processor::kBaseline}) {
    for (const bool checks_bounds : {false, true}) {
      CompiledProgram program = compile_for_host(source, processor, checks_bounds);
      variants.push_back(
          {processor, checks_bounds, std::move(program.code), std::move(program.kernels)});
    }
  }
  return seal(serialize(variants), label_of("host-x86_64"));
}

CompiledProgram open_host_library(const Image& library, bool checks_bounds) {
  const std::string& name = library.options.name;
  for (HostVariant& variant :
       open_sealed<std::vector<HostVariant>>(library.bytes, "host-x86_64", name)) {
    if (variant.processor == this_processor() && variant.checks_bounds == checks_bounds)
      return {std::move(variant.code), std::move(variant.kernels)};
  }
  throw_outdated(name);
}

std::string describe_cuda_code(std::string code, const ProgramDescription& kernels) {
  for (const std::string& piece : pieces_of(kernels)) code += str_format("\n// {}\n", piece);
  return code;
}

std::string describe_spirv(std::string code, const ProgramDescription& kernels) {
  constexpr std::size_t kBound = 3, kHeaderWords = 5;
  std::vector<std::uint32_t> words(code.size() / sizeof(std::uint32_t));
  std::memcpy(words.data(), code.data(), code.size());
  // The compiler starts the section for debugging with this instruction.
  std::size_t at = kHeaderWords;
  while ((words.at(at) & spv::OpCodeMask) != spv::OpSource) at += words[at] >> spv::WordCountShift;
  for (const std::string& piece : pieces_of(kernels)) {
    std::vector<std::uint32_t> string(2 + piece.size() / sizeof(std::uint32_t) + 1);
    string[0] = static_cast<std::uint32_t>(string.size()) << spv::WordCountShift | spv::OpString;
    string[1] = words[kBound]++;
    piece.copy(reinterpret_cast<char*>(&string[2]), piece.size());
    words.insert(words.begin() + static_cast<std::ptrdiff_t>(at), string.begin(), string.end());
    at += string.size();
  }
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(std::uint32_t)};
}

std::optional<ProgramDescription> find_description(std::string_view code, const std::string& name) {
  std::string bytes;
  for (std::size_t at = 0; (at = code.find(kMarker, at)) != std::string_view::npos;) {
    for (at += kMarker.size(); at + 2 <= code.size(); at += 2) {
      unsigned char byte = 0;
      const char* const end = code.data() + at + 2;
      if (std::from_chars(end - 2, end, byte, 16).ptr != end) break;
      bytes += static_cast<char>(byte);
    }
  }
  if (bytes.empty()) return std::nullopt;
  return open_sealed<ProgramDescription>(bytes, "kernels", name);
}

void throw_outdated(const std::string& name) {
  raise(ErrorCode::kCompilation,
        "{} was compiled by another version of Tideline, or is damaged; build it again with this "
        "version's tideline_kernels, or load its source",
        name);
}

}  // namespace tideline::compiler
