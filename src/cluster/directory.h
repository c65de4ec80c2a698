// Which shard a request is for. This decides nothing else: the shard checks every credential as ever.
#pragma once

#include <map>
#include <variant>

#include "base/task.h"
#include "http/message.h"
#include "model/ids.h"
#include "model/session.h"
#include "model/tenant.h"

namespace airlock::store {
class Store;
}

namespace airlock::cluster {

// What a request says of whose it is. No I/O.
struct Clue {
  struct KeyHash {
    std::string hash;
    bool operator==(const KeyHash&) const = default;
  };

  // `domain` is that of api::Options.
  static Clue of(const http::Request& request, std::string_view domain);

  std::variant<std::monostate, SandboxId, SessionId, TenantId, KeyHash> whose = {};
  std::optional<TenantId> about = {};  // The tenant that an operator is asking about.
  bool is_scrape = false;
  bool is_only_signed = false;  // See Signers.
};

class Directory {
 public:
  // What a key, a sandbox or a session belongs to never changes, so it is remembered.
  static constexpr size_t kMostRemembered = 200'000;
  static constexpr size_t kMostLookUps = 1024;  // That wait for the database. More are kUnavailable.

  explicit Directory(store::Store& store) : store_{store} {}

  // Nothing for an operator's scrape of the metrics, which are each replica's own. What nobody owns goes to
  // the shard of the default tenant, which refuses it as one machine would.
  Task<Result<std::optional<int>>> find_shard(Clue clue);

 private:
  struct Owner {
    int shard = 0;
    bool is_operator = false;
  };

  template <typename LookUp>
  Task<Result<std::optional<Owner>>> recall(std::string name, LookUp look_up);

  store::Store& store_;
  std::map<std::string, Owner> recent_;
  std::map<std::string, Owner> older_;
  size_t look_ups_ = 0;
};

}  // namespace airlock::cluster
