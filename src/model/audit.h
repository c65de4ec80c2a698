// One request, as the audit log keeps it. It holds nothing of the body or the query, where secrets can be.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/api_key.h"

namespace airlock {

// Each is bounded by itself, so no key can push out what a stronger one did. The last has what only an admin
// can do. The numbers are stored.
enum class AuditShelf { kOfReadOnlyKeys = 0, kOfMembers = 1, kOfAdmins = 2, kAdministrative = 3 };

struct AuditEntry {
  TenantId tenant;   // Whose log it is in.
  uint64_t seq = 0;  // Rises by one with each entry of that log.
  Time time;         // When the request arrived.
  KeyId key;
  std::string key_name;
  TenantId key_tenant;  // Another only if it is an operator's.
  std::string action;
  std::string method;
  std::string path;
  std::optional<std::string> target;  // The id of what it acted on, or made.
  std::optional<int64_t> status;      // Nothing if the client left before the reply.
  std::string address;
  std::string request_id;
  AuditShelf shelf = AuditShelf::kOfMembers;
};

}  // namespace airlock
