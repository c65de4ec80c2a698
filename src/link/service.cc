#include "link/service.h"

#include "base/defer.h"
#include "base/log.h"

namespace airlock::link {
namespace {

constexpr Duration kPauseAfterAcceptError = 100ms;

// What a guest prints while a slow replica has this much to read is left out.
constexpr size_t kLargestBacklog = 4 * kMiB;
constexpr size_t kLargestOutput = 64 * kKiB;

std::string encoded(const Reply& reply) {
  auto message = encode(reply);
  if (!message) message = encode(Reply{.id = reply.id, .error = message.error()});
  return message.value_or("");
}

void post_output(Channel& channel, uint64_t id, std::string_view output) {
  for (size_t at = 0; at < output.size() && channel.backlog() < kLargestBacklog; at += kLargestOutput) {
    channel.post(encoded({.id = id, .output = std::string{output.substr(at, kLargestOutput)}}));
  }
}

// An agent has no use for half a connection.
class AgentStream final : public Duplex {
 public:
  explicit AgentStream(std::unique_ptr<Stream> stream) : stream_{std::move(stream)} {}
  Task<Result<size_t>> read_some(std::span<char> buffer) override { return stream_->read_some(buffer); }
  Task<Result<>> write(std::string_view data) override { return stream_->write(data); }
  Task<Result<>> finish() override { co_return Result<>{}; }

 private:
  std::unique_ptr<Stream> stream_;
};

Task<Result<std::unique_ptr<Duplex>>> dial(Node& node, const Call& call) {
  if (call.verb == Verb::kDialPort)
    co_return co_await node.dial_port(call.sandbox, static_cast<uint16_t>(call.number));
  CO_TRY(auto stream, co_await node.dial(call.sandbox));
  co_return std::make_unique<AgentStream>(std::move(stream));
}

}  // namespace

Service::Service(const Executor& executor, Clock& clock, const Trust& trust, Fd listener, std::string node_id,
                 Performer& performer, std::function<bool()> may_serve)
    : executor_{executor},
      clock_{clock},
      trust_{trust},
      node_id_{std::move(node_id)},
      performer_{performer},
      may_serve_{std::move(may_serve)},
      finishers_{executor},
      connections_{executor} {
  connections_.spawn(accept_from(std::move(listener)));
}

Task<> Service::stop() {
  co_await connections_.cancel_and_join();
  while (calls_ > 0) co_await call_ended_.wait();
}

void Service::notice_epochs(std::span<const int64_t> epochs) {
  for (uint32_t shard = 0; shard < std::min<size_t>(epochs.size(), kMostShards); ++shard) {
    raise_epoch(shard, epochs[shard]);
  }
}

void Service::raise_epoch(uint32_t shard, int64_t epoch) {
  if (epoch <= shards_[shard].epoch) return;
  shards_[shard].epoch = epoch;
  for (const auto& visit : visits_) {
    if (visit->fence.shard == shard) visit->channel->cut();
  }
}

void Service::cut_sessions() {
  for (const auto& visit : visits_) {
    if (visit->is_session) visit->channel->cut();
  }
}

bool Service::admits(const Fence& fence) { return fence.epoch == shards_[fence.shard].epoch && may_serve_(); }

Task<> Service::accept_from(Fd listener) {
  while (true) {
    auto socket = co_await http::accept_one(listener);
    if (!socket) {
      co_await clock_.sleep(kPauseAfterAcceptError);  // No event says that a descriptor has come free.
    } else if (*socket && strangers_ < kMostStrangers) {
      connections_.spawn(receive(*std::move(socket)));
    }
  }
}

Task<Result<Call>> Service::greet(Fd socket, Visit& visit) {
  ++strangers_;
  const Defer known{[this] { --strangers_; }};
  CO_TRY(visit.channel, co_await Channel::accept(trust_, std::move(socket)));
  CO_TRY(const std::string message, co_await visit.channel->receive());
  CO_TRY(Call call, parse_call(message));
  if (call.fence.node != node_id_ || call.fence.shard >= kMostShards) {
    co_return fail(Code::kNotFound, "it is for another node");
  }
  co_return call;
}

Task<> Service::receive(Fd socket) {
  const auto visit = std::make_shared<Visit>();
  const auto first = co_await with_deadline(clock_, kTimeToOpen, "greet", greet(std::move(socket), *visit));
  if (!first) co_return log::debug("dropped a connection: {}", first.error().message);
  visit->fence = first->fence;
  visit->is_session = first->verb == Verb::kHello;
  raise_epoch(visit->fence.shard, visit->fence.epoch);
  if (!admits(visit->fence)) co_return;

  // A shard has one session, so nothing that it sent on an earlier one can arrive late.
  for (const auto& other : visits_) {
    if (!visit->is_session || !other->is_session || other->fence.shard != visit->fence.shard) continue;
    other->fence.epoch = -1;
    other->channel->cut();
  }
  const auto place = visits_.insert(visits_.end(), visit);
  const Defer leave{[&] {
    visits_.erase(place);
    visit->cancellable.clear();
  }};
  if (visit->is_session) {
    visit->channel->post(encoded({}));
    std::ignore = co_await first_of(take_calls(visit), visit->channel->send_posted());
    visit->channel->cut();  // A call that is still under way keeps it open.
  } else if (first->verb == Verb::kDial || first->verb == Verb::kDialPort) {
    std::ignore = co_await carry_stream(*visit->channel, *first);
  }
}

Task<Result<>> Service::carry_stream(Channel& channel, const Call& call) {
  const auto guest = co_await dial(performer_.node(), call);
  if (!guest) co_return co_await channel.send(encoded({.error = guest.error()}));
  CO_TRY(co_await channel.send(encoded({})));
  co_return co_await relay(channel, **guest);
}

Task<Result<>> Service::take_calls(std::shared_ptr<Visit> visit) {
  while (true) {
    CO_TRY(const std::string message, co_await visit->channel->receive());
    CO_TRY(Call call, parse_call(message));
    if (!admits(visit->fence)) co_return Result<>{};
    for (const uint64_t id : std::exchange(visit->answered, {})) visit->cancellable.erase(id);
    if (call.verb == Verb::kCancel) {
      visit->cancellable.erase(call.id);
    } else if (Performer::may_be_cancelled(call.verb)) {
      TaskGroup& owner = visit->cancellable.try_emplace(call.id, executor_).first->second;
      owner.spawn(answer(visit, std::move(call)));
    } else {
      finishers_.spawn(answer(visit, std::move(call)));
    }
  }
}

// A list waits for the creates that an earlier session began, or it could miss a life that is about to be.
Task<> Service::answer(std::shared_ptr<Visit> visit, Call call) {
  Shard& shard = shards_[visit->fence.shard];
  const size_t creates = call.verb == Verb::kCreate ? 1 : 0;
  const uint64_t id = call.id;
  shard.creates += creates;
  ++calls_;
  const Defer ended{[&] {
    shard.creates -= creates;
    shard.create_ended.notify_all();
    --calls_;
    call_ended_.notify_all();
  }};
  while (call.verb == Verb::kList && shard.creates > 0) co_await shard.create_ended.wait();
  const Reply reply = co_await performer_.perform(
      std::move(call), [&](std::string_view output) { post_output(*visit->channel, id, output); });
  visit->channel->post(encoded(reply));
  visit->answered.push_back(id);
}

}  // namespace airlock::link
