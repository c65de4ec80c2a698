// How much of its CPUs, memory and disk the guest uses.
#pragma once

#include <string_view>

#include "base/result.h"
#include "wire/guest.pb.h"

namespace airlock::guest {

Result<wire::Reply> report_usage();

// From the texts of /proc/stat and /proc/meminfo. What they lack is zero.
wire::Usage parse_usage(std::string_view stat, std::string_view meminfo);

}  // namespace airlock::guest
