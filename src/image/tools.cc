#include "image/tools.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "image/images.h"

namespace airlock::image {
namespace {

constexpr std::array kHostPrograms{
    HostProgram{.name = "mmdebstrap", .debian_package = "mmdebstrap"},
    HostProgram{.name = "mke2fs", .debian_package = "e2fsprogs"},
    HostProgram{.name = "apt-get", .debian_package = "apt"},
    HostProgram{.name = "apt-config", .debian_package = "apt"},
};

std::string without_credentials(std::string line) {
  for (size_t at = line.find("://"); at != std::string::npos; at = line.find("://", at)) {
    at += 3;
    const std::string_view url = std::string_view{line}.substr(at, line.find(' ', at) - at);
    if (const size_t end = url.rfind('@'); end != std::string_view::npos) line.erase(at, end + 1);
  }
  return line;
}

}  // namespace

std::span<const HostProgram> host_programs() { return kHostPrograms; }

Result<> require_program(std::string_view name) {
  const auto* const program = std::ranges::find(kHostPrograms, name, &HostProgram::name);
  if (program == kHostPrograms.end() || find_program(name)) return {};
  return fail(Code::kUnsupported, "{} is not installed; run: sudo apt-get install {}", name,
              program->debian_package);
}

Result<std::string> run_tool(const Command& command, const CaptureOptions& options) {
  TRY(require_program(command.argv.front()));
  TRY(Captured run, run_and_capture(command, options));
  if (run.status.ok()) return std::move(run.output);
  return fail(run.errors.contains("No space left on device") ? Code::kNoSpace : Code::kInternal, "{} {}:{}",
              Path{command.argv.front()}.filename().native(), run.status.text(), last_lines(run.errors));
}

std::string last_lines(std::string_view text) {
  constexpr size_t kLines = 20;
  constexpr size_t kColumns = 300;
  const std::vector<std::string_view> lines = split(trim(text), '\n');
  std::string shown;
  for (const std::string_view line : std::span{lines}.last(std::min(kLines, lines.size()))) {
    shown += "\n  " + printable(without_credentials(std::string{trim(line)}).substr(0, kColumns));
  }
  return shown;
}

}  // namespace airlock::image
