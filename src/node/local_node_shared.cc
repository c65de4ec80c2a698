// What LocalNode does only as one of several on a bucket.
#include "base/crypto.h"
#include "base/log.h"
#include "node/local_node.h"
#include "node/sharing.h"

namespace airlock::node {
namespace {

constexpr Duration kFollowEvery = 30s;

}  // namespace

// No node tells another what it has done.
Task<> LocalNode::follow_bucket() {
  while (true) {
    co_await context_.clock.sleep(kFollowEvery);
    auto followed = co_await forget_removed_releases();
    if (followed) followed = co_await bases_.share_all();
    // An outage has been logged by whoever met it first.
    if (!followed && followed.error().code != Code::kUnavailable) {
      log::warning("bring the templates in line with the bucket: {}", followed.error().message);
    }
  }
}

Task<Result<>> LocalNode::forget_removed_releases() {
  CO_TRY(const auto removed, co_await layers_.find_removed());
  for (const StoredSnapshot& layer : removed) {
    pool_.withdraw(layer.id);
    CO_TRY(co_await bases_.forget(layer.id));
    co_await layers_.forget(layer);
    background_.spawn(evict_after(layer.id));
  }
  co_return Result<>{};
}

Task<Result<>> LocalNode::collect_bucket() {
  if (!sharing_) co_return fail(Code::kUnsupported, "this node has no bucket");
  const Time now = context_.clock.now();
  co_return co_await context_.transfers.run([&] { return sharing_->collect(now); });
}

std::string LocalNode::compatibility() const {
  return fmt::format("{}-{:.16}", name_of(vmm_->identity().isolation), sha256(vmm_->fingerprint()));
}

}  // namespace airlock::node
