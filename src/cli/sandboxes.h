// Naming, making and deleting sandboxes, for the commands that share those steps.
#pragma once

#include "cli/api_client.h"

namespace airlock::cli {

std::string sandbox_path(std::string_view id);

// Every page of the sandboxes that pass `filters`, newest first.
Task<Result<json::array>> list_sandboxes(ApiClient& api, std::vector<http::Field> filters);

// The id for a whole id, else for a name, else for the start of an id. kNotFound if there is none.
Task<Result<std::string>> find_sandbox(ApiClient& api, std::string reference);

// The body of a create. Blocks, to read the environment files.
Result<json::value> describe_sandbox(const SandboxOptions& options);

// Waits until the operation of an OperationHandle has succeeded, or gives the reason why it did not.
Task<Result<>> finish_operation(ApiClient& api, json::value handle);

Task<Result<>> delete_sandbox(ApiClient& api, std::string id);

}  // namespace airlock::cli
