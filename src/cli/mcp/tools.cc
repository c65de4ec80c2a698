#include "cli/mcp/tools.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace airlock::cli::mcp {
namespace {

constexpr int64_t kUsualSeconds = 120;

struct Parameter {
  const char* name;
  const char* meaning;
  bool is_required = false;
  std::optional<std::pair<int64_t, int64_t>> range{};  // For a whole number; the rest are strings.
};

enum class Effect { kReads, kAdds, kChanges, kRuns };

using Outcome = Task<Result<json::object>>;

struct Tool {
  const char* name;
  const char* meaning;
  Effect effect;
  std::vector<Parameter> parameters;
  Outcome (*call)(Means, json::value arguments);
};

// Models also write 30.0 and "30".
std::optional<int64_t> whole_number(const json::value& value) {
  if (!value.is_double()) return parse_number<int64_t>(text_of(value));
  const double number = value.get_double();
  if (std::trunc(number) != number || std::abs(number) > 1e15) return std::nullopt;
  return static_cast<int64_t>(number);
}

std::string text(const json::value& arguments, std::string_view key) {
  return text_of(field(arguments, key));
}

std::string sandbox_in(const json::value& arguments) {
  return field(arguments, "sandbox").is_null() ? kFirstSandbox : text(arguments, "sandbox");
}

Outcome run(Means means, json::value arguments) {
  ShellCommand command{.text = text(arguments, "command"),
                       .limit{whole_number(field(arguments, "timeout_seconds")).value_or(kUsualSeconds)}};
  if (const std::string directory = text(arguments, "cwd"); !directory.empty()) command.directory = directory;
  CO_TRY(auto sandbox, co_await means.estate.find(sandbox_in(arguments)));
  co_return co_await run_command(means.api, std::move(sandbox), std::move(command), means.withdrawal);
}

Outcome read(Means means, json::value arguments) {
  CO_TRY(const auto sandbox, co_await means.estate.find(sandbox_in(arguments)));
  co_return co_await read_guest_file(means.api, sandbox->id, text(arguments, "path"),
                                     whole_number(field(arguments, "offset")).value_or(0));
}

Outcome write(Means means, json::value arguments) {
  CO_TRY(const auto sandbox, co_await means.estate.find(sandbox_in(arguments)));
  co_return co_await write_guest_file(means.api, sandbox->id, text(arguments, "path"),
                                      text(arguments, "content"));
}

Outcome list_files(Means means, json::value arguments) {
  CO_TRY(const auto sandbox, co_await means.estate.find(sandbox_in(arguments)));
  const std::string path = text(arguments, "path");
  co_return co_await list_guest_files(means.api, sandbox->id, path.empty() ? "." : path);
}

Outcome say_when_done(Task<Result<>> work, std::string words) {
  CO_TRY(co_await std::move(work));
  co_return text_result({words});
}

Outcome checkpoint(Means means, json::value arguments) {
  return say_when_done(means.estate.checkpoint(sandbox_in(arguments), text(arguments, "name")), "Saved.");
}

Outcome roll_back(Means means, json::value arguments) {
  return say_when_done(means.estate.roll_back(sandbox_in(arguments), text(arguments, "name")),
                       "Rolled back.");
}

Outcome fork(Means means, json::value arguments) {
  return say_when_done(means.estate.fork(sandbox_in(arguments), text(arguments, "name")), "Forked.");
}

Outcome create(Means means, json::value arguments) {
  return say_when_done(means.estate.create(text(arguments, "name")), "Created.");
}

Outcome remove(Means means, json::value arguments) {
  return say_when_done(means.estate.remove(text(arguments, "name")), "Deleted.");
}

Outcome list_own(Means means, json::value) {
  json::object data;
  json::array& sandboxes = data["sandboxes"].emplace_array();
  for (const auto& [name, held] : means.estate.all()) {
    json::array checkpoints;
    for (const auto& [label, _] : held->checkpoints) checkpoints.emplace_back(label);
    sandboxes.push_back(json::object{{"name", name}, {"checkpoints", std::move(checkpoints)}});
  }
  co_return data_result(std::move(data));
}

std::vector<Tool> make_tools() {
  const Parameter sandbox{"sandbox", "Which sandbox; by default main, which is made on first use."};
  const Parameter path{"path", "Absolute, or from the home directory.", true};
  const Parameter new_name{"name", "A name for the new sandbox: letters, digits, '-', '_' and '.'.", true};
  return {
      {"run",
       "Run a shell command in a sandbox, and get its exit code and the start and end of its output. "
       "Each call has a new shell with no input; files stay. To leave a program running, end with: "
       ">log 2>&1 &",
       Effect::kRuns,
       {{"command", "For bash, or for sh where there is none.", true},
        {"cwd", "Where to start; by default the home directory."},
        {"timeout_seconds", "When to kill it; by default 120.", false, {{1, 3600}}},
        sandbox},
       run},
      {"read_file",
       "Read 48 KiB of a text file in a sandbox, or see a PNG, JPEG, GIF or WebP image.",
       Effect::kReads,
       {path, {"offset", "The first byte to read.", false, {{0, int64_t{1} << 40}}}, sandbox},
       read},
      {"write_file",
       "Make or replace a text file in a sandbox, and the directories above it.",
       Effect::kChanges,
       {path, {"content", "All of its text.", true}, sandbox},
       write},
      {"list_files",
       "List a directory in a sandbox.",
       Effect::kReads,
       {{"path", "By default the home directory."}, sandbox},
       list_files},
      {"checkpoint",
       "Save a sandbox's files, memory and processes, to roll back to. It is quick: do it before a risky "
       "step.",
       Effect::kChanges,
       {{"name", "What to call it. It replaces a checkpoint of that name.", true}, sandbox},
       checkpoint},
      {"rollback",
       "Return a sandbox to one of its checkpoints. All that has happened in it since is lost.",
       Effect::kChanges,
       {{"name", "The checkpoint.", true}, sandbox},
       roll_back},
      {"fork",
       "Copy a sandbox with its files, memory and processes, to try something without touching the original.",
       Effect::kAdds,
       {new_name, sandbox},
       fork},
      {"create_sandbox", "Make one more sandbox, a fresh one.", Effect::kAdds, {new_name}, create},
      {"delete_sandbox",
       "Delete a sandbox, with its files and its checkpoints.",
       Effect::kChanges,
       {{"name", "The sandbox.", true}},
       remove},
      {"list_sandboxes", "List your sandboxes and their checkpoints.", Effect::kReads, {}, list_own},
  };
}

const std::vector<Tool>& tools() {
  static const std::vector<Tool> kTools = make_tools();
  return kTools;
}

const Tool& tool_of(const Call& call) { return *std::ranges::find(tools(), call.tool, &Tool::name); }

json::object schema_of(const Tool& tool) {
  json::object properties;
  json::array required;
  for (const Parameter& parameter : tool.parameters) {
    json::object property{{"type", parameter.range ? "integer" : "string"},
                          {"description", parameter.meaning}};
    if (parameter.range) {
      property["minimum"] = parameter.range->first;
      property["maximum"] = parameter.range->second;
    }
    properties[parameter.name] = std::move(property);
    if (parameter.is_required) required.emplace_back(parameter.name);
  }
  return {{"type", "object"},
          {"properties", std::move(properties)},
          {"required", std::move(required)},
          {"additionalProperties", false}};
}

Result<> check_value(const Parameter& parameter, const json::value& value) {
  if (value.is_null())
    return parameter.is_required ? invalid_field(parameter.name, "is required") : Result<>{};
  if (!parameter.range)
    return value.is_string() ? Result<>{} : invalid_field(parameter.name, "must be a string");
  const auto [least, most] = *parameter.range;
  if (const auto number = whole_number(value); number && *number >= least && *number <= most) return {};
  return invalid_field(parameter.name, fmt::format("must be a whole number from {} to {}", least, most));
}

}  // namespace

