// Naming, making and changing sandboxes and snapshots, for the commands that share those steps.
#pragma once

#include "cli/client/api_client.h"

namespace airlock::cli {

inline constexpr size_t kShortSandboxId = 12;  // "sbx_" and eight digits.

std::string sandbox_path(std::string_view id);
std::string snapshot_path(std::string_view id);

// Every page.
Task<Result<json::array>> list_all(ApiClient& api, std::string path, std::vector<http::Field> filters = {});

// Likewise, newest first.
Task<Result<json::array>> list_sandboxes(ApiClient& api, std::vector<http::Field> filters);
Task<Result<json::array>> list_snapshots(ApiClient& api, std::optional<std::string> sandbox_id);

// The id for a whole id, else for a name, else for the start of an id. kNotFound if there is none, and
// kConflict if there are several.
Task<Result<std::string>> find_sandbox(ApiClient& api, std::string reference);

// The same, with labels for names. Among the snapshots of one sandbox, a label means the newest that has it.
Task<Result<std::string>> find_snapshot(ApiClient& api, std::string reference,
                                        std::optional<std::string> sandbox_id = {});

// The same, where a template's name means its newest build.
Task<Result<std::string>> find_build(ApiClient& api, std::string reference);

Result<json::object> describe_resources(const ResourceOptions& options);

// The body of a fork, or of a create. Both block, to read the files that the options name.
Result<json::object> describe_settings(const SettingsOptions& options);
Result<json::value> describe_sandbox(const SandboxOptions& options);

// That body, with its snapshot's id in the place of what was typed, or once its image is built.
Task<Result<json::value>> resolve_origin(ApiClient& api, json::value body, bool pull);

// The operation of an OperationHandle once it has succeeded, or the reason why it did not.
Task<Result<json::value>> finish_operation(ApiClient& api, json::value handle);

// Asks for an action, or a "delete", and finishes its operation. An error says what was being tried.
Task<Result<json::value>> perform(ApiClient& api, std::string id, std::string verb,
                                  json::value body = nullptr);

std::string time_of(const json::value& time);  // To the second, in UTC.
std::string format_ids(const json::array& items);

// To standard output. Gives the exit status of success.
Task<Result<int>> print(std::string text);

}  // namespace airlock::cli
