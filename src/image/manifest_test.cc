#include "image/manifest.h"

#include <rapidcheck.h>

#include "base/crypto.h"
#include "base/test_support.h"

namespace airlock::image {
namespace {

Manifest manifest_of(uint64_t seed) {
  const auto blob = [&](int n) { return Blob{sha256(std::to_string(seed + n)), (seed + n) | 1}; };
  return {.debian =
              {.recipe = "r", .layer = blob(0), .kernel = blob(1), .modules = blob(2), .kernel_release = "6"},
          .inputs = "i",
          .images = {.kernel = blob(3),
                     .initramfs = blob(4),
                     .base_layer = blob(5),
                     .kernel_release = "7",
                     .built_at = Time{std::chrono::seconds{static_cast<uint32_t>(seed)}}}};
}

TEST(Manifest, ReadsBackWholeAndNeverInPart) {
  EXPECT_TRUE(rc::check([](uint64_t seed) {
    const std::string text = to_text(manifest_of(seed));
    RC_ASSERT(must(parse_manifest(text)) == manifest_of(seed));
    RC_ASSERT(!parse_manifest(text.substr(0, seed % text.size())).has_value());
  }));
}

TEST(Manifest, ADigestCannotNameAnotherFile) {
  Manifest manifest = manifest_of(1);
  manifest.images.kernel.digest.replace(0, 3, "../");
  EXPECT_THAT(parse_manifest(to_text(manifest)), FailsWith(Code::kInvalid, "kernel"));
}

}  // namespace
}  // namespace airlock::image
