// Finding out what the shard's last owner left on the nodes.
#include "cluster/remote_nodes.h"
#include "store/store.h"

namespace airlock::cluster {
namespace {

using link::Verb;
using store::Database;

constexpr Duration kTimeToList = 5s;
constexpr Duration kTimeToMakeAgain = 5min;

}  // namespace

Task<Result<>> RemoteNodes::begin_takeover() {
  CO_TRY(auto rows, co_await store_.read([&](Database& db) { return store::read_lives(db, tenure_.shard); }));
  CO_TRY(co_await roster_.refresh());  // Or a node that has just joined would pass for a forgotten one.
  std::map<std::string, std::vector<Held>> by_node;
  for (store::LifeRow& row : rows) {
    const Held life = add(std::move(row));
    life->has_vm = life->row.should_have_vm;
    if (life->row.is_doomed) doom(life);
    if (!life->row.is_doomed) by_node[life->row.node].push_back(life);
  }
  TaskGroup checks{co_await boost::asio::this_coro::executor};
  for (auto& [node, lives] : by_node) checks.spawn(check_lives_on(node, std::move(lives)));
  co_await checks.join();
  co_return Result<>{};
}

Task<> RemoteNodes::check_lives_on(std::string node, std::vector<Held> lives) {
  const auto listed =
      co_await with_deadline(clock_, kTimeToList, "list", link_to(node)->ask({.verb = Verb::kList}));
  if (!listed) {
    for (const Held& life : lives) {
      life->is_in_doubt = life->row.is_being_made;
      if (life->is_in_doubt) tasks_.spawn(doom_unless_made_again(life));
    }
    co_return;
  }
  std::map<SandboxRef, bool> has_vm;
  for (const Life& life : listed->lives) has_vm[life.sandbox] = life.has_vm;
  for (const Held& life : lives) {
    const auto found = has_vm.find(life->row.sandbox);
    if (found == has_vm.end()) doom(life);
    if (found != has_vm.end()) life->has_vm = found->second;
    life->settled_in = life->link->present_session();  // Whoever takes it over says how it should be.
  }
}

Task<> RemoteNodes::doom_unless_made_again(Held life) {
  co_await clock_.sleep(kTimeToMakeAgain);
  if (life->is_in_doubt && !life->is_leaving) doom(life);
}

}  // namespace airlock::cluster
