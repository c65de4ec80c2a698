// /etc/passwd or /etc/group.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace airlock::builder {

// Lines that make no sense are skipped, and there is always a root.
class AccountTable {
 public:
  enum class Kind { kUsers, kGroups };

  struct Row {
    std::string name;
    uint32_t id = 0;
    uint32_t group = 0;  // These two only of a user.
    std::string home;
  };

  AccountTable(Kind kind, std::string_view text);

  // The first such, or null.
  const Row* named(std::string_view name) const;
  const Row* numbered(uint32_t id) const;

  uint32_t free_id(uint32_t from) const;

 private:
  std::vector<Row> rows_;
};

std::optional<uint32_t> parse_id(std::string_view text);

}  // namespace airlock::builder
