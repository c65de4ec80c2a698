#include "cli/options/spelling.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "model/egress/ascii.h"

namespace airlock::cli {
namespace {

// A slip is a letter that is missing, extra or wrong, or two that have changed places.
size_t count_slips(std::string_view typed, std::string_view name) {
  // Each row is for one more letter of `typed`, and has a count for each start of `name`.
  std::vector<size_t> row(name.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> last = row;
  std::vector<size_t> before_last = row;
  for (size_t i = 1; i <= typed.size(); ++i) {
    before_last = std::exchange(last, row);
    row[0] = i;
    for (size_t j = 1; j <= name.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (typed[i - 1] == name[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && typed[i - 1] == name[j - 2] && typed[i - 2] == name[j - 1])
        row[j] = std::min(row[j], before_last[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string likely_meant(std::string_view typed, const std::vector<std::string>& names) {
  enum class Kinship { kSlip, kPart, kNone };
  std::tuple<Kinship, size_t, std::string> best{Kinship::kNone, 0, ""};
  for (const std::string& name : names) {
    const size_t distance = count_slips(egress::lowered(typed), name);
    if (distance <= std::max<size_t>(2, name.size() / 4) && distance < name.size() - 1) {
      best = std::min(best, {Kinship::kSlip, distance, name});
    } else if (typed.size() >= 3 && (typed.contains(name) || name.contains(typed))) {
      best = std::min(best, {Kinship::kPart, distance, name});
    }
  }
  return std::get<std::string>(best);
}

}  // namespace airlock::cli
