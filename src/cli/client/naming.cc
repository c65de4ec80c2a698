#include "cli/client/naming.h"

namespace airlock::cli {
namespace {

constexpr size_t kCandidatesShown = 10;

// The hex digits of an id, or of what may be the start of one.
std::string digits_of(std::string id, const Naming& naming) {
  if (id.starts_with(naming.id_prefix)) id.erase(0, naming.id_prefix.size());
  std::erase(id, '-');
  return id;
}

Failure ambiguity(std::string_view reference, const Words& ids, const Naming& naming) {
  std::string shown;
  for (size_t i = 0; i < std::min(ids.size(), kCandidatesShown); ++i) shown += (i > 0 ? ", " : "") + ids[i];
  return fail(Code::kConflict, "\"{}\" could be any of {} {}: {}{}", reference, ids.size(), naming.many,
              shown, ids.size() > kCandidatesShown ? ", ..." : "");
}

}  // namespace

Result<std::string> pick(const json::array& items, const std::string& reference, const Naming& naming,
                         bool first_name_wins) {
  const std::string digits = digits_of(reference, naming);
  Words named;
  Words prefixed;
  for (const json::value& item : items) {
    const std::string id = text_of(field(item, "id"));
    if (!reference.empty() && text_of(field(item, naming.name_key)) == reference) named.push_back(id);
    if (!digits.empty() && digits_of(id, naming).starts_with(digits)) prefixed.push_back(id);
  }
  if (first_name_wins && !named.empty()) return named.front();
  const Words& ids = named.empty() ? prefixed : named;
  if (ids.empty())
    return fail(Code::kNotFound, "no {} has the {} or the id \"{}\"", naming.one, naming.name_key, reference);
  if (ids.size() > 1) return ambiguity(reference, ids, naming);
  return ids.front();
}

}  // namespace airlock::cli
