#pragma once

#include "bench/floor/measure.h"

namespace airlock::bench {

void print_machine(const NodeInfo& node);

// Prints Markdown tables.
void print_report(const Plan& plan, const Results& results);

}  // namespace airlock::bench
