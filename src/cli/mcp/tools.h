// The tools that an agent is offered. One table gives their schemas, and the checks of their arguments.
#pragma once

#include "cli/mcp/protocol.h"
#include "cli/mcp/work.h"

namespace airlock::cli::mcp {

struct Means {
  ApiClient& api;
  Estate& estate;
  Withdrawal& withdrawal;
};

json::array describe_tools();

// An argument that the tool does not have is an error: the model may believe that it has an effect.
Result<> check_arguments(const Call& call);

Task<Result<json::object>> call_tool(Means means, Call call);

}  // namespace airlock::cli::mcp
