// template: its verbs other than build.
#include <algorithm>

#include "base/text.h"
#include "cli/client/builds.h"
#include "cli/client/sandboxes.h"
#include "cli/console.h"
#include "cli/text_formats.h"
#include "model/template_ref.h"

namespace airlock::cli {
namespace {

constexpr size_t kShortDigest = 19;  // "sha256:" and the twelve digits that a reference needs.
constexpr size_t kShortBuildId = 12;

std::string template_path(std::string_view name) { return "/v1/templates/" + http::escape(name); }

std::string tag_path(std::string_view name, std::string_view tag) {
  return fmt::format("{}/tags/{}", template_path(name), http::escape(tag));
}

Row variant_row(const std::string& name, const json::value& variant) {
  const std::string reference = text_of(field(variant, "reference"));
  const json::value& resources = field(variant, "resources");
  const auto number = [](const json::value& value) {
    return parse_number<uint64_t>(text_of(value)).value_or(0);
  };
  return {name,
          reference.substr(reference.find(':') + 1),
          text_of(field(variant, "content_hash")).substr(0, kShortDigest),
          format_bytes(number(field(variant, "artifact_size_bytes"))),
          text_of(field(resources, "vcpu")),
          format_bytes(number(field(resources, "memory_mib")) * kMiB),
          time_of(field(variant, "built_at"))};
}

Task<Result<int>> show_templates(ApiClient& api, TemplateCommand options) {
  CO_TRY(const json::array templates, co_await list_all(api, "/v1/templates"));
  if (options.as_json) co_return co_await print(format_json(templates));
  std::string names;
  std::vector<Row> rows{{"NAME", "TAG", "DIGEST", "SIZE", "CPUS", "MEMORY", "BUILT"}};
  for (const json::value& item : templates) {
    const std::string name = text_of(field(item, "name"));
    const auto variants = items_of(field(item, "variants"));
    names += printable(name) + '\n';
    if (variants.empty()) rows.push_back({name, "", "", "", "", "", ""});
    for (const json::value& variant : variants) rows.push_back(variant_row(name, variant));
  }
  co_return co_await print(options.quiet ? names : format_table(std::move(rows)));
}

Task<Result<int>> add_tags(ApiClient& api, TemplateCommand options) {
  CO_TRY(const TemplateRef source, TemplateRef::parse(options.operands[0]));
  const std::string prefix = source.name + ':';
  json::object body;
  body["to"] = source.tag.empty() ? source.digest_prefix : source.tag;
  json::value changed;
  for (std::string_view tag : std::span{options.operands}.subspan(1)) {
    if (tag.starts_with(prefix)) tag.remove_prefix(prefix.size());
    if (tag.contains(':'))
      co_return fail(Code::kInvalid, "{} is no tag of {}; tags stay within a template", tag, source.name);
    CO_TRY(changed, co_await api.call("PUT", tag_path(source.name, tag), body));
    if (!options.as_json) std::ignore = co_await print(printable(prefix + std::string{tag}) + '\n');
  }
  co_return co_await print(options.as_json ? format_json(changed) : "");
}

Task<Result<>> remove_tag(ApiClient& api, std::string reference) {
  CO_TRY(const TemplateRef parsed, TemplateRef::parse(reference));
  if (reference != parsed.name + ':' + parsed.tag) co_return fail(Code::kInvalid, "untag takes NAME:TAG");
  CO_TRY(co_await api.call("DELETE", tag_path(parsed.name, parsed.tag)));
  co_return Result<>{};
}

Task<Result<>> remove_template(ApiClient& api, std::string name) {
  if (name.contains(':')) co_return fail(Code::kInvalid, "rm deletes a whole template; untag removes a tag");
  CO_TRY(co_await api.call("DELETE", template_path(name)));
  co_return Result<>{};
}

Task<Result<>> cancel_build(ApiClient& api, std::string reference) {
  CO_TRY(const std::string id, co_await find_build(api, std::move(reference)));
  CO_TRY(const json::value build, co_await api.call("POST", build_path(id) + ":cancel"));
  if (field(build, "state") == "cancelled") co_return Result<>{};
  co_return fail(Code::kConflict, "it had already ended as {}", text_of(field(build, "state")));
}

// Goes on past an operand that fails, and prints each of the others.
template <Task<Result<>> (*kAct)(ApiClient&, std::string)>
Task<Result<int>> for_each(ApiClient& api, TemplateCommand options) {
  int status = 0;
  for (const std::string& operand : options.operands) {
    if (const auto done = co_await kAct(api, operand)) {
      std::ignore = co_await print(printable(operand) + '\n');
    } else {
      complain(fmt::format("{}: {}", operand, done.error().message));
      status = 1;
    }
  }
  co_return status;
}

Task<Result<int>> show_builds(ApiClient& api, TemplateCommand options) {
  std::vector<http::Field> filters;
  if (!options.operands.empty()) filters.push_back({.name = "name", .value = options.operands[0]});
  CO_TRY(const json::array builds, co_await list_all(api, "/v1/builds", std::move(filters)));
  if (options.as_json || options.quiet)
    co_return co_await print(options.as_json ? format_json(builds) : format_ids(builds));
  std::vector<Row> rows{{"ID", "TEMPLATE", "STATE", "CREATED", "DIGEST", "STEP"}};
  rows.reserve(builds.size() + 1);
  for (const json::value& build : builds) {
    rows.push_back({text_of(field(build, "id")).substr(0, kShortBuildId), text_of(field(build, "name")),
                    text_of(field(build, "state")), time_of(field(build, "created_at")),
                    text_of(field(build, "digest")).substr(0, kShortDigest),
                    text_of(field(field(build, "error"), "step"))});
  }
  co_return co_await print(format_table(std::move(rows)));
}

Task<Result<int>> show_log(ApiClient& api, TemplateCommand options) {
  CO_TRY(const std::string id, co_await find_build(api, options.operands[0]));
  const auto format = options.as_json ? format_json : format_build_line;
  if (options.follow) {
    CO_TRY(co_await follow_build(api, id,
                                 [format](const json::value& line) { return write_output(format(line)); }));
    co_return 0;
  }
  CO_TRY(const json::array lines,
         co_await list_all(api, build_path(id) + "/logs", {{.name = "limit", .value = "1000"}}));
  if (options.as_json) co_return co_await print(format_json(lines));
  std::string text;
  for (const json::value& line : lines) text += format(line);
  co_return co_await print(std::move(text));
}

struct Verb {
  std::string_view name;
  std::string_view operands;
  size_t least = 0;
  size_t most = 0;
  Task<Result<int>> (*run)(ApiClient&, TemplateCommand) = nullptr;
};

constexpr Verb kVerbs[] = {
    {"ls", "no operand", 0, 0, show_templates},
    {"tag", "NAME[:TAG] TAG...", 2, SIZE_MAX, add_tags},
    {"untag", "NAME:TAG...", 1, SIZE_MAX, for_each<remove_tag>},
    {"rm", "NAME...", 1, SIZE_MAX, for_each<remove_template>},
    {"builds", "at most one NAME", 0, 1, show_builds},
    {"logs", "one BUILD", 1, 1, show_log},
    {"cancel", "BUILD...", 1, SIZE_MAX, for_each<cancel_build>},
};

}  // namespace

Result<int> manage_templates(const DataDirFlag& data_dir, const TemplateCommand& options) {
  const auto* const verb = std::ranges::find(kVerbs, options.verb, &Verb::name);
  if (verb == std::end(kVerbs))
    return fail(Code::kInvalid, "template takes build, ls, tag, untag, rm, builds, logs or cancel");
  if (options.operands.size() < verb->least || options.operands.size() > verb->most)
    return fail(Code::kInvalid, "template {} takes {}", verb->name, verb->operands);
  return with_api(data_dir, [&](ApiClient& api) { return verb->run(api, options); });
}

}  // namespace airlock::cli