json::array describe_tools() {
  json::array all;
  for (const Tool& tool : tools()) {
    all.push_back(json::object{{"name", tool.name},
                               {"description", tool.meaning},
                               {"inputSchema", schema_of(tool)},
                               {"annotations",
                                {{"readOnlyHint", tool.effect == Effect::kReads},
                                 {"destructiveHint", tool.effect >= Effect::kChanges},
                                 {"openWorldHint", tool.effect == Effect::kRuns}}}});
  }
  return all;
}

Result<> check_arguments(const Call& call) {
  const Tool& tool = tool_of(call);
  for (const auto& argument : call.arguments) {
    const std::string_view key = argument.key();
    if (std::ranges::count(tool.parameters, key, &Parameter::name) > 0) continue;
    std::string known;
    for (const Parameter& parameter : tool.parameters)
      known += fmt::format("{}{}", known.empty() ? "" : ", ", parameter.name);
    return fail(Code::kInvalid, "{} has no argument {}; it takes: {}", tool.name, key.substr(0, 100),
                known.empty() ? "none" : known);
  }
  for (const Parameter& parameter : tool.parameters) {
    const json::value* const value = call.arguments.if_contains(parameter.name);
    TRY(check_value(parameter, value != nullptr ? *value : json::value{}));
  }
  return {};
}

Task<Result<json::object>> call_tool(Means means, Call call) {
  CO_TRY(check_arguments(call));
  co_return co_await tool_of(call).call(means, std::move(call.arguments));
}

}  // namespace airlock::cli::mcp
