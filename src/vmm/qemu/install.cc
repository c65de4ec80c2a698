#include "base/child.h"
#include "base/text.h"
#include "vmm/qemu/qemu.h"

namespace airlock::vmm {
namespace {

using Files = std::map<std::string, Path>;

Result<std::string> output_of(std::vector<std::string> argv) {
  const std::string program = argv.front();
  TRY(Captured run, run_and_capture({.argv = std::move(argv)}));
  if (!run.status.ok())
    return fail(Code::kInternal, "{} {}: {}", program, run.status.text(), trim(run.errors));
  return std::move(run.output);
}

// ldd prints "NAME => PATH (ADDRESS)", and the loader as "PATH (ADDRESS)".
Result<> add_libraries(const Path& program, Files& files) {
  TRY(const std::string listing, output_of({"ldd", program}));
  for (const std::string_view line : split(listing, '\n')) {
    const size_t start = line.find('/');
    if (start == std::string_view::npos) continue;
    const Path library = line.substr(start, line.rfind(" (") - start);
    files.emplace(library.filename(), library);
  }
  return {};
}

Result<> add_firmware(const Path& program, Files& files) {
  TRY(const std::string directories, output_of({program, "-L", "help"}));
  for (const char* const name : {"bios-microvm.bin", "kvmvapic.bin", "linuxboot_dma.bin", "pvh.bin"}) {
    for (const Path directory : split(trim(directories), '\n')) {
      if (file_exists(directory / name)) files.emplace(name, directory / name);
    }
    if (!files.contains(name)) return fail(Code::kNotFound, "QEMU's firmware {} is missing", name);
  }
  return {};
}

// Some distributions build the emulator as a module.
void add_emulator(const Path& program, Files& files) {
  constexpr const char* kModule = "accel-tcg-x86_64.so";
  for (const char* const directory : {"lib/x86_64-linux-gnu/qemu", "lib64/qemu", "lib/qemu"}) {
    const Path module = program.parent_path().parent_path() / directory / kModule;
    if (file_exists(module)) files.emplace(kModule, module);
  }
}

}  // namespace

Result<Installation> install_qemu(const Path& parent) {
  const auto program = find_program(kQemuProgram);
  if (!program)
    return fail(Code::kNotFound, "QEMU is not installed; run: sudo apt-get install qemu-system-x86");
  TRY(const std::string banner, output_of({*program, "--version"}));
  const auto words = split(split(banner, '\n').front(), ' ');  // "QEMU emulator version 7.2.0 ..."
  if (words.size() < 4) return fail(Code::kUnsupported, "{} does not give its version", program->native());

  Files files{{"qemu", *program}};
  TRY(add_libraries(*program, files));
  TRY(add_firmware(*program, files));
  add_emulator(*program, files);
  TRY(const auto build, install_files(parent, launcher::Build::Program::kQemu, files));
  return Installation{.build = build, .version = fmt::format("QEMU {}", words[3])};
}

}  // namespace airlock::vmm
