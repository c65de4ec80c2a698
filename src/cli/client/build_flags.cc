#include "cli/client/build_flags.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

#include "base/crypto.h"
#include "base/text.h"
#include "cli/client/builds.h"
#include "cli/client/policy_flags.h"
#include "cli/client/sandbox_flags.h"
#include "model/egress/ascii.h"
#include "model/template_ref.h"

namespace airlock::cli {
namespace {

constexpr size_t kPiece = 256 * kKiB;

Result<> check_combination(const BuildOptions& options) {
  const std::initializer_list<bool> sources{
      options.context.has_value(), options.image.has_value(),         options.archive.has_value(),
      !options.packages.empty(),   options.from_template.has_value(), options.from_snapshot.has_value()};
  if (std::ranges::count(sources, true) != 1) {
    return fail(
        Code::kInvalid,
        "give exactly one of CONTEXT, --image, --archive, --packages, --from-template and --from-snapshot");
  }
  if (!options.context && (options.file || options.target || !options.arguments.empty()))
    return fail(Code::kInvalid, "--file, --target and --build-arg are for a Dockerfile, and need a CONTEXT");
  if (!options.context && options.tags.empty())
    return fail(Code::kInvalid, "name the template with -t NAME[:TAG]");
  const std::initializer_list<bool> readers{options.file == "-", options.policy.file == "-",
                                            options.login.password_on_input};
  if (std::ranges::count(readers, true) > 1)
    return fail(Code::kInvalid,
                "only one of -f -, --policy - and --registry-password-stdin can have standard input");
  if (options.login.user && !options.registry && !options.image)
    return fail(Code::kInvalid, "say which registry the login is for, with --registry HOST");
  if (options.registry && !options.login.user)
    return fail(Code::kInvalid, "--registry needs --registry-user");
  return {};
}

// JSON would carry other bytes as U+FFFD, and the build would go on with a value that nobody gave.
Result<> check_utf8(std::string_view flag, std::string_view text) {
  if (to_valid_utf8(text) != text) return fail(Code::kInvalid, "{} must be UTF-8", flag);
  return {};
}

Result<> add_target(json::object& fields, const BuildOptions& options) {
  Words references = options.tags;
  if (references.empty()) {
    std::error_code ignored;
    references.push_back(
        egress::lowered(std::filesystem::canonical(*options.context, ignored).filename().native()));
  }
  json::array tags;
  for (const std::string& text : references) {
    const auto reference = TemplateRef::parse(text);
    if (!reference && options.tags.empty())
      return fail(Code::kInvalid, "name the template with -t NAME[:TAG]");
    if (!reference) return while_doing("-t", reference.error());
    if (reference->tag.empty()) return fail(Code::kInvalid, "-t takes NAME or NAME:TAG, and no digest");
    if (text_of(fields.emplace("name", reference->name).first->value()) != reference->name)
      return fail(Code::kInvalid, "each -t must have the same NAME; only their tags may differ");
    if (std::ranges::count(tags, json::value(reference->tag)) == 0) tags.emplace_back(reference->tag);
  }
  fields["tags"] = std::move(tags);
  return {};
}

// As in Docker, a name alone passes on this process's own value, if it has one.
Result<Environment> read_arguments(const Words& texts) {
  Environment arguments;
  for (const std::string& text : texts) {
    const std::string name = text.substr(0, text.find('='));
    if (name.empty()) return fail(Code::kInvalid, "--build-arg takes KEY=VALUE, or KEY");
    const char* const value = name == text ? std::getenv(name.c_str()) : &text[name.size() + 1];
    if (value == nullptr) continue;
    TRY(check_utf8("--build-arg " + name, value));
    arguments[name] = value;
  }
  return arguments;
}

Result<dockerfile::Plan> plan_dockerfile(const BuildOptions& options) {
  dockerfile::Request request{.context = *options.context, .target = options.target.value_or("")};
  TRY(request.arguments, read_arguments(options.arguments));
  if (options.file != "-") request.file = options.file.value_or(request.context / "Dockerfile");
  TRY(request.text, options.file == "-" ? Loop{}.run(read_all_input(dockerfile::kLargestFile))
                                        : read_file(request.file, dockerfile::kLargestFile));
  return dockerfile::make_plan(request);
}

// It is read twice, for its digest and then to send it, so a pipe will not do.
Result<dockerfile::Upload> describe_archive(const Path& path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error == std::errc::not_supported)
    return fail(Code::kInvalid, "{} is not a regular file", path.native());
  if (error) return system_failure(error.value(), path.native());
  TRY(const std::string digest, sha256_of_file(path));
  TRY(Fd opened, open_file(path, O_RDONLY));
  dockerfile::Reader reader = [file = std::make_shared<Fd>(std::move(opened)),
                               buffer = std::string(kPiece, '\0')]() mutable -> Result<std::string_view> {
    TRY(const size_t count, read_some(*file, buffer));
    return std::string_view{buffer.data(), count};
  };
  return dockerfile::Upload{
      .key = "sha256:" + digest, .size = size, .open = [reader = std::move(reader)] { return reader; }};
}

recipe::Packages read_packages(const Words& lists) {
  recipe::Packages packages;
  for (std::string list : lists) {
    std::ranges::replace_if(list, [](char c) { return c == ' ' || c == '\n' || c == '\r'; }, ',');
    for (const std::string_view name : split(list, ',')) {
      if (!name.empty()) packages.names.emplace_back(name);
    }
  }
  return packages;
}

Result<dockerfile::Plan> plan_source(const BuildOptions& options) {
  dockerfile::Plan plan;
  recipe::Source& source = plan.recipe.stages.emplace_back().source;
  if (options.image) source = ImageSource{.reference = *options.image};
  if (options.from_template) source = recipe::OtherTemplate{*options.from_template};
  if (options.from_snapshot) source = SnapshotId{};
  if (!options.packages.empty()) source = read_packages(options.packages);
  if (options.archive) {
    TRY(dockerfile::Upload upload, describe_archive(*options.archive));
    source = recipe::Archive{upload.key};
    plan.uploads.push_back(std::move(upload));
  }
  return plan;
}

// As in a Dockerfile, a JSON array of strings is an argv, and anything else is for the shell.
Result<> set_command(Words& argv, std::string_view flag, const std::optional<std::string>& text) {
  if (!text) return {};
  TRY(check_utf8(flag, *text));
  const json::value parsed = parse_json(*text).value_or(nullptr);
  argv.clear();
  if (parsed.is_array() && std::ranges::all_of(items_of(parsed), &json::value::is_string)) {
    std::ranges::transform(items_of(parsed), std::back_inserter(argv), text_of);
  } else if (!text->empty()) {
    argv = {"/bin/sh", "-c", *text};
  }
  return {};
}

Result<std::string> registry_of(const BuildOptions& options) {
  if (!options.registry) {
    TRY(const ImageRef image, ImageRef::parse(*options.image, "--image"));
    return image.registry;
  }
  // A word with no dot and no port would be read as a user of Docker Hub.
  const auto image = ImageRef::parse(*options.registry + "/any/image");
  if (!image || image->repository != "any/image")
    return fail(Code::kInvalid,
                "--registry takes a host as an image's name has it, such as ghcr.io or docker.io");
  return image->registry;
}

}  // namespace

