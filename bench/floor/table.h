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

// The median of the differences between samples that were taken in pairs, with its 95% interval as a notched
// box plot estimates it. For a target that is small beside an emulated guest's noise.
struct Difference {
  double median_ms = 0;
  double margin_ms = 0;
};
Difference difference_of_pairs(const Samples& subject, const Samples& floor);

std::string verdict(bool met, const std::string& target);

// The first row is the heading.
void print_table(std::vector<Row> rows);

}  // namespace airlock::bench
