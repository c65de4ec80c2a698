#include "link/renewal.h"

#include "link/encoding.h"

namespace airlock::link {
namespace {

using link::get;
using link::put;

constexpr size_t kLongestName = 255;
constexpr uint64_t kMostMib = uint64_t{1} << 40;  // So that all the nodes' can be added up.

bool is_plain(std::string_view text) {
  return text.size() <= kLongestName &&
         std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

std::optional<int64_t> term(bool is_set, int64_t value) {
  return is_set ? std::optional{value} : std::nullopt;
}

void put(const Template& base, pb::Template* out) {
  out->set_name(base.name);
  put(base.aliases, out->mutable_aliases());
  out->set_description(base.description);
  out->set_digest(base.digest);
  put(base.resources, out->mutable_size());
  out->set_size_bytes(base.size_bytes);
  out->set_built_at(Duration{base.built_at.time_since_epoch()}.count());
}

Template get(const pb::Template& in) {
  return {in.name(),
          get(in.aliases()),
          in.description(),
          in.digest(),
          get(in.size()),
          in.size_bytes(),
          Time{Duration{in.built_at()}}};
}

void put(const Report& report, pb::Report* out) {
  out->set_version(report.version);
  out->set_lease(report.lease.count());
  if (!report.abilities) return;
  const Abilities& abilities = *report.abilities;
  out->set_isolation(std::string{name_of(abilities.isolation)});
  out->set_vmm_version(abilities.vmm_version);
  out->set_compatibility(abilities.compatibility);
  put(abilities.base, out->mutable_base());
  out->set_memory_mib(abilities.room.memory_mib);
  out->set_disk_mib(abilities.room.disk_mib);
  out->set_promised_memory_mib(abilities.room.promised_memory_mib);
  out->set_promised_disk_mib(abilities.room.promised_disk_mib);
  put(abilities.cached_templates, out->mutable_cached_templates());
}

// A level of isolation from a later version makes a node that is not ready.
Result<Report> get(const pb::Report& in) {
  Report report{.version = in.version(), .lease = Duration{in.lease()}};
  if (!is_plain(in.version()) || report.lease < 0s || report.lease > kLongestLease) return malformed();
  const auto isolation = parse_isolation(in.isolation());
  if (!isolation) return report;
  const auto mib = [](uint64_t amount) { return std::min(amount, kMostMib); };
  report.abilities = {.isolation = *isolation,
                      .vmm_version = in.vmm_version(),
                      .compatibility = in.compatibility(),
                      .base = get(in.base()),
                      .room = {mib(in.memory_mib()), mib(in.disk_mib()), mib(in.promised_memory_mib()),
                               mib(in.promised_disk_mib())},
                      .cached_templates = get(in.cached_templates())};
  return report;
}

}  // namespace

std::string encode(const Report& report) {
  pb::Report out;
  put(report, &out);
  return out.SerializeAsString();
}

std::string encode(const Renewal& renewal) {
  pb::Renewal out;
  out.set_id(renewal.id);
  out.set_name(renewal.name);
  out.set_address(renewal.address);
  if (renewal.forfeited_in) out.set_forfeited_in(*renewal.forfeited_in);
  put(renewal.report, out.mutable_report());
  return out.SerializeAsString();
}

std::string encode(const Verdict& verdict) {
  pb::Verdict out;
  out.set_lease(verdict.lease.count());
  if (verdict.lost_in) out.set_lost_in(*verdict.lost_in);
  for (const int64_t epoch : verdict.epochs) out.add_epochs(epoch);
  out.set_collects(verdict.collects);
  return out.SerializeAsString();
}

Result<Report> parse_report(std::string_view message) {
  TRY(const pb::Report in, parse_as<pb::Report>(message));
  return get(in);
}

Result<Renewal> parse_renewal(std::string_view message) {
  TRY(const pb::Renewal in, parse_as<pb::Renewal>(message));
  if (in.id().empty() || !is_plain(in.id()) || !is_plain(in.name()) || !is_plain(in.address()) ||
      !http::parse_endpoint(in.address())) {
    return malformed();
  }
  TRY(Report report, get(in.report()));
  return Renewal{in.id(), in.name(), in.address(), term(in.has_forfeited_in(), in.forfeited_in()),
                 std::move(report)};
}

Result<Verdict> parse_verdict(std::string_view message) {
  TRY(const pb::Verdict in, parse_as<pb::Verdict>(message));
  const Duration lease{in.lease()};
  if (lease < kShortestLease || lease > kLongestLease) return malformed();
  return Verdict{
      lease, term(in.has_lost_in(), in.lost_in()), {in.epochs().begin(), in.epochs().end()}, in.collects()};
}

}  // namespace airlock::link
