// What E2B's control plane, envd and ingress all spell the same way.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "api/replies.h"
#include "model/environment.h"
#include "model/port.h"
#include "model/sandbox.h"

namespace airlock::control {
class Supervisor;
}

namespace airlock::api::e2b {

// Clients turn their features on by it.
inline constexpr std::string_view kEnvdVersion = "0.6.13";

// 32 hex digits, which fit in a host name.
std::string spell(SandboxId id);
std::optional<SandboxId> parse_sandbox_id(std::string_view text);

// All that E2B knows of a sandbox's state. One that is on its way counts as having arrived; one that is
// stopped is paused, with only its disk; and one that has failed is gone.
enum class Phase { kRunning, kPaused, kGone };
Phase phase_of(const control::Supervisor& sandbox);

std::string template_id_of(const Sandbox& sandbox);

// E2B_SANDBOX and its kin. They go into each command, so that a copy of a sandbox has its own.
Environment identity_of(const Sandbox& sandbox);

// {"code": status, "message": message}
Json error_json(int status, std::string_view message);
http::Response error_response(int status, std::string_view message);

// The two 502s of a sandbox's ports. `sandbox` is as the client spelled it.
http::Response sandbox_not_found(std::string_view sandbox);
http::Response port_not_open(std::string_view sandbox, uint16_t port, std::string_view detail);

}  // namespace airlock::api::e2b
