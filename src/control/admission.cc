#include "control/admission.h"

#include <algorithm>

#include "base/defer.h"

namespace airlock::control {
namespace {

uint64_t scaled(uint64_t mib, double ratio) {
  return static_cast<uint64_t>(std::clamp(static_cast<double>(mib) * ratio, 0.0, 1e18));
}

Failure never_fits(std::string_view field, uint64_t asked, uint64_t capacity) {
  return invalid_field(field, fmt::format("is {}, and this machine admits at most {} MiB", asked, capacity));
}

}  // namespace

Admission::Admission(Clock& clock, const NodeInfo& node, const AdmissionOptions& options)
    : clock_{clock},
      memory_{.capacity_mib = scaled(node.memory_mib, options.memory_overcommit)},
      disk_{.capacity_mib = scaled(node.disk_mib, options.disk_overcommit)},
      wait_{options.wait},
      queue_limit_{options.queue_limit} {}

Task<Result<std::vector<Admission::Shares>>> Admission::admit(Resources each, size_t count, Time deadline,
                                                              Haste haste) {
  if (each.memory_mib > most_memory_.capacity_mib) {
    co_return never_fits("resources.memory_mib", each.memory_mib, most_memory_.capacity_mib);
  }
  if (each.disk_mib > most_disk_.capacity_mib) {
    co_return never_fits("resources.disk_mib", each.disk_mib, most_disk_.capacity_mib);
  }
  const Resources resources{.memory_mib = static_cast<uint32_t>(each.memory_mib * count),
                            .disk_mib = static_cast<uint32_t>(each.disk_mib * count)};
  if (resources.memory_mib > most_memory_.capacity_mib || resources.disk_mib > most_disk_.capacity_mib) {
    co_return invalid_field("count",
                            fmt::format("is {}, which is more than this machine admits of this size", count));
  }

  const auto place = queue_.insert(queue_.end(), {resources, haste});
  const Defer leave{[&] {
    queue_.erase(place);
    changed_.notify_all();
  }};
  if (!may_enter(place) && queue_.size() <= queue_limit_) {
    co_await race(wait_for_turn(place), clock_.sleep(deadline - clock_.now()));
  }
  if (closed_) co_return shutting_down();
  if (!may_enter(place)) co_return no_room(resources);
  std::vector<Shares> shares;
  while (shares.size() < count) shares.push_back(hold(each));
  co_return shares;
}

void Admission::notice_room(uint64_t free_memory_mib, uint64_t free_disk_mib) {
  memory_.capacity_mib = memory_.used_mib + free_memory_mib;
  disk_.capacity_mib = disk_.used_mib + free_disk_mib;
  changed_.notify_all();
}

void Admission::close() {
  closed_ = true;
  changed_.notify_all();
}

bool Admission::may_enter(Place place) const {
  const auto may_be_passed = [&](const Waiter& earlier) {
    return earlier.haste == Haste::kNone ||
           (place->wants.disk_mib == 0 && !disk_.has_room(earlier.wants.disk_mib));
  };
  return std::all_of(queue_.begin(), place, may_be_passed) && memory_.has_room(place->wants.memory_mib) &&
         disk_.has_room(place->wants.disk_mib);
}

Admission::Share Admission::take(Pool& pool, uint64_t mib) {
  pool.used_mib += mib;
  return {&pool, [this, &pool, mib](void*) {
            pool.used_mib -= mib;
            changed_.notify_all();
          }};
}

Task<> Admission::wait_for_turn(Place place) {
  while (!closed_ && !may_enter(place)) co_await changed_.wait();
}

// Says which limit it was, but not how much other tenants use.
Failure Admission::no_room(Resources resources) const {
  if (!disk_.has_room(resources.disk_mib)) {
    return fail(
        Code::kNoCapacity,
        "no room for a disk of {} MiB; delete a sandbox (suspended, stopped and failed ones count too)",
        resources.disk_mib);
  }
  if (!memory_.has_room(resources.memory_mib)) {
    return fail(Code::kNoCapacity, "no room for {} MiB of memory; try again, or suspend or delete a sandbox",
                resources.memory_mib);
  }
  return fail(Code::kNoCapacity, "earlier requests are still waiting for room; try again");
}

bool lacks_room(const Error& error) {
  return error.code == Code::kNoCapacity || error.code == Code::kNoSpace ||
         std::ranges::count(error.details, Error::Detail{"reason", "bucket_unreachable"}) > 0;
}

Failure shutting_down() { return fail(Code::kUnavailable, "the server is shutting down"); }

}  // namespace airlock::control
