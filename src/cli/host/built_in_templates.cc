#include "cli/host/built_in_templates.h"

#include <sys/stat.h>

#include <array>

#include "base/crypto.h"
#include "image/archive.h"
#include "image/recipe.h"
#include "model/port.h"

namespace airlock::cli {
namespace {

using image::RecipeFile;

constexpr std::array kInterpreterFiles{
#include "cli/interpreter_recipe.inc"
};
constexpr std::string_view kInterpreterHome = "/opt/code-interpreter/";

Result<std::string> archive_of(std::span<const RecipeFile> files) {
  std::vector<image::ArchiveEntry> entries;
  entries.reserve(files.size());
  for (const RecipeFile& file : files) {
    entries.push_back(
        {.name = std::string{file.name}, .mode = S_IFREG | file.mode(), .content = file.content});
  }
  return image::make_tar(entries);
}

std::vector<std::string> asking_interpreter(std::string method, std::string_view path) {
  const std::string url = fmt::format("http://127.0.0.1:{}{}", kInterpreterPort, path);
  return {"curl", "--silent", "--fail", "--output", "/dev/null", "--request", std::move(method), url};
}

Result<control::BuiltInTemplate> code_interpreter() {
  TRY(std::string context, archive_of(kInterpreterFiles));
  const std::string upload = "sha256:" + sha256(context);
  const std::string home{kInterpreterHome};
  const recipe::Copy copy{.from = recipe::FromUpload{upload}, .sources = {"."}, .destination = home};
  const recipe::Run install{.argv = {home + "install"}};
  const Recipe recipe{
      .stages = {{.source = recipe::OtherTemplate{"base"}, .steps = {{.action = copy}, {.action = install}}}},
      .startup = {.start = {home + "start"},
                  .ready = asking_interpreter("GET", "/health"),
                  .rehearse = asking_interpreter("POST", "/execute/rehearsal")},
      .network_policy = egress::Document{.allow = {egress::Preset{.name = egress::Preset::Name::kPypi}}}};
  return control::BuiltInTemplate{
      .name = "code-interpreter-v1", .recipe = recipe, .upload = upload, .context = std::move(context)};
}

}  // namespace

Result<std::vector<control::BuiltInTemplate>> built_in_templates() {
  TRY(control::BuiltInTemplate interpreter, code_interpreter());
  return std::vector{std::move(interpreter)};
}

}  // namespace airlock::cli
