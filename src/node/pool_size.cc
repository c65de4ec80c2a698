#include "node/pool_size.h"

#include <array>

#include "base/text.h"
#include "model/template_ref.h"

namespace airlock::node {
namespace {

Result<Resources> parse_resources(std::string_view text) {
  constexpr std::array kFields{&Resources::vcpu, &Resources::memory_mib, &Resources::disk_mib};
  constexpr std::array kUnits{"vCPUs", "MiB of memory", "MiB of disk"};
  const auto numbers = split(text, 'x');
  if (numbers.size() != kFields.size()) return fail(Code::kInvalid, "a size is VCPUSxMEMORY_MIBxDISK_MIB");
  Resources size;
  for (size_t i = 0; i < kFields.size(); ++i) {
    const uint32_t least = kLeastResources.*kFields[i];
    const uint32_t most = kMostResources.*kFields[i];
    size.*kFields[i] = parse_number<uint32_t>(trim(numbers[i])).value_or(0);
    if (size.*kFields[i] < least || size.*kFields[i] > most) {
      return fail(Code::kInvalid, "a sandbox has {} to {} {}", least, most, kUnits[i]);
    }
  }
  return size;
}

}  // namespace

Result<PoolSize> PoolSize::parse(std::string_view text) {
  const size_t equals = text.rfind('=');
  const auto count = parse_number<size_t>(trim(text.substr(equals + 1)));
  if (!count || *count > kMost) return fail(Code::kInvalid, "the count must be 0 to {}", kMost);
  PoolSize size{.count = *count};
  if (equals == std::string_view::npos) return size;

  const std::string_view kind = text.substr(0, equals);
  const size_t colon = kind.find(':');
  if (const std::string_view name = trim(kind.substr(0, colon)); name != "base" && name != "seed") {
    const auto reference = TemplateRef::parse(name);
    if (!reference || reference->name != name)
      return fail(Code::kInvalid, "{} is not a template's name", name);
    size = {.name = std::string{name}, .resources = std::nullopt, .count = *count};
  }
  if (colon != std::string_view::npos) {
    TRY(size.resources, parse_resources(kind.substr(colon + 1)));
  }
  return size;
}

}  // namespace airlock::node
