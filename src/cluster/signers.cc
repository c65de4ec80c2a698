#include "cluster/signers.h"

#include "base/text.h"
#include "http/client.h"

namespace airlock::cluster {
namespace {

constexpr Duration kTimeToSearch = 5s;
constexpr size_t kLongestAnswer = 64;

}  // namespace

Task<Result<std::optional<int>>> Signers::find_shard(const http::Request& request) {
  const Mutex::Lock turn = co_await searching_.lock();  // Or a burst would pass before any was charged.
  CO_TRY(budget_.check(means_.clock.now()));
  std::set<std::string> others;
  for (int shard = 0; shard < store::kShards; ++shard) {
    if (const auto row = owners_.elsewhere(shard)) others.insert(row->address);
  }
  Search all = search_here(request);
  for (const std::string& replica : others) {
    if (all.shard) break;
    const Search there =
        (co_await with_deadline(means_.clock, kTimeToSearch, "try a signature", search_at(replica, request)))
            .value_or(Search{});
    all = {there.shard, all.tries + there.tries, all.shards_tried + there.shards_tried};
  }
  if (all.shard) co_return all.shard;
  budget_.charge(means_.clock.now(), all.tries);
  if (all.shards_tried < store::kShards) co_return moving();
  co_return std::nullopt;
}

Signers::Search Signers::search_here(const http::Request& request) const {
  Search search;
  for (int number = 0; number < store::kShards && !search.shard; ++number) {
    const auto shard = owners_.local(number);
    if (!shard) continue;
    ++search.shards_tried;
    if (shard->has_signer_of(request, search.tries)) search.shard = number;
  }
  return search;
}

// The answer is "SHARD,TRIES,SHARDS_TRIED", with no SHARD if there is none.
Task<Result<>> Signers::answer(http::Exchange& exchange) const {
  const Search search = search_here(exchange.request());
  const std::string shard = search.shard ? std::to_string(*search.shard) : "";
  return exchange.reply({.body = fmt::format("{},{},{}", shard, search.tries, search.shards_tried)});
}

Task<Result<Signers::Search>> Signers::search_at(std::string replica, const http::Request& request) const {
  CO_TRY(http::Endpoint address, http::parse_endpoint(replica));
  CO_TRY(http::Client client, co_await http::Client::connect(means_.clock, std::move(address), kTimeToSearch,
                                                             &means_.trust.client));
  // A signature tells only writes from reads, and a HEAD would get no answer.
  http::ClientRequest question{.method = request.method == "POST" ? "POST" : "GET", .target = request.target};
  question.headers.add(kSignerHeader, "?");
  CO_TRY(const http::Response reply, co_await client.fetch(std::move(question), kLongestAnswer));
  const auto parts = split(reply.body, ',');
  if (reply.status != 200 || parts.size() != 3) co_return fail(Code::kUnavailable, "its answer is malformed");
  const auto shard = parse_number<uint8_t>(parts[0]);
  co_return Search{.shard = shard < store::kShards ? shard : std::nullopt,
                   .tries = parse_number<uint32_t>(parts[1]).value_or(0),
                   .shards_tried = parse_number<uint8_t>(parts[2]).value_or(0)};
}

}  // namespace airlock::cluster
