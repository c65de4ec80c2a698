// A header's value as E2B writes it: text, with ${e2b.secrets.NAME} for each secret.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/egress/document.h"

namespace airlock::api::e2b {

// An error reads as what is wrong with the value, and shows none of it.
Result<std::vector<egress::ValuePart>> parse_placeholders(std::string_view text);

std::string with_placeholders(std::span<const egress::ValuePart> parts);

}  // namespace airlock::api::e2b
