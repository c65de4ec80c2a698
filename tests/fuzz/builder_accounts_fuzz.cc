#include <cstdint>
#include <cstdlib>

#include "builder/account_table.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using airlock::builder::AccountTable;
  for (const auto kind : {AccountTable::Kind::kUsers, AccountTable::Kind::kGroups}) {
    const AccountTable table{kind, {reinterpret_cast<const char*>(data), size}};
    if (table.named("root") == nullptr || table.numbered(table.free_id(1000)) != nullptr) std::abort();
  }
  return 0;
}
