// What the parts of a node share.
#pragma once

#include "base/clock.h"
#include "base/loop.h"
#include "image/images.h"
#include "node/disk_guard.h"
#include "node/gateway.h"
#include "node/scratch.h"
#include "snapshot/description.h"
#include "vmm/vmm.h"

namespace airlock::node {

class Sharing;

struct Context {
  // A machine with the images that `description` names.
  vmm::Machine machine(SandboxRef life, const snapshot::Description& description, Path file) const {
    return {.life = life,
            .resources = description.resources,
            .kernel = image(description.kernel),
            .initramfs = image(description.initramfs),
            .layer = image(description.layer),
            .disk = std::move(file),
            .release = description.release ? layer_file(*description.release) : Path{}};
  }

  // Today's images, for a guest of this size.
  snapshot::Description describe(Resources size) const {
    return {.resources = size,
            .kernel = images.kernel.digest,
            .initramfs = images.initramfs.digest,
            .layer = images.base_layer.digest};
  }

  // A disk belongs with its base layer, and the layer has one kernel's modules. If that allows, a boot takes
  // today's kernel and agent.
  snapshot::Description renewed(snapshot::Description description) const {
    if (description.layer == images.base_layer.digest) {
      description.kernel = images.kernel.digest;
      description.initramfs = images.initramfs.digest;
    }
    return description;
  }

  Path layer_file(SnapshotId release) const { return layers_directory / release.text(); }

  bool is_todays(std::string_view digest) const {
    return digest == images.kernel.digest || digest == images.initramfs.digest ||
           digest == images.base_layer.digest;
  }

  // With a bucket, an earlier image is there only after Sharing::provide_images().
  Path image(std::string digest) const {
    if (sharing != nullptr && !is_todays(digest)) return earlier_images_directory / digest;
    return image::blob_path(images_directory, {.digest = std::move(digest)});
  }

  // For a life whose jail exists.
  std::unique_ptr<Gateway> gateway(SandboxRef life, Gateway::Origin origin) const {
    return std::make_unique<Gateway>(
        executor,
        Gateway::Parts{.name = life.id.text(),
                       .egress = egress,
                       .clock = clock,
                       .workers = workers,
                       .find = std::bind_front(&vmm::Vmm::find_gateway, &vmm, life),
                       .replace = std::bind_front(&vmm::Vmm::replace_gateway, &vmm, life)},
        origin);
  }

  const agent::EgressRoot& egress_root() const { return egress->authority.root(); }

  Executor executor;
  std::shared_ptr<const Egress> egress;
  Path images_directory;
  Path earlier_images_directory;
  Path layers_directory;
  image::Images images;
  vmm::Vmm& vmm;
  Clock& clock;
  Workers& workers;
  Workers& bulk;  // For work that grows with a guest's data, so that it never holds up the rest.

  // The same two, for work on stored snapshots. With a bucket they are other threads, so that its outage
  // holds up nothing else.
  Workers& lookups;
  Workers& transfers;

  Scratch& scratch;
  const DiskGuard& disk;
  Sharing* sharing = nullptr;  // Null without a bucket.
};

}  // namespace airlock::node
