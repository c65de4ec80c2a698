// Secrets on their way to the server. No error here shows any of a value.
#pragma once

#include "cli/client/api_client.h"

namespace airlock::cli {

std::string secret_path(std::string_view name);

// Without the line ends and the byte order mark that a file or a shell adds. An error names `source`.
Result<std::string> secret_value_from(std::string_view text, std::string_view source);

// Makes it or rotates it, and gives the API's Secret.
Task<Result<json::value>> store_secret(ApiClient& api, std::string name, std::string value);

}  // namespace airlock::cli
