// A Connection after an upgrade, with whatever it had read past the head. Internal to this folder.
#pragma once

#include "base/duplex.h"
#include "http/connection.h"

namespace airlock::http {

class RawConnection final : public Duplex {
 public:
  explicit RawConnection(Connection& connection) : connection_{connection} {}

  Task<Result<size_t>> read_some(std::span<char> buffer) override { return connection_.read_raw(buffer); }
  Task<Result<>> write(std::string_view data) override { return connection_.write(data); }

  Task<Result<>> finish() override {
    co_await connection_.finish_sending();
    co_return Result<>{};
  }

 private:
  Connection& connection_;
};

}  // namespace airlock::http
