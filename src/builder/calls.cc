#include "builder/calls.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/text.h"
#include "builder/accounts.h"
#include "builder/changes.h"
#include "builder/copy.h"
#include "builder/disk.h"
#include "builder/registry.h"
#include "builder/retries.h"
#include "builder/saved_image.h"
#include "builder/unpack.h"

namespace airlock::builder {
namespace {

using Arguments = std::span<const std::string>;

Tree root() { return Tree{"/"}; }
Input standard_input() { return input_from(Fd{STDIN_FILENO}); }
Fd standard_output() { return Fd{STDOUT_FILENO}; }
void sleep_for(std::chrono::seconds time) { std::this_thread::sleep_for(time); }

// A registry, whose session is kept in memory from one call to the next.
class Pull {
 public:
  Pull(ImageRef image, bool has_login)
      : file_{fmt::format("{}.{}", builder_calls::kProgram,
                          digest_of(fmt::format("{}/{} {}", image.registry, image.repository, has_login)))},
        registry_{std::move(image), has_login, with_repeats(through_gateway(), sleep_for), session_} {
    if (const std::string kept = read_file(file_).value_or(""); !kept.empty()) {
      session_ = {.is_secure = kept[0] == 's', .token = kept.substr(1)};
    }
  }
  Pull(const Pull&) = delete;
  ~Pull() {
    std::ignore = replace_file(file_, (session_.is_secure.value_or(true) ? 's' : '-') + session_.token, 0600);
  }

  Registry& registry() { return registry_; }

 private:
  Path file_;
  Registry::Session session_;
  Registry registry_;
};

Result<> find_login(Arguments arguments) {
  TRY(ImageRef reference, ImageRef::parse(arguments[0]));
  Pull pull{std::move(reference), true};
  TRY(const auto url, pull.registry().find_login_url());
  return write_all(standard_output(), url ? url->text() : "");
}

Result<> resolve(Arguments arguments) {
  TRY(ImageRef reference, ImageRef::parse(arguments[0]));
  Pull pull{std::move(reference), !arguments[1].empty()};
  TRY(const Image image, pull.registry().resolve());
  std::string text = image.digest;
  for (const Blob& layer : image.layers) text += fmt::format("\n{} {}", layer.digest, layer.size);
  return write_all(standard_output(), text + '\0' + to_text(image.defaults));
}

Result<> add_layer(Arguments arguments) {
  TRY(ImageRef reference, ImageRef::parse(arguments[0]));
  const Blob layer{.digest = arguments[2], .size = parse_number<uint64_t>(arguments[3]).value_or(0)};
  TRY(const Disk disk, Disk::enter());
  TRY(const Tree draft, disk.draft());
  Pull pull{std::move(reference), !arguments[1].empty()};
  auto input = pull.registry().open_blob(layer.digest);
  if (!input) return while_doing("layer " + layer.digest, input.error());
  return unpack_layer(verified(*std::move(input), layer), draft, layer.digest);
}

Result<> add_archive(Arguments) {
  TRY(const Disk disk, Disk::enter());
  TRY(const Tree draft, disk.draft());
  TRY(const RunDefaults defaults, unpack_saved_image(standard_input(), disk.scratch(), draft));
  return write_all(standard_output(), to_text(defaults));
}

Result<> adopt_image(Arguments) {
  TRY(const Disk disk, Disk::enter());
  return disk.adopt_draft();
}

Result<> copy_files_in(Arguments arguments) {
  const CopyOrder order{.sources = {arguments.begin() + 5, arguments.end()},
                        .destination = arguments[0],
                        .user = arguments[1],
                        .owner = arguments[2],
                        .mode = parse_number<mode_t>(arguments[3]),
                        .unpacks_archives = !arguments[4].empty()};
  return copy_in(root(), order, standard_input());
}

Result<> copy_files_out(Arguments arguments) {
  return copy_out(root(), {arguments.begin(), arguments.end()}, standard_output());
}

Result<> give_changes(Arguments) {
  TRY(const Disk disk, Disk::enter());
  return export_changes(root(), disk.upper(), standard_output());
}

Result<> take_changes(Arguments) { return import_changes(root(), standard_input()); }

Result<> make_account(Arguments arguments) { return add_account(root(), arguments[0]); }

Result<> make_own_directory(Arguments arguments) {
  TRY(const std::string made, make_directory_for(root(), arguments[0], arguments[1]));
  return write_all(standard_output(), made);
}

Result<> seal(Arguments) {
  TRY(const std::string text, read_all(standard_input(), kMiB, "a template's defaults"));
  TRY(const RunDefaults defaults, parse_run_defaults(text));
  TRY(const Disk disk, Disk::enter());
  TRY(disk.write_defaults(root(), defaults));
  return disk.freeze();
}

struct Call {
  std::string_view name;
  size_t least_arguments;
  Result<> (*run)(Arguments);
};

constexpr auto kCalls = std::to_array<Call>({
    {"find-login", 1, find_login},
    {"resolve", 2, resolve},
    {"add-layer", 4, add_layer},
    {"add-archive", 0, add_archive},
    {"adopt-image", 0, adopt_image},
    {"copy-in", 6, copy_files_in},
    {"copy-out", 1, copy_files_out},
    {"export-changes", 0, give_changes},
    {"import-changes", 0, take_changes},
    {"add-account", 1, make_account},
    {"make-directory", 2, make_own_directory},
    {"seal", 0, seal},
});

}  // namespace

Result<> run_call(std::span<const std::string> words) {
  const auto call = words.empty() ? kCalls.end() : std::ranges::find(kCalls, words[0], &Call::name);
  if (call == kCalls.end() || words.size() <= call->least_arguments) {
    return fail(Code::kInvalid, "that is not a call of airlock-builder");
  }
  return call->run(words.subspan(1));
}

}  // namespace airlock::builder
