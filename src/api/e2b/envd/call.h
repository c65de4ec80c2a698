// One request on its way through envd, and what all requests share.
#pragma once

#include <memory>
#include <optional>

#include "api/budget.h"
#include "api/caller.h"
#include "api/e2b/envd/bookmarks.h"
#include "api/e2b/envd/connect.h"
#include "api/e2b/envd/limits.h"
#include "api/e2b/envd/signature.h"
#include "api/e2b/envd/watchers.h"
#include "api/e2b/journal.h"
#include "base/loop.h"
#include "http/exchange.h"
#include "session/agents.h"
#include "session/ports.h"

namespace airlock::api::e2b::envd {

struct Services {
  Task<> wait_for_stop() {
    while (!stopping) co_await stop_announced.wait();
  }

  session::Access& access;
  session::Agents& agents;
  session::Ports& ports;
  Journal& journal;
  Clock& clock;
  Workers& workers;
  Watchers watchers;
  Bookmarks bookmarks = {};
  FairBudget large_messages{kLargeMessageBudget, kLargeMessageBudgetPerSandbox};
  FairBudget listings{kMostListings, kMostListingsPerSandbox};
  SearchBudget searches = {};
  bool stopping = false;
  Notifier stop_announced = {};
};

// A request's JSON, with its share of the budget if it is large.
struct Message {
  JsonView root() const { return document.root(); }

  JsonDocument document;
  Budget::Share share;
};

// Its client has shown the sandbox's token, or a signature.
class Call {
 public:
  Call(Services& shared, http::Exchange& request, Caller& sender, std::shared_ptr<control::Supervisor> target)
      : services{shared}, exchange{request}, caller{sender}, sandbox{std::move(target)} {}

  SandboxId sandbox_id() const { return sandbox->ref().id; }

  // Wakes the sandbox if its policy says so.
  Task<Result<agent::Client>> connect(Use use = Use::kAccess);

  // As Exchange::read_piece, with any error as the client's fault that it is.
  Task<Result<std::string_view>> read_piece();

  // The body as one message, or as one frame and no more. Either goes into `message`.
  Task<Result<>> read_unary();
  Task<Result<>> read_only_frame();

  // Puts the next frame into `message`. False at the end of the body.
  Task<Result<bool>> read_frame();

  Task<Result<>> reply(Json json);
  Task<Result<>> send(Json json);  // As the next frame of a stream.
  Task<Result<>> end_stream(Result<> outcome);

  // What `source` gives next. `keepalive` is sent whenever the wait has been as long as the client asked.
  template <typename Source>
  auto wait_for_next(Source& source, Json keepalive) -> decltype(source.next()) {
    while (true) {
      std::optional<typename decltype(source.next())::value_type> event;
      co_await race(store_in(event, source.next()), services.clock.sleep(options.keepalive));
      if (event) co_return *std::move(event);
      CO_TRY(co_await send(keepalive));
    }
  }

  // Runs `listing`, which fetches a list and replies with it, under the budget for listings and its deadline.
  Task<Result<>> within_listing_budget(Task<Result<>> listing);

  // Replies with {key: [...]}, made off the event loop. kTooLarge past kMostListingBytes.
  template <typename Item>
  Task<Result<>> reply_with_list(std::string_view key, std::vector<Item> items, Json (*render)(const Item&)) {
    const auto job = [&]() -> Result<Json> {
      Json list = Json::array();
      for (const Item& item : std::exchange(items, {})) {
        if (list.push(render(item)).text().size() > kMostListingBytes) {
          return fail(Code::kTooLarge, "the list is longer than {} bytes", kMostListingBytes);
        }
      }
      return std::move(Json::object().add(key, list));
    };
    CO_TRY(Json json, co_await services.workers.run(job));
    co_return co_await reply(std::move(json));
  }

  Services& services;
  http::Exchange& exchange;
  Caller& caller;
  const std::shared_ptr<control::Supervisor> sandbox;
  CallOptions options;
  Message message;

 private:
  Task<Result<Budget::Share>> wait_for_share(FairBudget& budget, size_t amount);
  Task<Result<bool>> has_more();
  Task<Result<>> read_up_to(std::string& text, size_t size);
  Task<Result<std::string>> read_text(size_t most);
  Task<Result<>> parse(std::string text);
  Task<Result<>> write_frame(std::string frame);

  std::string_view unread_;  // Of the body's latest piece.
};

// Whether a connection to the VM of `life` gave `error` because the sandbox has left that VM.
Task<bool> is_caused_by_leaving(Error error, control::Supervisor& sandbox, SandboxRef life, Clock& clock);

}  // namespace airlock::api::e2b::envd
