#include "cluster/node_link.h"

#include "base/defer.h"
#include "base/log.h"
#include "control/admission.h"
#include "model/link_broken.h"

namespace airlock::cluster {
namespace {

constexpr Duration kTimeToConnect = 5s;
constexpr Duration kShortestPause = 50ms;
constexpr Duration kLongestPause = 500ms;

Error::Detail lost_detail() { return {"reason", "node_lost"}; }

}  // namespace

bool is_node_lost(const Error& error) { return std::ranges::count(error.details, lost_detail()) > 0; }

class NodeLink::Tracked final : public Duplex {
 public:
  Tracked(std::shared_ptr<NodeLink> link, std::unique_ptr<link::Channel> channel)
      : link_{std::move(link)},
        channel_{std::move(channel)},
        place_{link_->streams_.insert(link_->streams_.end(), channel_.get())} {}
  Tracked(const Tracked&) = delete;
  Tracked& operator=(const Tracked&) = delete;
  ~Tracked() override { link_->streams_.erase(place_); }

  Task<Result<size_t>> read_some(std::span<char> buffer) override {
    const auto count = co_await channel_->read_some(buffer);
    co_return count ? count : link_broken(count.error());
  }
  Task<Result<>> write(std::string_view data) override { return channel_->write(data); }
  Task<Result<>> finish() override { return channel_->finish(); }

 private:
  std::shared_ptr<NodeLink> link_;
  std::unique_ptr<link::Channel> channel_;
  std::list<const link::Channel*>::iterator place_;
};

Result<> NodeLink::check() const {
  if (is_closed_) return control::shutting_down();
  if (!means_.roster.is_lost(fence_.node)) return {};
  Failure lost = fail(Code::kUnavailable, "its node was lost");
  lost.error().details = {lost_detail()};
  return lost;
}

std::shared_ptr<link::Session> NodeLink::present_session() const {
  return session_ && !session_->is_broken() && check() ? session_ : nullptr;
}

Task<Result<std::shared_ptr<link::Session>>> NodeLink::session() {
  const auto self = shared_from_this();
  ++waiting_;
  const Defer leave{[this] { --waiting_; }};
  while (true) {
    CO_TRY(check());
    if (auto session = present_session()) co_return session;
    if (!std::exchange(is_kept_, true)) means_.tasks.spawn(keep(self));
    co_await changed_.wait();
  }
}

Task<Result<link::Reply>> NodeLink::ask(link::Call call, Node::Output output) {
  const auto self = shared_from_this();
  while (true) {
    CO_TRY(const auto present, co_await session());
    auto reply = co_await present->call(call, output);
    if (!reply) continue;
    CO_TRY(reply->outcome());
    co_return *std::move(reply);
  }
}

Task<Result<std::unique_ptr<link::Channel>>> NodeLink::open(link::Call call, bool* is_refused) {
  CO_TRY(check());
  CO_TRY(http::Endpoint address, http::parse_endpoint(means_.roster.find(fence_.node)->row.address));
  call.fence = fence_;
  co_return co_await link::open_channel(means_.trust, std::move(address), std::move(call), is_refused);
}

Task<> NodeLink::keep(std::shared_ptr<NodeLink> self) {
  const Defer ended{[&] {
    self->is_kept_ = false;
    self->changed_.notify_all();
  }};
  Clock& clock = self->means_.clock;
  for (Duration pause = kShortestPause; self->waiting_ > 0 && self->check(); co_await clock.sleep(pause)) {
    auto channel = co_await with_deadline(clock, kTimeToConnect, "connect", self->open({}));
    if (channel && self->check()) {
      pause = kShortestPause;
      const auto session = self->session_ = std::make_shared<link::Session>(*std::move(channel));
      self->changed_.notify_all();
      const Error why = co_await session->run();
      self->session_.reset();
      log::debug("the session with {} has ended: {}", self->fence_.node, why.message);
    } else if (const Member* const member = self->means_.roster.find(self->fence_.node)) {
      const bool is_news = pause < kLongestPause && 2 * pause >= kLongestPause;
      if (!channel && is_news) {
        log::warning("reach node {} at {}: {}; trying on", member->row.name, member->row.address,
                     channel.error().message);
      }
      pause = std::min(2 * pause, kLongestPause);
    }
  }
}

Task<Result<std::unique_ptr<Duplex>>> NodeLink::open_stream(link::Call call) {
  const auto self = shared_from_this();
  bool is_refused = false;
  auto channel = co_await open(std::move(call), &is_refused);
  CO_TRY(check());
  if (is_refused) co_return Failure{channel.error()};
  if (!channel) co_return nullptr;
  co_return std::make_unique<Tracked>(self, *std::move(channel));
}

void NodeLink::notice() {
  if (check()) return;
  if (session_) session_->cut();
  for (const link::Channel* const stream : streams_) stream->cut();
  changed_.notify_all();
}

void NodeLink::close() {
  is_closed_ = true;
  notice();
}

}  // namespace airlock::cluster
