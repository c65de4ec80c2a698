// Which shard an E2B file URL is for, if it is signed but names no sandbox. Only a sandbox's token can tell,
// so each shard tries its own. Like the directory, this decides nothing else.
#pragma once

#include "api/e2b/envd/signature.h"
#include "cluster/owners.h"

namespace airlock::cluster {

// With this, and no body, one replica asks another to try a request's signature.
inline constexpr const char* kSignerHeader = "Airlock-Signer";

class Signers {
 public:
  Signers(const Owners& owners, const ShardMeans& means) : owners_{owners}, means_{means} {}

  // Nothing if it fits no sandbox. kExhausted once too many have fitted none, as on one machine.
  Task<Result<std::optional<int>>> find_shard(const http::Request& request);

  Task<Result<>> answer(http::Exchange& exchange) const;

 private:
  struct Search {
    std::optional<int> shard;
    int64_t tries = 0;
    int shards_tried = 0;
  };

  Search search_here(const http::Request& request) const;
  Task<Result<Search>> search_at(std::string replica, const http::Request& request) const;

  const Owners& owners_;
  const ShardMeans& means_;
  api::e2b::envd::SearchBudget budget_;
  Mutex searching_;
};

}  // namespace airlock::cluster
