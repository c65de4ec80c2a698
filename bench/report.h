#pragma once

#include "bench/measure.h"

namespace airlock::bench {

// Prints Markdown tables.
void print_report(const Plan& plan, const Results& results, const NodeInfo& node);

}  // namespace airlock::bench
