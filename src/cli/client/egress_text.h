// The egress log, and policies, in words for people. The guest chose much of what a log holds.
#pragma once

#include <boost/json/value.hpp>
#include <string>
#include <vector>

#include "model/egress/document.h"

namespace airlock::cli {

inline constexpr size_t kMostRefusalsShown = 10;

// Lines of a table, made printable. The columns are fixed, so that it can be printed as it grows.
std::string log_heading();
std::string format_log_entry(const boost::json::value& entry);

// "--allow RULE ...", quoted for a shell. Empty if the document allows nothing, or says more than such flags.
std::string allow_flags(const egress::Document& document);

// One line for each host, port and reason that was refused or failed, and past kMostRefusalsShown of those
// one that counts the rest. Not yet made printable.
std::vector<std::string> summarise_refusals(const boost::json::array& log);

}  // namespace airlock::cli
