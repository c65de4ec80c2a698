#include "cli/client/rate_limit.h"

#include <algorithm>

#include "cli/client/repeatable_body.h"

namespace airlock::cli {
namespace {

Task<Result<>> send_until_taken(ApiClient& api, std::string target, std::optional<uint64_t> length,
                                RepeatableBody& body) {
  for (int attempts = 1;; ++attempts) {
    const Result<> sent = co_await api.upload(target, length, [&] { return body.next(); });
    if (sent) co_return sent;
    CO_TRY(co_await wait_out_rate(api.clock(), sent.error(), attempts));
    if (!body.rewind()) co_return sent;
  }
}

}  // namespace

Task<Result<>> wait_out_rate(Clock& clock, Error refusal, int attempts) {
  const Error::Detail rate{.key = "quota", .value = "requests_per_second"};
  if (attempts > kMostWaitsForRate || std::ranges::count(refusal.details, rate) == 0)
    co_return Failure{std::move(refusal)};
  co_await clock.sleep(1s);  // Makes room at any rate.
  co_return Result<>{};
}

Task<Result<>> upload_within_rate(ApiClient& api, std::string target, std::optional<uint64_t> length,
                                  http::Client::Source source) {
  RepeatableBody body{std::move(source)};
  co_return co_await first_of(send_until_taken(api, std::move(target), length, body), body.feed());
}

}  // namespace airlock::cli
