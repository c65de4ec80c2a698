// Finding and changing sandboxes and snapshots, for the commands that share those steps.
#pragma once

#include "cli/client/api_client.h"

namespace airlock::cli {

inline constexpr size_t kShortSandboxId = 12;  // "sbx_" and eight digits.

std::string sandbox_path(std::string_view id);
std::string snapshot_path(std::string_view id);

// All of them, newest first.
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

// The operation of an OperationHandle once it has succeeded, or the reason why it did not.
Task<Result<json::value>> finish_operation(ApiClient& api, json::value handle);

// Asks for an action, or a "delete", and finishes its operation. An error says what was being tried.
Task<Result<json::value>> perform(ApiClient& api, std::string id, std::string verb,
                                  json::value body = nullptr);

}  // namespace airlock::cli
