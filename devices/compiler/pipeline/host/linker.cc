#include "devices/compiler/pipeline/host/linker.h"

#include <cstring>
#include <map>

#include <llvm/Object/ELFObjectFile.h>

#include "devices/compiler/pipeline/ir/errors.h"

namespace tideline::compiler {
namespace {

class ObjectLinker {
 public:
  ObjectLinker(StringRef bytes, HostCode& code)
      : object_(cantFail(object::ELF64LEObjectFile::create({bytes, "kernels"}))), code_(code) {}

  void link() {
    for (const object::ELFSectionRef section : object_.sections()) {
      if ((section.getFlags() & ELF::SHF_ALLOC) == 0) continue;
      const std::uint64_t start = starts_[section] =
          reserve(section.getSize(), section.getAlignment());
      if (!section.isBSS()) copy(cantFail(section.getContents()), code_.bytes.data() + start);
    }
    for (const object::SectionRef& list : object_.sections()) {
      const object::section_iterator section = cantFail(list.getRelocatedSection());
      if (section == object_.section_end() || !starts_.contains(*section)) continue;
      for (const object::RelocationRef& relocation : list.relocations())
        apply(relocation, starts_[*section] + relocation.getOffset());
    }
  }

  std::uint64_t offset_of(StringRef name) const {
    for (const object::SymbolRef symbol : object_.symbols()) {
      if (cantFail(symbol.getName()) == name) return resolve(symbol).offset;
    }
    fail("internal error: the code has no " + name);
  }

 private:
  /// As in `Relocation`: an offset from the code's start, or from a function of another library.
  struct Address {
    std::uint64_t offset;
    std::string import = {};
  };

  std::uint64_t reserve(std::uint64_t bytes, Align alignment) {
    const std::uint64_t start = alignTo(code_.bytes.size(), alignment);
    code_.bytes.resize(start + bytes);
    return start;
  }

  Address resolve(const object::SymbolRef& symbol) const {
    const object::section_iterator section = cantFail(symbol.getSection());
    if (section == object_.section_end()) return {0, cantFail(symbol.getName()).str()};
    return {starts_.at(*section) + cantFail(symbol.getValue())};
  }

  template <class T>
  void write(std::uint64_t at, T value) {
    std::memcpy(code_.bytes.data() + at, &value, sizeof(T));
  }

  void write_absolute(std::uint64_t at, const Address& address) {
    write(at, address.offset);
    code_.relocations.push_back({at, address.import});
  }

  /// The offset of a jump through an absolute address, which follows it at `kPointerInStub`.
  static constexpr std::uint64_t kPointerInStub = 8;
  std::uint64_t stub_for(const Address& address) {
    const auto [entry, is_new] = stubs_.try_emplace({address.offset, address.import});
    if (is_new) {
      entry->second = reserve(16, Align(16));
      write(entry->second, std::array<std::uint8_t, 6>{0xff, 0x25, 2, 0, 0, 0});  // jmp *2(%rip)
      write_absolute(entry->second + kPointerInStub, address);
    }
    return entry->second;
  }

  void apply(const object::ELFRelocationRef& relocation, std::uint64_t at) {
    Address target = resolve(*relocation.getSymbol());
    const auto addend = static_cast<std::uint64_t>(cantFail(relocation.getAddend()));
    const auto write_relative = [&](std::uint64_t to) {
      write(at, static_cast<std::uint32_t>(to + addend - at));
    };
    switch (relocation.getType()) {
      case ELF::R_X86_64_64:
        target.offset += addend;
        return write_absolute(at, target);
      case ELF::R_X86_64_PC32:
      case ELF::R_X86_64_PLT32:
        return write_relative(target.import.empty() ? target.offset : stub_for(target));
      case ELF::R_X86_64_GOTPCREL:
      case ELF::R_X86_64_GOTPCRELX:
      case ELF::R_X86_64_REX_GOTPCRELX:
        return write_relative(stub_for(target) + kPointerInStub);
      default:
        fail("internal error: a relocation of type " + Twine(relocation.getType()));
    }
  }

  object::ELF64LEObjectFile object_;
  HostCode& code_;
  std::map<object::SectionRef, std::uint64_t> starts_;
  std::map<std::pair<std::uint64_t, std::string>, std::uint64_t> stubs_;
};

}  // namespace

void link_object(StringRef object, const std::vector<std::string>& entries, HostCode& code) {
  ObjectLinker linker(object, code);
  linker.link();
  for (auto [kernel, entry] : zip(code.kernels, entries)) kernel.entry = linker.offset_of(entry);
}

}  // namespace tideline::compiler
