#include "vmm/compatibility.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace airlock::vmm {
namespace {

constexpr std::string_view kClockRate = "tsc-khz:";

std::optional<uint32_t> clock_rate_in(std::string_view word) {
  return word.starts_with(kClockRate) ? parse_number<uint32_t>(word.substr(kClockRate.size())) : std::nullopt;
}

bool will_do(std::string_view wanted, std::string_view offered) {
  const auto then = clock_rate_in(wanted);
  const auto now = clock_rate_in(offered);
  return then && now ? std::max(*then, *now) - std::min(*then, *now) <= *then / 200 : wanted == offered;
}

}  // namespace

std::string clock_rate_word(uint32_t khz) { return fmt::format("{}{}", kClockRate, khz); }

Result<> check_compatible(const VmmIdentity& captured, const VmmIdentity& here) {
  if (captured.isolation != here.isolation) {
    return fail(Code::kConflict, "it was captured at isolation {} by {}, and this server runs {}",
                name_of(captured.isolation), captured.version, name_of(here.isolation));
  }
  if (captured.machine != here.machine) {
    return fail(Code::kConflict, "it was captured on virtual hardware of revision {}, and this server has {}",
                captured.machine, here.machine);
  }
  const auto offered = split(here.host, ' ');
  auto lacking = split(captured.host, ' ');
  std::erase_if(lacking, [&](std::string_view wanted) {
    return std::ranges::any_of(offered, [&](std::string_view word) { return will_do(wanted, word); });
  });
  if (lacking.empty()) return {};
  lacking.resize(std::min<size_t>(lacking.size(), 8));
  return fail(Code::kConflict, "it was captured on another kind of CPU or host, and this one lacks {}",
              fmt::join(lacking, ", "));
}

}  // namespace airlock::vmm
