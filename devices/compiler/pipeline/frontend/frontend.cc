#include "devices/compiler/pipeline/frontend/frontend.h"

#include <string>

#include <clang/AST/ASTContext.h>
#include <clang/AST/Attr.h>
#include <clang/AST/GlobalDecl.h>
#include <clang/Basic/TargetInfo.h>
#include <clang/CodeGen/ModuleBuilder.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>
#include <clang/Lex/PreprocessorOptions.h>
#include <llvm/ADT/StringExtras.h>

#include "devices/compiler/pipeline/frontend/recording_file_system.h"
#include "devices/compiler/pipeline/frontend/signature.h"
#include "devices/compiler/pipeline/ir/embedded.h"
#include "devices/compiler/pipeline/ir/errors.h"

TIDELINE_EMBED(language_flags, TIDELINE_LANGUAGE_FLAGS)
TIDELINE_EMBED(opencl_header, TIDELINE_OPENCL_HEADER)
TIDELINE_EMBED(prelude, TIDELINE_PRELUDE)

namespace tideline::compiler {
namespace {

constexpr const char* kHeaderPath = "/<tideline>/opencl-c-base.h";
constexpr const char* kPreludePath = "/<tideline>/prelude.cl";

/// Generates code, and then takes it and finds its kernels.
class GenerateAction final : public clang::ASTFrontendAction {
 public:
  GenerateAction(LLVMContext& context, Program& program) : context_(context), program_(program) {}

 private:
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& instance,
                                                        StringRef name) override {
    // OpenCL reserves `long long` for 128 bits, but kernels that use it come from C and mean 64.
    instance.getTarget().LongLongWidth = instance.getTarget().LongLongAlign = 64;
    std::unique_ptr<clang::CodeGenerator> generator =
        clang::CreateLLVMCodeGen(instance, name, context_);
    generator_ = generator.get();
    return generator;
  }

  void EndSourceFileAction() override {
    const clang::CompilerInstance& instance = getCompilerInstance();
    if (instance.getDiagnostics().hasErrorOccurred()) return;
    for (const clang::Decl* declaration :
         instance.getASTContext().getTranslationUnitDecl()->decls()) {
      const auto* kernel = dyn_cast<clang::FunctionDecl>(declaration);
      if (kernel != nullptr && kernel->hasAttr<clang::DeviceKernelAttr>() &&
          kernel->doesThisDeclarationHaveABody()) {
        add(*kernel);
      }
    }
    program_.module = std::unique_ptr<Module>(generator_->ReleaseModule());
  }

  void add(const clang::FunctionDecl& kernel) {
    const StringRef symbol = generator_->GetMangledName(clang::GlobalDecl(&kernel));
    Function* function = generator_->GetModule()->getFunction(symbol);
    if (function == nullptr || function->isDeclaration()) return;
    if (function->arg_size() != kernel.param_size())
      fail_at(function->front().front(), "a parameter of this kernel is an empty struct");
    for (const clang::ParmVarDecl* parameter : kernel.parameters()) {
      if (!parameter->getType()->isOpenCLSpecificType()) continue;
      fail_at(function->front().front(), "a portable kernel cannot have a parameter of the type '" +
                                             parameter->getType().getAsString() + "'");
    }
    program_.kernels.push_back({function, describe_signature(kernel)});
  }

