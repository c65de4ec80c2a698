// A policy's JSON. What is accepted must come back from its stored form, and what is not must name a field.
#include <cstdlib>
#include <string_view>

#include "model/egress/document.h"

namespace airlock::egress {
namespace {

bool holds_for(std::string_view json) {
  const auto document = parse_document(json);
  if (document) return parse_document(to_json(*document)).value() == *document;
  const Error& error = document.error();
  return error.code == Code::kInvalid && error.details.at(0).value.starts_with("network_policy");
}

}  // namespace
}  // namespace airlock::egress

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  if (!airlock::egress::holds_for({data, size})) std::abort();
  return 0;
}
