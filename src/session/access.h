// The way to a sandbox for a client that sends no API key: one of the sandbox's two kinds of token.
//
// A token is derived from the master key, the sandbox's id and the id of the API key that it was handed to.
// So it lasts through every suspend and restart, no copy of a sandbox has those of another, and it ends with
// its key. Only the ids of those keys are stored. No token ever enters the guest.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "control/keys.h"
#include "control/sandboxes.h"

namespace airlock::session {

// Each is followed by 64 hex digits. The first runs commands and reaches files, as any user. The second
// reaches the ports that are private.
inline constexpr std::string_view kSandboxTokenPrefix = "sbt_";
inline constexpr std::string_view kTrafficTokenPrefix = "trt_";

class Access {
 public:
  Access(control::Sandboxes& sandboxes, control::Keys& keys) : fleet_{sandboxes.fleet()}, keys_{keys} {}

  // Of any tenant; null if there is none. Knowing an id is no authority: check a token, or a port's
  // visibility.
  std::shared_ptr<control::Supervisor> find(SandboxId id) const;

  // Hands one to a key, which must be a member's of the sandbox's tenant.
  std::string sandbox_token(SandboxId id, KeyId key);
  std::string traffic_token(SandboxId id, KeyId key);

  // Lets a client with no key upload one archive for a build, until a time in seconds since 1970.
  std::string sign_upload(const TenantId& tenant, KeyId signer, std::string_view name, int64_t expires) const;

  // The key that it was handed to, if that is still valid. Tokens are compared in constant time.
  std::optional<KeyId> holder_of_sandbox_token(SandboxId id, std::string_view token) const;
  std::optional<KeyId> holder_of_traffic_token(SandboxId id, std::string_view token) const;

  // For a signature: tries each sandbox token that is out, of one sandbox or of all.
  using Fits = std::function<bool(std::string_view token)>;
  struct Holding {
    std::shared_ptr<control::Supervisor> sandbox;
    KeyId key;
  };
  std::optional<Holding> find_by_token(std::optional<SandboxId> only, const Fits& fits);

 private:
  std::string derive(std::string_view prefix, SandboxId id, KeyId key) const;
  std::string hand_out(std::string_view prefix, SandboxId id, KeyId key);
  std::optional<KeyId> holder_of(std::string_view prefix, SandboxId id, std::string_view token) const;
  std::optional<Holding> search(const std::shared_ptr<control::Supervisor>& sandbox, const Fits& fits);

  control::Fleet& fleet_;
  control::Keys& keys_;
  std::map<SandboxId, std::map<KeyId, std::string>> sandbox_tokens_;  // So that a search derives none.
};

}  // namespace airlock::session
