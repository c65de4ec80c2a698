#include "builder/account_table.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::builder {

// To the kernel, the largest means "leave it as it is".
std::optional<uint32_t> parse_id(std::string_view text) {
  const auto id = parse_number<uint32_t>(text);
  return id == UINT32_MAX ? std::nullopt : id;
}

AccountTable::AccountTable(Kind kind, std::string_view text) {
  const bool has_users = kind == Kind::kUsers;
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() != (has_users ? 7 : 4)) continue;
    const auto id = parse_id(fields[2]);
    const auto group = has_users ? parse_id(fields[3]) : id;
    if (!id || !group) continue;
    rows_.push_back({.name = std::string{fields[0]},
                     .id = *id,
                     .group = *group,
                     .home = std::string{has_users ? fields[5] : ""}});
  }
  rows_.push_back({.name = "root", .home = "/root"});
}

const AccountTable::Row* AccountTable::named(std::string_view name) const {
  const auto found = std::ranges::find(rows_, name, &Row::name);
  return found == rows_.end() ? nullptr : &*found;
}

const AccountTable::Row* AccountTable::numbered(uint32_t id) const {
  const auto found = std::ranges::find(rows_, id, &Row::id);
  return found == rows_.end() ? nullptr : &*found;
}

uint32_t AccountTable::free_id(uint32_t from) const {
  while (numbered(from) != nullptr) ++from;
  return from;
}

}  // namespace airlock::builder
