// The JSON of images, for the tests.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "builder/input.h"

namespace airlock::builder {

inline constexpr std::string_view kLayerType = "application/vnd.oci.image.layer.v1.tar";

inline std::string descriptor_of(std::string_view bytes, std::string_view type = "",
                                 std::string_view more = "") {
  return fmt::format(R"({{"mediaType":"{}","digest":"{}","size":{}{}}})", type, digest_of(bytes),
                     bytes.size(), more);
}

inline std::string descriptor_for(std::string_view manifest, std::string_view architecture) {
  return descriptor_of(manifest, "",
                       fmt::format(R"(,"platform":{{"os":"linux","architecture":"{}"}})", architecture));
}

inline std::string index_of(const std::vector<std::string>& descriptors) {
  return fmt::format(R"({{"schemaVersion":2,"manifests":[{}]}})", fmt::join(descriptors, ","));
}

inline std::string manifest_of(std::string_view config, const std::vector<std::string>& layer_descriptors) {
  return fmt::format(R"({{"schemaVersion":2,"config":{},"layers":[{}]}})",
                     descriptor_of(config, "application/vnd.docker.container.image.v1+json"),
                     fmt::join(layer_descriptors, ","));
}

inline std::string config_of(std::string_view layer, std::string_view architecture = "amd64") {
  return fmt::format(R"({{"os":"linux","architecture":"{}","rootfs":{{"diff_ids":["{}"]}},)"
                     R"("config":{{"User":"app","WorkingDir":"srv/","Env":["A=0","A=1=2","BARE"]}}}})",
                     architecture, digest_of(layer));
}

}  // namespace airlock::builder
