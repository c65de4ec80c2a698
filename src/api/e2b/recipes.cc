#include "api/e2b/recipes.h"

#include <algorithm>
#include <charconv>

#include "api/e2b/errors.h"
#include "api/e2b/names.h"
#include "api/e2b/network.h"
#include "model/template_ref.h"
#include "model/variables.h"

namespace airlock::api::e2b {
namespace {

// E2B runs each command in bash, as a login shell. An image may have only sh, and its /etc/profile may throw
// away the PATH that the steps have made.
constexpr const char* kLoginShell =
    R"sh(s=sh; command -v bash >/dev/null && s=bash; )sh"
    R"sh(exec $s -lc 'case :$PATH: in *:"$1":*) ;; *) PATH=$1:$PATH ;; esac; eval "set --; $2"' $s "$PATH" "$0")sh";

std::vector<std::string> in_shell(std::string command) {
  if (command.empty()) return {};
  return {"/bin/sh", "-c", kLoginShell, std::move(command)};
}

// In E2B's paths and names, a backslash is itself.
std::string as_word(std::string_view text) {
  std::string word;
  for (const char c : text) word.append(c == '\\' ? 2 : 1, c);
  return word;
}

Result<std::optional<uint32_t>> read_mode(const std::string& field, std::string_view text) {
  if (text.empty()) return std::nullopt;
  uint32_t mode = 0;
  const char* const last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, mode, 8);
  if (error != std::errc{} || end != last) return invalid_field(field, "must have an octal mode, or none");
  return mode;
}

Result<recipe::Action> read_action(JsonView step, const std::string& place) {
  const std::string type = step["type"].text();
  const std::string field = place + ".args";
  std::vector<std::string> args;
  std::ranges::transform(step["args"].items(), std::back_inserter(args), &JsonView::text);
  const auto needs = [&](size_t least, size_t most) -> Result<> {
    if (args.size() < least || args.size() > most) {
      return invalid_field(field, fmt::format("of {} must have {} to {} entries", type, least, most));
    }
    args.resize(most);
    return {};
  };

  if (type == "RUN") {
    TRY(needs(1, 2));
    return recipe::Run{.argv = in_shell(args[0].empty() ? ":" : args[0]), .user = args[1]};
  }
  if (type == "COPY") {
    TRY(needs(2, 4));
    TRY(const auto mode, read_mode(field, args[3]));
    if (step["filesHash"].text().empty()) return invalid_field(place + ".filesHash", "is required for COPY");
    return recipe::Copy{.from = recipe::FromUpload{step["filesHash"].text()},
                        .sources = {quote_variables(args[0])},
                        .destination = as_word(args[1]),
                        .owner = as_word(args[2]),
                        .mode = mode};
  }
  if (type == "ENV") {
    if (args.size() % 2 != 0) return invalid_field(field, "of ENV must be pairs of a name and a value");
    recipe::SetEnv set;
    for (size_t index = 0; index < args.size(); index += 2)
      set.words.emplace_back(args[index], args[index + 1]);
    return set;
  }
  if (type != "WORKDIR" && type != "USER") {
    return invalid_field(place + ".type",
                         fmt::format("is {}, which is none of RUN, COPY, ENV, WORKDIR and USER", type));
  }
  TRY(needs(1, 1));
  if (type == "WORKDIR") return recipe::SetDirectory{as_word(args[0])};
  return recipe::SetUser{.word = as_word(args[0]), .creates = true};
}

Result<std::optional<RegistryLogin>> read_login(JsonView registry) {
  if (!registry) return std::nullopt;
  const std::string type = registry["type"].text();
  if (type == "registry") return RegistryLogin{registry["username"].text(), registry["password"].text()};
  if (type == "gcp") return RegistryLogin{"_json_key", registry["serviceAccountJson"].text()};
  if (type != "aws") return invalid_field("fromImageRegistry.type", "must be registry or gcp");
  Failure failure = not_supported("fromImageRegistry of type aws");
  failure.error().message += "; log in as AWS, with the output of `aws ecr get-login-password`";
  return failure;
}

}  // namespace

Result<BuildTarget> read_target(JsonView body) {
  TRY(const TemplateName name, TemplateName::parse("name", body[body["name"] ? "name" : "alias"].text()));
  if (TemplateName{.name = name.name}.snapshot())
    return invalid_field("name", "must not look like a snapshot's id");
  BuildTarget target{
      .name = name.name,
      .resources = {.vcpu = body["cpuCount"].integer(), .memory_mib = body["memoryMB"].integer()}};
  TRY(target.tags, read_tags(body["tags"], name.name));
  if (name.tag && std::ranges::count(target.tags, swap_tag(*name.tag)) == 0) {
    target.tags.insert(target.tags.begin(), swap_tag(*name.tag));
  }
  if (target.tags.empty()) target.tags.emplace_back(kLatestTag);
  // A sandbox's disk begins empty, so all of it is free.
  const int64_t free_mib = body["minFreeDiskMb"].integer().value_or(0);
  if (free_mib > kDefaultResources.disk_mib) target.resources.disk_mib = free_mib;
  return target;
}

Result<Recipe> read_recipe(JsonView body) {
  const std::string image = body["fromImage"].text();
  const std::string other = body["fromTemplate"].text();
  if (!image.empty() && !other.empty())
    return invalid_field("fromImage", "must not be given with fromTemplate");

  recipe::Stage stage{.source = recipe::OtherTemplate{other.empty() ? "base" : other}};
  if (!image.empty()) {
    TRY(const ImageRef reference, ImageRef::parse(image, "fromImage"));
    TRY(auto login, read_login(body["fromImageRegistry"]));
    if (!reference.is_our_base()) {
      stage.source = ImageSource{.reference = image, .login = std::move(login)};
      stage.steps.push_back({.label = "base", .action = recipe::OfferUser{"user"}});
    }
  }
  size_t index = 0;
  for (const JsonView step : body["steps"].items()) {
    TRY(recipe::Action action, read_action(step, fmt::format("steps[{}]", index)));
    stage.steps.push_back({.label = std::to_string(++index),
                           .action = std::move(action),
                           .force = step["force"].boolean() == true});
  }
  // A build may reach what a sandbox of E2B's may by default.
  TRY(Egress egress, read_egress({}, {}));
  return Recipe{
      .stages = {std::move(stage)},
      .startup = {.start = in_shell(body["startCmd"].text()), .ready = in_shell(body["readyCmd"].text())},
      .network_policy = std::move(egress.policy),
      .force = body["force"].boolean() == true};
}

}  // namespace airlock::api::e2b
