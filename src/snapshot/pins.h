// The packs that saves and readers are using, which a collection must spare.
#pragma once

#include <mutex>
#include <set>
#include <vector>

#include "snapshot/records.h"

namespace airlock::snapshot {

class Pins {
 public:
  // Pins packs for as long as it lives. Any thread may add one.
  class Hold {
   public:
    explicit Hold(Pins& pins) : pins_{pins} {}
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold();

    void add(const PackId& pack);
    std::vector<PackId> packs() const;

   private:
    Pins& pins_;
    std::vector<PackId> packs_;
  };

  // Sees every pack that is pinned at any moment of its life. One at a time.
  class Watch {
   public:
    explicit Watch(Pins& pins);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    bool has_seen(const PackId& pack) const;

   private:
    Pins& pins_;
  };

 private:
  std::mutex mutex_;
  std::multiset<PackId> pinned_;
  bool watched_ = false;
  std::set<PackId> released_;  // Since the watch began.
};

}  // namespace airlock::snapshot
