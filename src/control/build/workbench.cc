#include "control/build/workbench.h"

#include "base/log.h"
#include "control/network.h"

namespace airlock::control {
namespace {

using egress::Decision;

constexpr size_t kMostRefusals = 8;

void note_refusals(const std::shared_ptr<std::set<std::string>>& refusals,
                   std::span<const Decision> decisions) {
  for (const Decision& decision : decisions) {
    if (refusals->size() == kMostRefusals) return;
    if (decision.outcome == Decision::Outcome::kAllowed || decision.kind == Decision::Kind::kDropped)
      continue;
    // apt asks for an SRV record of each mirror and does without, so this would only mislead.
    if (decision.kind == Decision::Kind::kDns && decision.host.starts_with('_')) continue;
    const std::string place =
        decision.port == 0 ? decision.host : fmt::format("{}:{}", decision.host, decision.port);
    refusals->insert(decision.outcome == Decision::Outcome::kRefused
                         ? fmt::format("{} was refused ({})", place, decision.rule)
                         : fmt::format("{} failed ({})", place, decision.detail));
  }
}

Task<> destroy(Fleet& fleet, SandboxRef life, std::shared_ptr<const void> /*its room*/) {
  if (const auto network = fleet.builders.extract(life.id)) network.mapped()->close();
  const Result<> destroyed = co_await fleet.node.destroy(life);
  if (!destroyed) log::warning("destroy the builder {}: {}", life.id.text(), destroyed.error().message);
}

}  // namespace

Task<Result<std::unique_ptr<Workbench>>> Workbench::open(Fleet& fleet, TaskGroup& chores, TenantId tenant,
                                                         Room& room, Origin origin) {
  CO_TRY(co_await room.take());
  CO_TRY(const NodeInfo node, co_await fleet.node.info());

  const SandboxRef life{.id = SandboxId::random()};
  std::unique_ptr<Workbench> builder{new Workbench{fleet}};
  builder->life_ = {new SandboxRef{life},
                    [&fleet, &chores, share = room.share()](const SandboxRef* ref) mutable {
                      chores.spawn(destroy(fleet, *ref, std::move(share)));
                      delete ref;
                    }};
  builder->network_ = fleet.builders[life.id] = std::make_shared<Network>(
      fleet, tenant, life.id, nullptr, std::bind_front(note_refusals, builder->refusals_));
  CO_TRY(co_await builder->network_->create({.sandbox = life,
                                             .tenant = tenant,
                                             .template_digest = node.templates.front().digest,
                                             .resources = room.each(),
                                             .origin = std::move(origin),
                                             .is_builder = true}));
  co_return builder;
}

Task<Result<agent::Client>> Workbench::connect() {
  CO_TRY(auto stream, co_await fleet_.node.dial(*life_));
  co_return agent::Client{std::move(stream), fleet_.clock};
}

Task<Result<>> Workbench::set_policy(HeldPolicy policy, std::vector<egress::Credential> credentials) {
  network_->notice(std::move(policy), std::move(credentials));
  return network_->wait_until_in_force();
}

Task<std::vector<std::string>> Workbench::take_refusals() {
  co_await network_->catch_up();
  const std::set<std::string> taken = std::exchange(*refusals_, {});
  co_return std::vector<std::string>{taken.begin(), taken.end()};
}

}  // namespace airlock::control
