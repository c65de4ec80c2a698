#include "http/pool.h"

#include <algorithm>

#include "http/connection.h"

namespace airlock::http {
namespace {

constexpr size_t kPingHeadLimit = 4 * kKiB;

Task<Result<bool>> ping(const Pool::Line& line) {
  Connection& connection = *line.connection;
  const std::string request =
      fmt::format("GET {} HTTP/1.1\r\nHost: {}\r\n\r\n", Pool::kPingPath, line.address);
  CO_TRY(co_await connection.write(request));
  CO_TRY(const Head head, co_await connection.read_head(Parser::Kind::kReply, kPingHeadLimit));
  co_return head.status == 204 && head.keep_alive&& connection.is_between_messages();
}

}  // namespace

Task<Result<Pool::Line>> Pool::take(std::string address) {
  idle_.remove_if([this](const Line& line) { return clock_.now() >= line.opened_at + kLongestLife; });
  const auto leads_there = [&](const Line& line) { return line.address == address; };
  // The latest, so that those which a burst left behind are closed.
  if (const auto latest = std::find_if(idle_.rbegin(), idle_.rend(), leads_there); latest != idle_.rend()) {
    Line line = std::move(*latest);
    idle_.erase(std::next(latest).base());
    const auto is_willing = co_await with_deadline(clock_, kTimeToPing, "ping", ping(line));
    if (is_willing.value_or(false)) co_return line;
    idle_.remove_if(leads_there);  // They are likely as dead, and each would cost a wait.
  }
  CO_TRY(auto stream, co_await dial_(address));
  co_return Line{.address = std::move(address),
                 .connection = std::make_shared<Connection>(clock_, std::move(stream), kLongestIdle),
                 .opened_at = clock_.now()};
}

void Pool::keep(Line line) {
  if (idle_.size() == kMostIdle) idle_.pop_front();
  line.idle_since = clock_.now();
  idle_.push_back(std::move(line));
  kept_.notify_all();
}

Task<> Pool::close_unused() {
  const auto time_left = [this](const Line& line) { return line.idle_since + kLongestIdle - clock_.now(); };
  while (true) {
    while (idle_.empty()) co_await kept_.wait();
    co_await clock_.sleep(time_left(idle_.front()));
    idle_.remove_if([&](const Line& line) { return time_left(line) <= 0s; });
  }
}

}  // namespace airlock::http
