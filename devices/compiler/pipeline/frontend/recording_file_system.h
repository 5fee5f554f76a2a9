#pragma once

#include <vector>

#include <llvm/Support/VirtualFileSystem.h>

#include "devices/compiler/format/protocol.h"

namespace tideline::compiler {

/// The real file system, which notes each file that is read and each path that is not one. A later
/// compilation would give the same if all of these are unchanged.
class RecordingFileSystem final : public llvm::vfs::ProxyFileSystem {
 public:
  explicit RecordingFileSystem(std::vector<Dependency>& dependencies)
      : ProxyFileSystem(llvm::vfs::getRealFileSystem()), dependencies_(dependencies) {}

  /// Every directory seems to exist, so that Clang goes on to ask for the file in it.
  llvm::ErrorOr<llvm::vfs::Status> status(const llvm::Twine& path) override;
  llvm::ErrorOr<std::unique_ptr<llvm::vfs::File>> openFileForRead(const llvm::Twine& path) override;

 private:
  const Dependency& look_up(const std::string& path);

  std::vector<Dependency>& dependencies_;
};

}  // namespace tideline::compiler
