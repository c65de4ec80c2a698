// /etc/passwd, /etc/group and /etc/environment, which a workload may fill with anything.
#include <cstdlib>

#include "guest/accounts.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  const auto root = airlock::guest::Accounts{text, text}.find("root");
  if (!root || root->uid == UINT32_MAX || root->groups.empty()) std::abort();
  if (const auto path = root->resolve(text); path && !path->is_absolute()) std::abort();
  const auto anyone = airlock::guest::Accounts{text, text}.find(text.substr(0, text.find('\n')));
  if (anyone && (anyone->uid == UINT32_MAX || anyone->gid == UINT32_MAX)) std::abort();
  if (!airlock::guest::default_environment(*root, text).contains("PATH")) std::abort();
  return 0;
}
