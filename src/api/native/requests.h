// From a request's body to the model's values. Each body has already been checked against its schema.
#pragma once

#include <string>
#include <vector>

#include "api/json.h"
#include "model/command.h"
#include "model/sandbox.h"

namespace airlock::api::native {

struct FileWrite {
  std::string path;
  std::string data;
  bool append = false;
};

Result<SandboxSpec> read_sandbox_spec(JsonView body);
Result<ForkSpec> read_fork_spec(JsonView body);
Result<SandboxChange> read_sandbox_change(JsonView body);
Result<egress::Document> read_ceiling(JsonView body);
Result<CommandSpec> read_command_spec(JsonView body);
Result<CommandSpec> read_terminal_spec(JsonView body);
WatchSpec read_watch_spec(JsonView body);
std::optional<PtySize> read_terminal_size(JsonView size);
Result<std::optional<egress::Document>> read_network_policy(JsonView policy);
RequestedResources read_resources(JsonView resources);
Result<std::optional<uint32_t>> read_mode(const std::optional<std::string>& text, std::string_view field);

// The members `image` and `registry_login` of `object`.
ImageSource read_image(JsonView object);

// The member `data_base64` of `object`, decoded.
Result<std::string> read_data(JsonView object);

// kTooLarge if they come to more than `most_bytes`.
Result<std::vector<FileWrite>> read_file_writes(const std::vector<JsonView>& entries, size_t most_bytes);

}  // namespace airlock::api::native
