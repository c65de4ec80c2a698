// The way to a sandbox for a client that has no API key: one of the sandbox's own two tokens.
//
// Both are derived from the master key and the sandbox's id, so nothing is stored, they last through every
// suspend and restart, and no copy of a sandbox has those of another. Neither ever enters the guest.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "control/sandboxes.h"

namespace airlock::session {

// Each is followed by 64 hex digits.
inline constexpr std::string_view kSandboxTokenPrefix = "sbt_";
inline constexpr std::string_view kTrafficTokenPrefix = "trt_";

class Access {
 public:
  explicit Access(control::Sandboxes& sandboxes) : fleet_{sandboxes.fleet()} {}

  // Of any tenant; null if there is none. Knowing an id is no authority: check a token, or a port's
  // visibility.
  std::shared_ptr<control::Supervisor> find(SandboxId id) const;

  // Runs commands and reaches files, as any user.
  std::string sandbox_token(SandboxId id) const;

  // Reaches the ports that are private.
  std::string traffic_token(SandboxId id) const;

  // Lets a client with no key upload one archive for a build, until a time in seconds since 1970.
  std::string sign_upload(const TenantId& tenant, std::string_view key, int64_t expires) const;

  // In constant time.
  bool is_sandbox_token(SandboxId id, std::string_view token) const;
  bool is_traffic_token(SandboxId id, std::string_view token) const;

  // The sandbox whose sandbox token `fits`, or null. Tries that of every sandbox.
  std::shared_ptr<control::Supervisor> find_by_token(const std::function<bool(std::string_view)>& fits);

 private:
  control::Fleet& fleet_;
  std::map<SandboxId, std::string> sandbox_tokens_;  // So that a search derives none.
};

}  // namespace airlock::session
