// Sessions above a control plane with one sandbox, whose agent a test plays.
#pragma once

#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <csignal>

#include "control/test_rig.h"
#include "session/sessions.h"
#include "session/test_agent.h"

namespace airlock::session {

using Call = wire::Request;

struct OneSandbox : control::Rig {
  void SetUp() override {
    std::signal(SIGPIPE, SIG_IGN);
    Rig::SetUp();
    sessions.emplace(loop.executor(), *control, clock, ConnectionLimits{.per_sandbox = 4, .in_all = 6});
    sandbox = create({.env = {{"A", "sandbox"}, {"B", "sandbox"}}}).sandbox;
  }

  void TearDown() override {
    loop.run(calls.cancel_and_join());
    readers.clear();
    loop.run(sessions->shut_down());
    loop.run(guest.hang_up());
    Rig::TearDown();
  }

  Result<SessionGrant> try_command(CommandSpec spec = {}, std::optional<Idempotency> idempotency = {}) {
    if (spec.argv.empty()) spec.argv = {"true"};
    return run(sessions->create(ours, sandbox, SessionKind::kProcess, spec, std::move(idempotency)));
  }

  Session command(CommandSpec spec = {}) { return must(try_command(std::move(spec))).session; }

  Attachment& attach(const Session& session, AttachOptions how = {.interactive = true}) {
    return *readers.emplace_back(must(std::move(*begin(sessions->attach(session, how))).value()));
  }

  // Past its Started.
  Attachment& follow(const Session& session, AttachOptions how = {.interactive = true}) {
    Attachment& reader = attach(session, how);
    EXPECT_EQ(next<Started>(reader).pid, 42U);
    return reader;
  }

  template <typename Kind>
  Kind next(Attachment& reader) {
    return std::get<Kind>(must(begin(reader.next())->value()));
  }

  Task<> cancel_calls_after(int turns_of_the_loop) {
    while (turns_of_the_loop-- > 0) co_await boost::asio::post(loop.executor(), boost::asio::use_awaitable);
    co_await calls.cancel_and_join();
  }

  SessionState state_of(const Session& session) {
    return must(run(sessions->get(ours, session.sandbox, session.id))).state;
  }

  FakeAgent guest{loop.executor(), node};
  std::optional<Sessions> sessions;
  std::vector<std::unique_ptr<Attachment>> readers;
  SandboxId sandbox;
};

}  // namespace airlock::session