Result<> lend_login(Recipe& recipe, const RegistryLogin& login, std::string_view registry) {
  bool is_used = false;
  for (recipe::Stage& stage : recipe.stages) {
    auto* const source = std::get_if<ImageSource>(&stage.source);
    if (source == nullptr) continue;
    TRY(const ImageRef image, ImageRef::parse(source->reference));
    if (image.registry != registry) continue;
    source->login = login;
    is_used = true;
  }
  if (!is_used) return fail(Code::kInvalid, "the login is for {}, but no image comes from there", registry);
  return {};
}

Result<Submission> describe_build(const BuildOptions& options) {
  TRY(check_combination(options));
  Submission submission;
  TRY(submission.fields["resources"], describe_resources(options.resources));
  if (!options.policy.empty()) {
    TRY(submission.fields["network_policy"], describe_policy(options.policy));
  }
  TRY(submission.plan, options.context ? plan_dockerfile(options) : plan_source(options));
  TRY(add_target(submission.fields, options));

  Recipe& recipe = submission.plan.recipe;
  recipe.force = options.no_cache;
  recipe.pull = options.pull;
  TRY(set_command(recipe.startup.start, "--start", options.start));
  TRY(set_command(recipe.startup.ready, "--ready", options.ready));
  TRY(const auto login, read_login(options.login));
  if (login) {
    TRY(const std::string registry, registry_of(options));
    TRY(lend_login(recipe, *login, registry));
  }
  return submission;
}

}  // namespace airlock::cli
