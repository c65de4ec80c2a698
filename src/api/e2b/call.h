// One request to E2B's control plane, and what all of them share.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "api/caller.h"
#include "api/e2b/journal.h"
#include "api/e2b/wire.h"
#include "api/options.h"
#include "http/exchange.h"
#include "http/router.h"
#include "session/sessions.h"

namespace airlock::api::e2b {

struct Services {
  control::Control& control;
  session::Sessions& sessions;
  Journal& journal;
  Clock& clock;
  const Options& options;
};

struct Call {
  control::Sandboxes& sandboxes() const { return services.control.sandboxes(); }
  const http::Request& request() const { return exchange.request(); }
  JsonView body() const { return document.root(); }

  // Of the path. One that is malformed names nothing, and so is kNotFound.
  Result<SandboxId> sandbox_id() const;

  // The sandbox of the path, or kNotFound if it is another tenant's or is gone. The second gives `otherwise`
  // for one that is paused.
  Result<std::shared_ptr<control::Supervisor>> sandbox() const;
  Result<std::shared_ptr<control::Supervisor>> running_sandbox(Code otherwise) const;

  // The operation once it has ended, however it did; and once it has succeeded.
  Task<Result<Operation>> wait_for(Operation operation) const;
  Task<Result<Operation>> perform(SandboxId sandbox, Order order) const;

  Task<Result<>> reply(int status, Json json);
  Task<Result<>> reply_page(Json items, const std::optional<std::string>& next_token);
  Task<Result<>> reply_done();

  Services& services;
  http::Exchange& exchange;
  Caller& caller;
  http::Match match;
  TenantId tenant;
  JsonDocument document;
};

// Why an operation that has ended did not succeed.
Result<> check_succeeded(const Operation& operation);

}  // namespace airlock::api::e2b
