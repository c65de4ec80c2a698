// Any file gives a valid recipe whose archives are what their keys say, or an error that is safe to print.
#include <cstdint>
#include <cstdlib>

#include "base/sha256.h"
#include "base/text.h"
#include "dockerfile/plan.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // No directory, so only here-documents can be copied.
  const auto plan = airlock::dockerfile::make_plan({.text = {reinterpret_cast<const char*>(data), size},
                                                    .context = "/dev/null",
                                                    .arguments = {{"A", "$a"}}});
  if (!plan) {
    if (airlock::printable(plan.error().message) != plan.error().message) std::abort();
    return 0;
  }
  if (!airlock::validate(plan->recipe)) std::abort();
  for (const auto& upload : plan->uploads) {
    airlock::Sha256 hash;
    const auto read = upload.open();
    for (std::string_view piece; !(piece = read().value()).empty();) hash.add(piece);
    if (upload.key != "sha256:" + hash.finish()) std::abort();
  }
  return 0;
}
