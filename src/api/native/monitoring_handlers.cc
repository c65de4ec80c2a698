// Lifecycle events, what a sandbox uses, and the metrics.
#include "api/native/call.h"
#include "api/native/errors.h"
#include "api/native/handlers.h"
#include "api/native/replies.h"
#include "control/census.h"
#include "model/time_text.h"

namespace airlock::api::native {
namespace {

constexpr size_t kTypicalJsonBytes = 256;

// What a stream of events is about. That of an operation or a sandbox ends with it.
enum class Subject { kTenant, kSandbox, kOperation };

control::Events& events(Call& call) { return call.services.control.events(); }

Json event_json(const LifecycleEvent& event) {
  return Json::object({{"sequence", event.seq},
                       {"event_type", name_of(event.type)},
                       {"operation_id", event.operation},
                       {"created_at", format_time(event.time)},
                       {"event", Json::object({{"sandbox_id", event.sandbox.text()},
                                               {"kind", event.kind},
                                               {"cause", event.cause},
                                               {"state", event.state},
                                               {"message", event.message}})}});
}

Json sample_json(const session::Sample& sample) {
  return Json::object({{"time", format_time(sample.time)},
                       {"cpu_percent", Json::decimal(100 * sample.cpu_share)},
                       {"memory_used_bytes", sample.usage.memory_used},
                       {"memory_total_bytes", sample.usage.memory_total},
                       {"disk_used_bytes", sample.usage.disk_used},
                       {"disk_total_bytes", sample.usage.disk_total}});
}

bool is_last(const LifecycleEvent& event, Subject subject) {
  if (subject == Subject::kOperation) return event.type != EventType::kCreated;
  return subject == Subject::kSandbox && event.state == kDeletedState;
}

Task<Result<>> follow(Call& call, Subject subject, EventFilter filter) {
  CO_TRY(co_await call.exchange.start_events(call.route.status, {}));
  while (true) {
    const auto more = co_await first_of(call.services.fail_at_stop<std::vector<LifecycleEvent>>(),
                                        events(call).follow(call.tenant, filter));
    if (!more) co_return co_await call.exchange.send_event(error_event(more.error()));
    for (const LifecycleEvent& event : *more) {
      filter.after = event.seq;
      if (subject == Subject::kSandbox && !event.operation) continue;  // SPACE's clients know no others.
      CO_TRY(co_await call.exchange.send_event({.name = std::string{name_of(event.type)},
                                                .data = event_json(event).text(),
                                                .id = std::to_string(event.seq)}));
      if (is_last(event, subject)) co_return Result<>{};
    }
  }
}

Task<Result<>> reply_with_events(Call& call, EventFilter filter) {
  CO_TRY(const auto page, co_await events(call).read(call.tenant, filter, call.page().limit));
  co_return co_await reply_with_page(call, page, kTypicalJsonBytes, event_json);
}

// A place that the events have not reached, as after a restore from a backup, would miss all until then.
Task<Result<uint64_t>> place_to_follow_from(Call& call, bool from_now) {
  CO_TRY(const uint64_t last, co_await events(call).last_seq(call.tenant));
  co_return from_now ? last : std::min(last, call.log_position());
}

}  // namespace

Task<Result<>> read_events(Call& call) {
  EventFilter filter{.after = call.log_position()};
  if (const auto text = call.text("sandbox_id")) {
    CO_TRY(filter.sandbox, read_id<SandboxId>("sandbox_id", *text));
  }
  if (!call.wants_events()) co_return co_await reply_with_events(call, filter);
  const bool from_now = !call.text("after") && !call.text("cursor") && !call.last_event_id();
  CO_TRY(filter.after, co_await place_to_follow_from(call, from_now));
  co_return co_await follow(call, Subject::kTenant, filter);
}

Task<Result<>> read_operation_events(Call& call) {
  CO_TRY(const OperationId id, call.operation_id());
  CO_TRY(const Operation operation,
         co_await call.services.control.sandboxes().get_operation(call.tenant, id));
  EventFilter filter{.after = call.log_position(), .sandbox = operation.sandbox, .operation = id};
  if (!call.wants_events()) co_return co_await reply_with_events(call, filter);
  CO_TRY(filter.after, co_await place_to_follow_from(call, false));

  // The client may have seen its end already; and one from before there were events has none.
  CO_TRY(const auto all, co_await events(call).read(call.tenant, {0, operation.sandbox, id}, 0));
  const bool is_over = all.items.empty() ? operation.finished()
                                         : is_last(all.items.back(), Subject::kOperation) &&
                                               all.items.back().seq <= filter.after;
  if (is_over) co_return co_await call.exchange.start_events(call.route.status, {});
  co_return co_await follow(call, Subject::kOperation, filter);
}

// The sandbox is looked for after the place is, so its deletion is still to come.
Task<Result<>> follow_sandbox_events(Call& call) {
  CO_TRY(const uint64_t after, co_await place_to_follow_from(call, false));
  CO_TRY(call.services.control.sandboxes().find(call.tenant, call.sandbox));
  co_return co_await follow(call, Subject::kSandbox, {.after = after, .sandbox = call.sandbox});
}

Task<Result<>> get_usage(Call& call) {
  const auto text = call.text("since");
  const auto since = text ? parse_time(*text) : Time{};
  if (!since) co_return invalid_field("since", "must be a time in RFC 3339");
  CO_TRY(auto samples, co_await call.services.sessions.meter().read(call.tenant, call.sandbox));
  std::erase_if(samples, [&](const session::Sample& sample) {
    return std::chrono::floor<std::chrono::microseconds>(sample.time) <= *since;  // As it is shown.
  });
  CO_TRY(const auto cpu_time, co_await call.services.control.sandboxes().cpu_time(call.tenant, call.sandbox));
  co_return co_await call.reply(
      Json::object({{"sandbox_id", call.sandbox.text()},
                    {"vm_cpu_seconds",
                     cpu_time ? Json::decimal(std::chrono::duration<double>{*cpu_time}.count()) : Json{}},
                    {"samples", Json::array_of(samples, sample_json)}}));
}

Task<Result<>> get_metrics(Call& call) {
  control::Control& control = call.services.control;
  const auto only = call.caller.key().rank() == Role::kOperator ? std::nullopt : std::optional{call.tenant};
  std::vector<control::Survey> surveys = co_await control.take_census(only);
  surveys.push_back({"airlock_info",
                     "Always 1.",
                     {{{{"version", AIRLOCK_VERSION},
                        {"isolation", std::string{name_of(control.sandboxes().fleet().isolation)}}},
                       1}}});
  std::string text =
      co_await call.services.workers.run([&] { return control.metrics().render(surveys, only); });
  co_return co_await call.exchange.reply(
      {.headers = {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"},
                   {"Cache-Control", "no-store"}},
       .body = std::move(text)});
}

}  // namespace airlock::api::native
