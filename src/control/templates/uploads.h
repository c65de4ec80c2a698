// The archives that builds are given: contexts and images. The host keeps them and never looks inside.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/task.h"
#include "model/tenant.h"

namespace airlock::control {

// Gives the next piece, valid until the next call, and an empty one at the end.
using ByteSource = std::function<Task<Result<std::string_view>>()>;

// A key is the tenant's own. It is either "sha256:" and the digest of the bytes, which is checked; or 1 to
// 128 letters, digits, '-' and '_', for a client that has its own idea of what is the same.
class Uploads {
 public:
  Task<Result<bool>> has(TenantId tenant, std::string key);

  // Replaces what the key had, once all of it has come.
  Task<Result<>> put(TenantId tenant, std::string key, ByteSource source);

  // kNotFound, with words that say to upload it.
  Task<Result<ByteSource>> open(TenantId tenant, std::string key);
};

}  // namespace airlock::control
