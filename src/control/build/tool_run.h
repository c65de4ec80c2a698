// One run of airlock-builder: see model/builder_calls.h.
#pragma once

#include <string>
#include <vector>

#include "control/build/workbench.h"
#include "control/templates/uploads.h"

namespace airlock::control {

// Its output, which must be short. It is given `input`, if there is any.
Task<Result<std::string>> run_tool(Workbench& builder, std::vector<std::string> arguments,
                                   ByteSource input = {});

// Its output as it comes, with any failure in place of the end. The VM stays for as long as this does.
Task<Result<ByteSource>> stream_from_tool(Workbench& builder, std::vector<std::string> arguments);

// What its end means, given the last of its standard error.
Result<> outcome_of_tool(const agent::Exit& exit, std::string_view words);

}  // namespace airlock::control
