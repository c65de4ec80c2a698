// E2B's egress options. What is accepted can be stored and shown, and what is not must name a field.
#include <cstdlib>

#include "api/e2b/network.h"

namespace airlock::api::e2b {
namespace {

bool holds_for(std::string_view text) {
  const auto json = JsonDocument::parse(text);
  if (!json) return true;
  const auto read = read_egress(json->root(), {});
  if (!read) return read.error().code == Code::kInvalid && !read.error().details.empty();
  Json detail = Json::object();
  describe_egress(read->policy, detail);
  return read_egress(JsonDocument::parse(detail.text()).value().root(), {}).has_value() &&
         egress::parse_stored_document(egress::to_json(read->policy)).value() == read->policy;
}

}  // namespace
}  // namespace airlock::api::e2b

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  if (!airlock::api::e2b::holds_for({data, size})) std::abort();
  return 0;
}
