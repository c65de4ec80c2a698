#include "base/stream.h"

#include <fcntl.h>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

#include "base/defer.h"

namespace airlock {
namespace asio = boost::asio;
namespace {

using Descriptor = asio::posix::stream_descriptor;
constexpr auto kAsValues = asio::as_tuple(asio::use_awaitable);

class DescriptorStream final : public Stream {
 public:
  DescriptorStream(const Executor& executor, Fd fd) : descriptor_{executor, fd.release()} {}

  Task<Result<size_t>> read_some(std::span<char> buffer) override {
    const auto [error, count] =
        co_await descriptor_.async_read_some(asio::buffer(buffer.data(), buffer.size()), kAsValues);
    if (!error || error == asio::error::eof) co_return count;
    co_await unwind_if_cancelled();
    co_return system_failure(error.value(), "read");
  }

  Task<Result<>> write(std::string_view data) override {
    const auto whole = [](const auto& failure, size_t) {
      return failure ? 0 : SIZE_MAX;
    };  // Not 64 KiB a call.
    const auto [error, count] = co_await asio::async_write(descriptor_, asio::buffer(data), whole, kAsValues);
    if (!error) co_return Result<>{};
    co_await unwind_if_cancelled();
    co_return system_failure(error.value(), "write");
  }

 private:
  Descriptor descriptor_;
};

Task<Result<>> wait_alone_for(const Fd& fd, Descriptor::wait_type event) {
  Descriptor descriptor{co_await asio::this_coro::executor, fd.get()};
  const int flags = ::fcntl(fd.get(), F_GETFL);
  const Defer restore{[&] { ::fcntl(descriptor.release(), F_SETFL, flags); }};
  const auto [error] = co_await descriptor.async_wait(event, kAsValues);
  if (!error) co_return Result<>{};
  co_await unwind_if_cancelled();
  co_return system_failure(error.value(), "wait for a descriptor");
}

Task<Result<>> wait_for(const Fd& fd, Descriptor::wait_type event) {
  // A copy can be registered with the loop even while another task waits on the original.
  CO_TRY(const Fd copy, duplicate(fd.get()));
  co_return co_await wait_alone_for(copy, event);
}

}  // namespace

std::unique_ptr<Stream> make_stream(const Executor& executor, Fd fd) {
  return std::make_unique<DescriptorStream>(executor, std::move(fd));
}

Task<Result<>> wait_readable(const Fd& fd) { return wait_for(fd, Descriptor::wait_read); }
Task<Result<>> wait_readable_alone(const Fd& fd) { return wait_alone_for(fd, Descriptor::wait_read); }
Task<Result<>> wait_writable(const Fd& fd) { return wait_for(fd, Descriptor::wait_write); }

}  // namespace airlock
