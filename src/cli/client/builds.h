// Following builds, for the commands that start one or have to wait for one.
#pragma once

#include "cli/client/api_client.h"
#include "cli/console.h"
#include "model/image_ref.h"

namespace airlock::cli {

std::string build_path(std::string_view id);

// Gives the Build once it has ended, however it did, and meanwhile each line of its log to `show`.
using LineSink = std::function<Task<Result<>>(json::value)>;
Task<Result<json::value>> follow_build(ApiClient& api, std::string id, LineSink show);

// Shows the log on standard error. An error unless the build ends as ready: it names the step.
Task<Result<json::value>> finish_build(ApiClient& api, std::string id);

std::string format_build_line(const json::value& line);
std::string describe_end(const json::value& build);

// Asks for a build that others may share, and finishes it unless it is ready; then `notice` comes first.
Task<Result<>> ensure_built(ApiClient& api, json::value request, std::string notice);

// Posts `body`. If a built-in template has to be built first, follows that build and posts again; a signal
// that `interrupts` notes ends the wait with an error.
Task<Result<json::value>> post_once_built(ApiClient& api, std::string target, json::value body,
                                          Interrupts* interrupts = nullptr);

// Nothing if the options ask for none. Blocks, to read standard input.
Result<std::optional<RegistryLogin>> read_login(const LoginOptions& options);

}  // namespace airlock::cli
