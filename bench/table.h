// Samples as text, and text as Markdown tables.
#pragma once

#include <string>
#include <vector>

#include "base/units.h"

namespace airlock::bench {

using Row = std::vector<std::string>;
using Samples = std::vector<Duration>;

double in_ms(Duration duration);
double percentile_ms(Samples samples, size_t percent);  // By nearest rank.
double median_ms(const Samples& samples);

// The median and a tail, in milliseconds.
std::string spread(const Samples& samples);

std::string verdict(bool met, const std::string& target);

// The first row is the heading.
void print_table(std::vector<Row> rows);

}  // namespace airlock::bench
