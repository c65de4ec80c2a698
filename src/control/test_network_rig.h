// The rig, with short ways to write policies and to see what a gateway has.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "control/test_rig.h"
#include "model/egress/compile.h"
#include "model/egress/shorthand.h"

namespace airlock::control {

struct NetworkRig : Rig {
  static egress::Document allowing(std::string_view rule) {
    egress::Document policy;
    must(egress::add_allow(policy, rule));
    return policy;
  }

  // `spec` is NAME@HOST.
  static egress::Document sending(std::string_view spec) {
    egress::Document policy;
    must(egress::add_secret(policy, spec));
    return policy;
  }

  static egress::Grant grant_of(const egress::Document& policy) {
    return {.policy = egress::compile(policy)};
  }

  Networks& networks() { return control->networks(); }
  Secrets& secrets() { return control->secrets(); }

  SecretRecord put(std::string name, std::string value) {
    return must(run(secrets().put(ours, std::move(name), std::move(value))));
  }

  SandboxId create_with(egress::Document policy, SandboxState state = SandboxState::kRunning) {
    return create_in(state, {.network_policy = std::move(policy)});
  }

  Task<Result<Operation>> setting(SandboxId id, std::optional<egress::Document> policy,
                                  std::optional<Idempotency> key = {}) {
    return sandboxes().update(ours, id, {.network_policy = NetworkPolicyChange{std::move(policy)}},
                              std::move(key));
  }

  // Begins a call, and cancels it as soon as it has reached the store.
  template <typename T>
  void abandon(Task<T> task) {
    calls.spawn(keep(std::make_shared<std::optional<T>>(), std::move(task)));
    loop.settle();
    loop.run(calls.cancel_and_join());
    settle();
  }

  egress::Document policy_of(SandboxId id) { return must(run(networks().get_policy(ours, id))); }
  std::string header_of(SandboxId id) const { return node.grant(id).credentials.at(0).value; }

  const egress::Document first = allowing("first.example");
  const egress::Document second = allowing("second.example");
  const egress::Document third = allowing("third.example");
};

}  // namespace airlock::control
