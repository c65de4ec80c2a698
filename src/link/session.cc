#include "link/session.h"

#include "base/defer.h"

namespace airlock::link {
namespace {

// After a long outage, TCP would wait as long again before it tried. A new connection is quicker.
constexpr Duration kLongestStall = 10s;

}  // namespace

Task<Result<std::unique_ptr<Channel>>> open_channel(const Trust& trust, http::Endpoint node, Call first,
                                                    bool* is_refused) {
  CO_TRY(const std::string message, encode(first));
  CO_TRY(auto channel, co_await Channel::connect(trust, std::move(node)));
  CO_TRY(co_await channel->send(message));
  CO_TRY(const std::string answer, co_await channel->receive());
  CO_TRY(const Reply reply, parse_reply(answer));
  if (is_refused != nullptr) *is_refused = reply.error.has_value();
  CO_TRY(reply.outcome());
  co_return std::move(channel);
}

Task<Error> Session::run() {
  const Defer broken{[this] {
    is_broken_ = true;
    cut();
    for (auto& [id, pending] : pending_) pending.ended.notify_all();
  }};
  channel_->bear_stalls_for(kLongestStall);
  co_return (co_await first_of(receive_replies(), channel_->send_posted())).error();
}

Task<Result<>> Session::receive_replies() {
  while (true) {
    CO_TRY(const std::string message, co_await channel_->receive());
    CO_TRY(Reply reply, parse_reply(message));
    const auto found = pending_.find(reply.id);
    if (found == pending_.end()) continue;
    Pending& pending = found->second;
    if (reply.output.empty()) {
      pending.reply = std::move(reply);
      pending.ended.notify_all();
    } else if (pending.output) {
      pending.output(reply.output);
    }
  }
}

Task<std::optional<Reply>> Session::call(Call call, Node::Output output) {
  if (is_broken_) co_return std::nullopt;
  const uint64_t id = call.id = ++last_id_;
  const auto message = encode(call);
  if (!message) co_return Reply{.error = message.error()};
  channel_->post(*message);
  Pending& pending = pending_[id];
  pending.output = std::move(output);
  const Defer leave{[&] {
    if (!pending.reply && !is_broken_)
      channel_->post(encode(Call{.id = id, .verb = Verb::kCancel}).value_or(""));
    pending_.erase(id);
  }};
  while (!pending.reply && !is_broken_) co_await pending.ended.wait();
  co_return std::move(pending.reply);
}

}  // namespace airlock::link
