// What Bases does with a bucket.
#include <algorithm>

#include "base/log.h"
#include "node/record.h"
#include "node/sharing.h"

namespace airlock::node {
namespace {

constexpr Duration kShareEvery = 24h;
constexpr size_t kMostTemplates = 64;

TenantId owner_of(const Kind& kind) { return kind.release ? kind.release->tenant : cluster_owner(); }

Result<snapshot::Description> read_description(const Base& base) {
  TRY(const std::string text, read_file(base.record(), kLongestRecord));
  TRY(Record record, parse_record(text));
  return std::move(record.description);
}

}  // namespace

// A base that is here is used without a word to the bucket, which may be out of reach. share_all() catches
// up.
Task<Result<Bases::Pin>> Bases::get_shared(const Kind& kind, Node::Output output) {
  const Path recipe = recipe_for(kind);
  const bool is_apart = uses_.contains(recipe) && uses_.at(recipe).is_apart;
  Pin base = co_await find(recipe);
  std::optional<Time> shared_at;
  if (!base && !is_apart) {
    CO_TRY(base, co_await agree(kind, nullptr));
  }
  const bool boots = !base;
  if (boots) {
    CO_TRY(base, co_await make(kind, std::move(output)));
  }
  CO_TRY(co_await label(kind, base));
  if (boots && !is_apart) {
    // If this fails the base serves all the same, since a capture publishes its own.
    if (auto agreed = co_await agree(kind, base)) {
      base = *std::move(agreed);
      shared_at = context_.clock.now();
    } else {
      log::warning("base {:.12} is not yet shared: {}", base->digest(), agreed.error().message);
    }
  }
  Use& use = uses_[recipe] = {.kind = kind, .shared_at = shared_at, .is_apart = is_apart};
  if (use.kind.release)
    use.kind.release->image.grant = {};  // Nothing is booted from here, so keep no secret.
  co_return base;
}

// The base that the bucket's recipe leads to. If it has none, `own` becomes that, unless it is null.
Task<Result<Bases::Pin>> Bases::agree(const Kind& kind, Pin own) {
  BucketBases& bucket = context_.sharing->bases();
  const TenantId owner = owner_of(kind);
  const std::string recipe = recipe_for(kind).filename();
  const Time now = context_.clock.now();
  // The second round is for one who was overtaken in the first.
  for (int round = 0; round < 2; ++round) {
    CO_TRY(const auto digest, co_await context_.lookups.run([&] { return bucket.follow(owner, recipe); }));
    const bool is_own = own && own->digest() == digest;
    if (!digest.empty() && !is_own) {
      auto theirs = co_await take_theirs(kind, owner, digest);
      if (theirs || theirs.error().code != Code::kConflict) co_return theirs;
      log::warning("a template gets another base, because {}", theirs.error().message);
      CO_TRY(co_await context_.lookups.run([&] { return bucket.forget(owner, recipe); }));
    }
    if (!own) break;
    CO_TRY(const bool leads, co_await context_.transfers.run([&]() -> Result<bool> {
      TRY(const snapshot::Description guest, read_description(*own));
      TRY(bucket.note_use(own->digest(), now));
      TRY(bucket.publish(owner, *own, guest, now));
      return is_own ? true : bucket.lead(owner, recipe, guest);
    }));
    if (leads) break;
  }
  co_return own;
}

Task<Result<Bases::Pin>> Bases::take_theirs(const Kind& kind, const TenantId& owner,
                                            const std::string& digest) {
  const Pin base = pin(digest);
  CO_TRY(co_await fetch_unless_whole(base, owner));
  CO_TRY(co_await label(kind, base));
  const Path recipe = recipe_for(kind);
  const auto turn = co_await changing_.lock();
  CO_TRY(co_await link(recipe, digest));
  known_[recipe] = digest;
  co_return base;
}

Task<Result<>> Bases::fetch_unless_whole(Pin base, TenantId owner) {
  const auto is_here = [&] { return touch(base->directory); };
  if (verified_.contains(base->digest()) && co_await context_.workers.run(is_here)) co_return Result<>{};
  const auto queue = queue_for(base->directory);
  const auto turn = co_await queue->turn.lock();
  if (queue->failure) co_return Failure{*queue->failure};
  co_await changing_.lock();  // An eviction may have chosen it before it was pinned.
  if (co_await context_.workers.run(is_here) && co_await verify(base, /*again=*/false)) co_return Result<>{};

  CO_TRY(co_await make_room());
  const Scratch::Entry draft = context_.scratch.take();
  const Time began = context_.clock.now();
  const auto fetched = co_await context_.transfers.run(
      [&] { return context_.sharing->bases().fetch(owner, base->digest(), {*draft}, context_.disk); });
  if (!fetched) {
    queue->failure = fetched.error();
    co_return fetched;
  }
  const auto change = co_await changing_.lock();
  CO_TRY(co_await context_.bulk.run([&]() -> Result<> {
    TRY(context_.scratch.remove(base->directory));
    return rename_durably(*draft, base->directory);
  }));
  verified_.insert(base->digest());
  log::info("fetched base {:.12} in {:.1f} s", base->digest(),
            std::chrono::duration<double>{context_.clock.now() - began}.count());
  co_return Result<>{};
}

Task<Result<>> Bases::label(const Kind& kind, Pin base) {
  CO_TRY(snapshot::Description guest, co_await describe(kind));
  guest.memory = {.base = base->digest(), .vmm = context_.vmm.identity()};
  // A release's base is of use for as long as its layer is here.
  if (kind.release) CO_TRY(co_await layers_.get(kind.release->layer()));
  CO_TRY(co_await context_.workers.run([&]() -> Result<> {
    if (!read_description(*base))
      TRY(replace_file(base->record(), to_text(Record{.description = guest}), 0444));
    if (!kind.release || file_exists(base->release())) return {};
    return replace_file(base->release(), kind.digest(), 0444);
  }));
  labels_[base->digest()] = {.layer = guest.release,
                             .release = std::string{kind.digest()},
                             .used_at = std::filesystem::file_time_type::clock::now()};
  co_return Result<>{};
}

// The recipe's name stands for the tenant and for today's images, so its base has the description to use.
Task<> Bases::recall_description(const Kind& kind) {
  auto guest =
      co_await context_.workers.run([base = Base{recipe_for(kind)}] { return read_description(base); });
  if (!guest || guest->release != kind.release->image.layer) co_return;
  guest->memory.reset();
  layers_.remember(kind.release->layer(), context_.renewed(*std::move(guest)));
}

Task<std::set<std::string>> Bases::read_labels(const std::vector<Cached>& bases) {
  const auto labels = co_await context_.workers.run([&] {
    std::map<std::string, Label> found;
    for (const Cached& each : bases) {
      const Base base{directory_ / each.name};
      std::error_code gone;
      if (const auto guest = read_description(base)) {
        found[each.name] = {.layer = guest->release,
                            .release = read_file(base.release(), kKiB).value_or(""),
                            .used_at = last_write_time(base.directory, gone)};
      }
    }
    // Those that no recipe leads to serve wakes, and no create.
    std::set<std::string> led_to;
    for (const std::string& name : list_directory(directory_).value_or(std::vector<std::string>{})) {
      std::error_code no_link;
      led_to.insert(read_symlink(directory_ / name, no_link));
    }
    for (auto& [digest, label] : found) {
      if (!led_to.contains(digest)) label.release.clear();
    }
    return found;
  });
  std::set<std::string> useful;
  for (const auto& [digest, label] : labels) {
    if (!label.layer || layers_.has(*label.layer)) useful.insert(digest);
    labels_[digest] = label;
  }
  co_return useful;
}

std::vector<std::string> Bases::cached_templates() const {
  std::multimap<std::filesystem::file_time_type, std::string_view, std::greater<>> by_use;
  for (const auto& [digest, label] : labels_) {
    if (!label.release.empty() && label.layer && layers_.has(*label.layer)) {
      by_use.emplace(label.used_at, label.release);
    }
  }
  std::vector<std::string> digests;
  for (const auto& [used_at, release] : by_use) {
    if (digests.size() == kMostTemplates) break;
    if (std::ranges::find(digests, release) == digests.end()) digests.emplace_back(release);
  }
  return digests;
}

Task<Result<>> Bases::provide(Pin base, TenantId tenant, snapshot::Description snapshot) {
  if (context_.sharing == nullptr) return verify(std::move(base), /*again=*/false);
  return fetch_unless_whole(std::move(base), owner_of_base(tenant, snapshot));
}

Task<Result<>> Bases::verify_stored(TenantId tenant, snapshot::Description snapshot) {
  const std::string& digest = snapshot.memory.value().base;
  if (context_.sharing == nullptr) co_return co_await verify(pin(digest), /*again=*/true);
  const Scratch::Entry draft = context_.scratch.take();
  co_return co_await context_.transfers.run([&] {
    return context_.sharing->bases().fetch(owner_of_base(tenant, snapshot), digest, {*draft}, context_.disk);
  });
}

Task<Result<>> Bases::share(Kind kind) {
  const Path recipe = recipe_for(kind);
  const auto use = uses_.find(recipe);
  const auto known = known_.find(recipe);
  if (use == uses_.end() || known == known_.end() || use->second.is_apart) co_return Result<>{};
  const Time now = context_.clock.now();
  if (use->second.shared_at && now - *use->second.shared_at < kShareEvery) co_return Result<>{};
  CO_TRY(co_await agree(kind, pin(known->second)));
  if (uses_.contains(recipe)) uses_.at(recipe).shared_at = now;
  co_return Result<>{};
}

// One that fails holds up no other, unless the bucket is out of reach.
Task<Result<>> Bases::share_all() {
  std::erase_if(uses_,
                [&](const auto& entry) { return !known_.contains(entry.first) && !entry.second.is_apart; });
  const auto uses = uses_;
  Result<> outcome;
  for (const auto& [recipe, use] : uses) {
    if (auto shared = co_await share(use.kind); !shared) outcome = std::move(shared);
    if (!outcome && outcome.error().code == Code::kUnavailable) break;
  }
  co_return outcome;
}

}  // namespace airlock::node