  LLVMContext& context_;
  Program& program_;
  clang::CodeGenerator* generator_ = nullptr;
};

struct Dialect {
  StringRef standard;
  bool has_doubles;
};

std::vector<std::string> arguments_for(const Request& request, const Dialect& dialect) {
  SmallVector<StringRef> shared;
  SplitString(language_flags(), shared);
  std::vector<std::string> arguments(shared.begin(), shared.end());
  const char* contraction = request.target == Target::kHost  ? "off"
                            : request.target == Target::kPtx ? "fast-honor-pragmas"
                                                             : "on";
  arguments.insert(
      arguments.end(),
      {"-x", "cl", ("-cl-std=" + dialect.standard).str(),
       std::string("-ffp-contract=") + contraction, "-fdeclare-opencl-builtins", "-nostdsysteminc",
       "-nobuiltininc", "-include", kHeaderPath, "-include", kPreludePath,
       "-debug-info-kind=line-tables-only", "-ferror-limit", "20", "-fdebug-compilation-dir=.",
       // The optimiser takes a branch on an undefined value for a path that is never reached.
       "-ftrivial-auto-var-init=zero", "-ftrivial-auto-var-init-max-size=8",
       // The compilers of OpenCL drivers take these.
       "-Wno-error=incompatible-pointer-types", "-Wno-error=implicit-int"});
  if (!request.has_doubles) arguments.emplace_back("-cl-single-precision-constant");
  if (!dialect.has_doubles) {
    arguments.emplace_back(
        "-cl-ext=-cl_khr_fp64,-__opencl_c_fp64,"
        "-__opencl_c_ext_fp64_global_atomic_add,-__opencl_c_ext_fp64_local_atomic_add,"
        "-__opencl_c_ext_fp64_global_atomic_min_max,-__opencl_c_ext_fp64_local_atomic_min_max");
  }
  for (const std::string& definition : request.defines) arguments.push_back("-D" + definition);
  for (const std::string& path : request.include_paths)
    arguments.insert(arguments.end(), {"-I", path});
  return arguments;
}

/// The program has no module if the source has errors, which are then in `messages`.
Program parse_as(const Dialect& dialect, const Request& request, LLVMContext& context,
                 std::vector<Dependency>& dependencies, std::string& messages) {
  const auto headers = makeIntrusiveRefCnt<vfs::InMemoryFileSystem>();
  headers->addFile(kHeaderPath, 0, MemoryBuffer::getMemBuffer(opencl_header()));
  headers->addFile(kPreludePath, 0, MemoryBuffer::getMemBuffer(prelude()));
  const auto files = makeIntrusiveRefCnt<vfs::OverlayFileSystem>(
      makeIntrusiveRefCnt<RecordingFileSystem>(dependencies));
  files->pushOverlay(headers);

  raw_string_ostream stream(messages);
  clang::CompilerInstance instance;
  instance.setVirtualFileSystem(files);
  instance.setVerboseOutputStream(stream);
  clang::TextDiagnosticPrinter printer(stream, instance.getDiagnosticOpts());
  instance.createDiagnostics(&printer, /*ShouldOwnClient=*/false);

  const std::vector<std::string> arguments = arguments_for(request, dialect);
  const auto words = map_to_vector(arguments, [](const std::string& word) { return word.c_str(); });
  if (!clang::CompilerInvocation::CreateFromArgs(instance.getInvocation(), words,
                                                 instance.getDiagnostics())) {
    fail(messages);
  }
  instance.createDiagnostics(&printer, /*ShouldOwnClient=*/false);  // With the new options.
  auto& inputs = instance.getFrontendOpts().Inputs;
  inputs = {clang::FrontendInputFile(MemoryBufferRef(request.source, request.name),
                                     inputs.front().getKind())};

  Program program;
  GenerateAction action(context, program);
  instance.ExecuteAction(action);
  return program;
}

/// Tries both versions of the language. `messages` gets those of the newer.
Program parse_any_standard(bool has_doubles, const Request& request, LLVMContext& context,
                           std::vector<Dependency>& dependencies, std::string& messages) {
  messages.clear();
  Program program = parse_as({"CL3.0", has_doubles}, request, context, dependencies, messages);
  if (program.module) return program;
  // Source for 1.2 may use the keywords and functions of later versions as its own names.
  std::string ignored;
  return parse_as({"CL1.2", has_doubles}, request, context, dependencies, ignored);
}

}  // namespace

Program parse(const Request& request, LLVMContext& context, std::vector<Dependency>& dependencies) {
  std::string messages;
  Program program =
      parse_any_standard(request.has_doubles, request, context, dependencies, messages);
  // Source that names `double` may still have kernels that do without.
  if (!program.module && !request.has_doubles)
    program = parse_any_standard(/*has_doubles=*/true, request, context, dependencies, messages);
  if (!program.module) fail(StringRef(messages).rtrim());
  program.module->setSourceFileName(request.name);
  return program;
}

}  // namespace tideline::compiler
