#include "base/duplex.h"

#include <sys/socket.h>

#include "base/units.h"

namespace airlock {
namespace {

constexpr size_t kSmallestBuffer = 4 * kKiB;
constexpr size_t kLargestBuffer = 128 * kKiB;

class SocketDuplex final : public Duplex {
 public:
  SocketDuplex(const Executor& executor, Fd socket)
      : socket_{socket.get()}, stream_{make_stream(executor, std::move(socket))} {
    set_reset_on_close(true);
  }

  Task<Result<size_t>> read_some(std::span<char> buffer) override { return stream_->read_some(buffer); }
  Task<Result<>> write(std::string_view data) override { return stream_->write(data); }

  Task<Result<>> finish() override {
    if (::shutdown(socket_, SHUT_WR) < 0) co_return errno_error("end a connection");
    set_reset_on_close(false);
    co_return Result<>{};
  }

 private:
  void set_reset_on_close(bool reset) const {
    const linger option{.l_onoff = reset ? 1 : 0, .l_linger = 0};
    ::setsockopt(socket_, SOL_SOCKET, SO_LINGER, &option, sizeof option);
  }

  int socket_;
  std::unique_ptr<Stream> stream_;
};

// Of the two directions, the first to end leaves the outcome to the second.
Task<Result<>> pour(Duplex& from, Duplex& to, std::optional<Result<>>& first) {
  std::string buffer(kSmallestBuffer, '\0');
  Result<> passed;
  for (bool more = true; more && passed;) {
    CO_TRY(const size_t count, co_await from.read_some(buffer));
    more = count > 0;
    passed = co_await (more ? to.write(std::string_view{buffer}.substr(0, count)) : to.finish());
    if (count == buffer.size() && count < kLargestBuffer) buffer.resize(2 * count);
  }
  if (first) co_return passed ? *first : passed;
  first = passed;
  for (Notifier never;;) co_await never.wait();
}

}  // namespace

std::unique_ptr<Duplex> make_duplex(const Executor& executor, Fd socket) {
  return std::make_unique<SocketDuplex>(executor, std::move(socket));
}

Task<Result<>> relay(Duplex& one, Duplex& other) {
  std::optional<Result<>> first;
  co_return co_await first_of(pour(one, other, first), pour(other, one, first));
}

}  // namespace airlock
