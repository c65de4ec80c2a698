// Every parser in the model, on the same bytes. What one accepts must come back from its own spelling.
#include <cstdlib>

#include "model/page.h"
#include "model/session.h"
#include "model/template_ref.h"
#include "model/time_text.h"

namespace airlock {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void parse_all(std::string_view text) {
  if (const auto duration = parse_duration("field", text)) {
    require(*duration > 0s && *duration <= kLongestDuration);
    require(parse_duration("field", format_duration(*duration)).value() == *duration);
  }
  if (const auto id = SessionId::parse(text)) require(id->text() == text);
  if (const auto position = parse_cursor("list", text)) require(make_cursor("list", *position) == text);
  if (const auto reference = TemplateRef::parse(text)) {
    const bool tagged = reference->digest_prefix.empty();
    const auto spelled = reference->name + (tagged ? ':' + reference->tag : '@' + reference->digest_prefix);
    require(TemplateRef::parse(spelled).value() == *reference);
  }
  if (const auto time = parse_time(text)) {
    const auto again = parse_time(format_time(*time));  // An offset can carry it out of the range of years.
    require(!again || *again == std::chrono::floor<std::chrono::microseconds>(*time));
  }
}

}  // namespace
}  // namespace airlock

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  airlock::parse_all({data, size});
  return 0;
}
