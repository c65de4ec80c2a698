#include "store/templates.h"

#include <set>
#include <utility>

#include "store/columns.h"

namespace airlock::store {
namespace {

constexpr std::string_view kList = "templates";

Result<> touch(Database& db, const TenantId& tenant, const std::string& name, Time now) {
  TRY(const int64_t changed, db.execute("UPDATE templates SET updated_at = ? WHERE tenant = ? AND name = ?",
                                        {now, tenant.name, name}));
  if (changed == 0) return no_such_template(name);
  return {};
}

Result<> check_room_for(Database& db, const TenantId& tenant, const std::string& name,
                        const std::vector<std::string>& tags) {
  TRY(const auto rows,
      db.query("SELECT tag FROM template_tags WHERE tenant = ? AND name = ?", {tenant.name, name}));
  std::set<std::string> all{tags.begin(), tags.end()};
  for (const Row& row : rows) all.insert(row[0].text());
  if (std::cmp_less_equal(all.size(), kMostTags)) return {};
  return fail(Code::kConflict, "template {} may have at most {} tags; remove some first", name, kMostTags);
}

// With no place, the tags move whatever has moved them before, and keep their places.
Result<> move_tags(Database& db, const TenantId& tenant, const std::string& name,
                   const std::vector<std::string>& tags, const std::string& digest, BuildId build,
                   std::optional<int64_t> place, Time now) {
  TRY(touch(db, tenant, name, now));
  TRY(check_room_for(db, tenant, name, tags));
  const std::string sql = fmt::format(
      "INSERT INTO template_tags (tenant, name, tag, digest, build_id, place, created_at) VALUES ({}) "
      "ON CONFLICT (tenant, name, tag) DO UPDATE "
      "SET digest = excluded.digest, build_id = excluded.build_id, created_at = excluded.created_at{}",
      marks(7), place ? ", place = excluded.place WHERE template_tags.place < excluded.place" : "");
  for (const std::string& tag : tags)
    TRY(db.defer(sql, {tenant.name, name, tag, digest, build.text(), place.value_or(0), now}));
  return {};
}

}  // namespace

Result<> count_build(Database& db, const TenantId& tenant, const BuildTarget& target, Time now) {
  TRY(const auto others,
      db.query("SELECT count(*) FROM templates WHERE tenant = ? AND name <> ?", {tenant.name, target.name}));
  if (others[0][0].integer() >= kMostTemplates)
    return fail(Code::kConflict, "a tenant may have at most {} templates; delete some first", kMostTemplates);
  TRY(
      db.defer("INSERT INTO templates (tenant, name, build_count, last_place, created_at, updated_at) "
               "VALUES (?, ?, 1, 0, ?, ?) "
               "ON CONFLICT (tenant, name) DO UPDATE SET build_count = templates.build_count + 1",
               {tenant.name, target.name, now, now}));
  return check_room_for(db, tenant, target.name, target.tags);
}

Result<int64_t> take_place(Database& db, const TenantId& tenant, const std::string& name) {
  TRY(const auto rows,
      db.query("UPDATE templates SET last_place = last_place + 1 WHERE tenant = ? AND name = ? "
               "RETURNING last_place",
               {tenant.name, name}));
  if (rows.empty()) return no_such_template(name);
  return rows[0][0].integer();
}

Result<> publish(Database& db, const Build& build, int64_t place, const std::string& edition) {
  const BuildTarget& target = build.target;
  TRY(move_tags(db, build.tenant, target.name, target.tags, *build.release, build.id, place,
                *build.ended_at));
  return db.defer(
      "INSERT INTO template_releases (tenant, name, digest, build_id, edition) VALUES (?, ?, ?, ?, ?) "
      "ON CONFLICT (tenant, name, digest) DO UPDATE SET build_id = excluded.build_id, edition = "
      "excluded.edition",
      {build.tenant.name, target.name, build.release, build.id.text(), edition});
}

Result<std::optional<FoundRelease>> follow(Database& db, const TenantId& tenant,
                                           const TemplateRef& reference) {
  const std::string& prefix = reference.digest_prefix;
  TRY(const auto rows,
      prefix.empty()
          ? db.query("SELECT digest, t.build_id, edition FROM template_tags t JOIN template_releases r "
                     "USING (tenant, name, digest) WHERE tenant = ? AND name = ? AND tag = ?",
                     {tenant.name, reference.name, reference.tag})
          : db.query("SELECT digest, build_id, edition FROM template_releases "
                     "WHERE tenant = ? AND name = ? AND substr(digest, 1, length(?)) = ? LIMIT 2",
                     {tenant.name, reference.name, prefix, prefix}));
  if (rows.empty()) return std::nullopt;
  if (rows.size() > 1) return invalid_field("template", "matches several releases; give more of the digest");
  FoundRelease found{.edition = rows[0][2].text()};
  TRY(found.release, get_release(db, tenant, rows[0][0].text()));
  TRY(found.build, decode(rows[0][1], BuildId::parse));
  return found;
}

Result<std::string> name_of_release(Database& db, const TenantId& tenant, const std::string& digest) {
  TRY(const auto rows, db.query("SELECT min(name) FROM template_releases WHERE tenant = ? AND digest = ?",
                                {tenant.name, digest}));
  return rows[0][0].text();
}

Result<std::vector<std::string>> some_references(Database& db, const TenantId& tenant,
                                                 const std::string& nearest, size_t count) {
  std::vector<std::string> references;
  for (const std::string_view relation : {"=", "<>"}) {
    TRY(const auto rows, db.query(fmt::format("SELECT name || ':' || tag FROM template_tags "
                                              "WHERE tenant = ? AND name {} ? ORDER BY name, tag LIMIT ?",
                                              relation),
                                  {tenant.name, nearest, count - references.size()}));
    for (const Row& row : rows) references.push_back(row[0].text());
  }
  return references;
}

Result<BuiltTemplate> get_template(Database& db, const TenantId& tenant, const std::string& name) {
  TRY(const auto rows,
      db.query("SELECT build_count, created_at, updated_at FROM templates WHERE tenant = ? AND name = ?",
               {tenant.name, name}));
  if (rows.empty()) return no_such_template(name);
  BuiltTemplate found{.name = name,
                      .build_count = static_cast<uint64_t>(rows[0][0].integer()),
                      .created_at = rows[0][1].time(),
                      .updated_at = rows[0][2].time()};
  TRY(const auto tags, db.query("SELECT tag, build_id, digest, created_at FROM template_tags "
                                "WHERE tenant = ? AND name = ? ORDER BY tag",
                                {tenant.name, name}));
  found.tags.reserve(tags.size());
  for (const Row& row : tags) {
    Tag& tag = found.tags.emplace_back(Tag{.name = row[0].text(), .created_at = row[3].time()});
    TRY(tag.build, decode(row[1], BuildId::parse));
    TRY(tag.release, get_release_summary(db, tenant, row[2].text()));
  }
  return found;
}

Result<Page<BuiltTemplate>> list_templates(Database& db, const TenantId& tenant, const PageRequest& page) {
  TRY(const size_t size, page_size(page));
  TRY(const std::string after, page.cursor ? parse_cursor(kList, *page.cursor) : std::string{});
  TRY(const auto rows,
      db.query("SELECT name FROM templates WHERE tenant = ? AND name > ? ORDER BY name LIMIT ?",
               {tenant.name, after, size + 1}));
  Page<BuiltTemplate> found;
  size_t tags = 0;
  for (const Row& row : rows) {
    if (found.items.size() == size || std::cmp_greater_equal(tags, kMostTags)) {
      found.next_cursor = make_cursor(kList, found.items.back().name);
      break;
    }
    TRY(found.items.emplace_back(), get_template(db, tenant, row[0].text()));
    tags += found.items.back().tags.size();
  }
  return found;
}

Result<> put_tags(Database& db, const TenantId& tenant, const std::string& name,
                  const std::vector<std::string>& tags, const FoundRelease& target, Time now) {
  return move_tags(db, tenant, name, tags, target.release.digest, target.build, std::nullopt, now);
}

Result<> erase_tags(Database& db, const TenantId& tenant, const std::string& name,
                    const std::vector<std::string>& tags, Time now) {
  TRY(touch(db, tenant, name, now));
  for (const std::string& tag : std::set<std::string>{tags.begin(), tags.end()}) {
    TRY(const int64_t erased,
        db.execute("DELETE FROM template_tags WHERE tenant = ? AND name = ? AND tag = ?",
                   {tenant.name, name, tag}));
    if (erased == 0) return fail(Code::kNotFound, "template {} has no tag {}", name, tag);
  }
  return {};
}

Result<> erase_template(Database& db, const TenantId& tenant, const std::string& name) {
  TRY(const int64_t erased,
      db.execute("DELETE FROM templates WHERE tenant = ? AND name = ?", {tenant.name, name}));
  if (erased == 0) return no_such_template(name);
  return {};
}

}  // namespace airlock::store
