// From the options of `run`, `create`, `fork` and `mcp` to what is sent to the server.
#pragma once

#include "cli/client/api_client.h"

namespace airlock::cli {

Result<json::object> describe_resources(const ResourceOptions& options);

// The body of a fork, or of a create. Both block, to read the files that the options name.
Result<json::object> describe_settings(const SettingsOptions& options);
Result<json::value> describe_sandbox(const SandboxOptions& options);

// That body, with its snapshot's id in the place of what was typed, or once its image is built.
Task<Result<json::value>> resolve_origin(ApiClient& api, json::value body, bool pull);

}  // namespace airlock::cli
