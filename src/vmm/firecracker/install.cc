#include <fmt/format.h>

#include "base/child.h"
#include "base/text.h"
#include "vmm/firecracker/firecracker.h"

namespace airlock::vmm {
namespace {

using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace): literals only.

// Only a musl build has the default filters. Any other installs empty ones, which /proc shows no differently,
// so the program itself has to be read: each of its three filters ends in the instruction "return TRAP".
Result<bool> has_seccomp_filters(const Path& program) {
  constexpr std::string_view kReturnTrap = "\x06\0\0\0\0\0\x03\0"sv;
  TRY(const std::string bytes, read_file(program, 256 * kMiB));
  int count = 0;
  for (size_t at = bytes.find(kReturnTrap); at != std::string::npos; at = bytes.find(kReturnTrap, at + 1))
    ++count;
  return count >= 3;
}

Result<std::array<int, 3>> version_of(const Path& program) {
  TRY(const Captured run, run_and_capture({.argv = {program, "--version"}}));
  const auto version = parse_firecracker_version(run.output);
  if (!version) return fail(Code::kUnsupported, "{} does not give its version", program.native());
  return *version;
}

Result<Path> find_in(const Path& directory, const std::string& name) {
  if (file_exists(directory / name)) return directory / name;
  TRY(const auto entries, list_directory(directory));
  for (const std::string& entry : entries) {
    if (entry.starts_with(name + "-v") && entry.ends_with("-x86_64")) return directory / entry;
  }
  return fail(Code::kNotFound, "there is no {} in {}", name, directory.native());
}

}  // namespace

std::optional<std::array<int, 3>> parse_firecracker_version(std::string_view banner) {
  const size_t start = banner.substr(0, banner.find('\n')).find(" v");
  if (start == std::string_view::npos) return std::nullopt;
  banner.remove_prefix(start + 2);
  const auto parts = split(banner.substr(0, banner.find_first_not_of("0123456789.")), '.');
  std::array<int, 3> version{};
  if (parts.size() != version.size()) return std::nullopt;
  for (size_t i = 0; i < version.size(); ++i) {
    const auto number = parse_number<int>(parts[i]);
    if (!number) return std::nullopt;
    version[i] = *number;
  }
  return version;
}

Result<FirecrackerPrograms> FirecrackerPrograms::in(const Path& directory) {
  FirecrackerPrograms programs;
  TRY(programs.firecracker, find_in(std::filesystem::absolute(directory), "firecracker"));
  TRY(programs.jailer, find_in(std::filesystem::absolute(directory), "jailer"));
  return programs;
}

Result<std::string> FirecrackerPrograms::check(bool allow_unfiltered) const {
  const auto oldest = parse_firecracker_version(fmt::format(" {}", kFirecrackerRelease)).value();
  TRY(const auto version, version_of(firecracker));
  std::string name = fmt::format("Firecracker v{}", fmt::join(version, "."));
  if (version < oldest || version[0] != oldest[0]) {
    return fail(Code::kUnsupported, "{} at {} is not supported; install {} or a later 1.x", name,
                firecracker.native(), kFirecrackerRelease);
  }
  TRY(const auto jailers, version_of(jailer));
  if (jailers != version) {
    return fail(Code::kUnsupported, "{} needs the jailer of its own release, not v{} at {}", name,
                fmt::join(jailers, "."), jailer.native());
  }
  TRY(const bool filtered, has_seccomp_filters(firecracker));
  if (filtered) return name;
  if (allow_unfiltered) return name.append(kUnfiltered);
  return fail(
      Code::kUnsupported,
      "{} at {} was built without its seccomp filters; install an official release, or for testing pass "
      "--allow-unfiltered-firecracker",
      name, firecracker.native());
}

Result<Installation> install_firecracker(const Path& parent, const FirecrackerPrograms& programs,
                                         bool allow_unfiltered) {
  TRY(std::string version, programs.check(allow_unfiltered));
  TRY(const auto build, install_files(parent, launcher::Build::Program::kFirecracker,
                                      {{"firecracker", programs.firecracker}, {"jailer", programs.jailer}}));
  return Installation{.build = build, .version = std::move(version)};
}

}  // namespace airlock::vmm
