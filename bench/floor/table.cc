#include "bench/floor/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

namespace airlock::bench {

double in_ms(Duration duration) { return std::chrono::duration<double, std::milli>{duration}.count(); }

double percentile_ms(Samples samples, size_t percent) {
  std::ranges::sort(samples);
  return in_ms(samples[(samples.size() * percent + 99) / 100 - 1]);
}

double median_ms(const Samples& samples) { return percentile_ms(samples, 50); }

std::string spread(const Samples& samples) {
  const size_t tail = samples.size() >= 200 ? 99 : 90;
  return fmt::format("{:.1f} (p{} {:.1f})", median_ms(samples), tail, percentile_ms(samples, tail));
}

Difference difference_of_pairs(const Samples& subject, const Samples& floor) {
  Samples extras(subject.size());
  std::ranges::transform(subject, floor, extras.begin(), std::minus{});
  return {
      .median_ms = median_ms(extras),
      .margin_ms = 1.57 * (percentile_ms(extras, 75) - percentile_ms(extras, 25)) / std::sqrt(extras.size())};
}

std::string verdict(bool met, const std::string& target) { return target + (met ? ": met" : ": MISSED"); }

void print_table(std::vector<Row> rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  Row rule;
  for (const size_t width : widths) rule.emplace_back(width, '-');
  rows.insert(rows.begin() + 1, rule);
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) fmt::print("| {:<{}} ", row[i], widths[i]);
    fmt::print("|\n");
  }
  fmt::print("\n");
}

}  // namespace airlock::bench
