#pragma once

#include "bench/measure.h"

namespace airlock::bench {

void print_machine(const NodeInfo& node);

// Prints Markdown tables.
void print_report(const Plan& plan, const Results& results);

}  // namespace airlock::bench
