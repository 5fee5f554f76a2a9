#include "devices/compiler/pipeline/frontend/recording_file_system.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MemoryBuffer.h>

namespace tideline::compiler {
namespace {

namespace vfs = llvm::vfs;

/// A file with the contents that were noted, whatever has happened to it since.
class RecordedFile final : public vfs::File {
 public:
  RecordedFile(const vfs::Status& status, std::string contents)
      : status_(vfs::Status::copyWithNewSize(status, contents.size())),
        contents_(std::move(contents)) {}

  llvm::ErrorOr<vfs::Status> status() override { return status_; }
  std::error_code close() override { return {}; }
  llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>> getBuffer(const llvm::Twine& name, int64_t,
                                                               bool, bool) override {
    return llvm::MemoryBuffer::getMemBufferCopy(contents_, name);
  }

 private:
  vfs::Status status_;
  std::string contents_;
};

}  // namespace

const Dependency& RecordingFileSystem::look_up(const std::string& path) {
  const auto known =
      llvm::find_if(dependencies_, [&](const auto& one) { return one.path == path; });
  if (known != dependencies_.end()) return *known;
  Dependency& dependency = dependencies_.emplace_back(Dependency{.path = path});
  // To read a pipe or a device could take for ever.
  if (!llvm::sys::fs::is_regular_file(path)) return dependency;
  if (const auto buffer = llvm::MemoryBuffer::getFileAsStream(path)) {
    dependency.exists = true;
    dependency.contents = (*buffer)->getBuffer();
  }
  return dependency;
}

llvm::ErrorOr<vfs::Status> RecordingFileSystem::status(const llvm::Twine& path) {
  if (look_up(path.str()).exists || llvm::sys::fs::is_directory(path))
    return ProxyFileSystem::status(path);
  return vfs::Status(path, vfs::getNextVirtualUniqueID(), {}, 0, 0, 0,
                     llvm::sys::fs::file_type::directory_file, llvm::sys::fs::all_all);
}

llvm::ErrorOr<std::unique_ptr<vfs::File>> RecordingFileSystem::openFileForRead(
    const llvm::Twine& path) {
  const Dependency& dependency = look_up(path.str());
  const llvm::ErrorOr<vfs::Status> found = ProxyFileSystem::status(path);
  if (!dependency.exists || !found)
    return std::make_error_code(std::errc::no_such_file_or_directory);
  return std::make_unique<RecordedFile>(*found, dependency.contents);
}

}  // namespace tideline::compiler
