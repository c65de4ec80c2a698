#include "image/recipe.h"

#include <sys/statvfs.h>

#include <array>

#include "base/crypto.h"
#include "base/text.h"
#include "image/mirror.h"
#include "image/tools.h"

namespace airlock::image {
namespace {

constexpr std::array kRecipe{
#include "image/base_recipe.inc"
};

constexpr uint64_t kRoomNeeded = 2 * kGiB;  // The tree, and the file system made from it.
constexpr Duration kTimeLimit = 2h;

struct Remedy {
  std::string_view symptom;
  std::string_view fix;
};

constexpr std::string_view kFixKeyring =
    "The host's keyring may lack Debian 13's key. Run: sudo apt-get update && sudo apt-get install "
    "debian-archive-keyring (it needs 2023.3+deb12u2 or later)";
constexpr std::string_view kFixMirror =
    "Check the network and the proxy settings (sudo drops http_proxy unless it is given --preserve-env), or "
    "name another mirror with --mirror URL[,SECURITY_URL]";
constexpr std::array kRemedies{
    Remedy{.symptom = "No space left on device", .fix = "Free some disk space, or choose another --data-dir"},
    Remedy{.symptom = "NO_PUBKEY", .fix = kFixKeyring},
    Remedy{.symptom = "Missing key", .fix = kFixKeyring},
    Remedy{.symptom = "Failed to fetch", .fix = kFixMirror},
    Remedy{.symptom = "apt-get update", .fix = kFixMirror},
};

Failure with_remedy(Error error) {
  std::string_view fix = "It is safe to run `airlock setup` again";
  for (const Remedy& remedy : kRemedies) {
    if (error.message.contains(remedy.symptom)) {
      fix = remedy.fix;
      break;
    }
  }
  error.message += fmt::format("\n{}.", fix);
  return while_doing("make the base layer", std::move(error));
}

// Passes on the step that the recipe has reached, and repeats it now and then as a sign of life.
class StepReporter {
 public:
  explicit StepReporter(const Options& options) : options_{options} {}

  void operator()(std::string_view errors) {
    ++seconds_;
    std::string_view step = step_;
    for (const std::string_view line : split(errors.substr(0, errors.rfind('\n')), '\n')) {
      if (line.starts_with("I: ") && line.ends_with("...")) step = line.substr(3);
    }
    if (step == step_ && seconds_ % 10 != 0) return;
    step_ = std::string{step};
    if (options_.progress) options_.progress(fmt::format("  {:>3} s  {}", seconds_, printable(step_)));
  }

 private:
  const Options& options_;
  std::string step_ = "starting...";
  int seconds_ = 0;
};

Result<> check_room(const Path& work) {
  struct statvfs info{};
  if (::statvfs(work.c_str(), &info) < 0) return errno_error("measure {}", work.native());
  if ((info.f_flag & ST_NOEXEC) != 0) {
    return fail(Code::kUnsupported, "the data directory is mounted noexec; choose another --data-dir");
  }
  if (const uint64_t room = info.f_bfree * info.f_frsize; room < kRoomNeeded) {
    return fail(Code::kNoSpace,
                "making the base layer needs {} MiB and {} MiB are free; free some, or choose another "
                "--data-dir",
                kRoomNeeded / kMiB, room / kMiB);
  }
  return {};
}

Result<> write_inputs(const Path& work, const Mirror& mirror) {
  for (const RecipeFile& file : kRecipe) {
    const Path path = work / "recipe" / file.name;
    TRY(make_directories(path.parent_path()));
    TRY(replace_file(path, file.content, file.mode()));
  }
  // As files, because anybody can read a command line.
  TRY(replace_file(work / "mirror", mirror.main, 0600));
  TRY(replace_file(work / "security-mirror", mirror.security, 0600));
  return replace_file(work / "apt.conf", mirror.apt_config, 0600);
}

}  // namespace

std::string recipe_digest() {
  std::string all;
  for (const RecipeFile& file : kRecipe) {
    all += fmt::format("{}\n{}\n{}", file.name, file.content.size(), file.content);
  }
  return sha256(all);
}

Result<RecipeOutput> run_recipe(const Path& work, const Options& options) {
  for (const HostProgram& program : host_programs()) TRY(require_program(program.name));
  TRY(check_room(work));
  TRY(const Mirror mirror, find_mirror(options.mirror));
  TRY(write_inputs(work, mirror));

  const Command build{.argv = {work / "recipe/build", work}, .contained = true};
  const CaptureOptions watch{.limit = kTimeLimit, .keep_bytes = 64 * kKiB, .on_tick = StepReporter{options}};
  if (auto built = run_tool(build, watch); !built) return with_remedy(built.error());

  RecipeOutput output{.layer = work / "layer.ext4", .vmlinuz = work / "vmlinuz"};
  TRY(const std::vector<std::string> names, list_directory(work / "modules"));
  for (const std::string& name : names) output.modules.push_back(work / "modules" / name);
  return output;
}

}  // namespace airlock::image
