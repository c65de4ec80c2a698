// The gateway's dealings with its node, which may go away and come back. See wire/gateway.h.
#pragma once

#include "gateway/streams.h"
#include "wire/gateway.h"

namespace airlock::gateway {

class Door {
 public:
  // The socket is kDoorInsideFd.
  Door(Context& context, Streams& streams, Fd socket)
      : context_{context}, streams_{streams}, socket_{std::move(socket)} {}

  // Fails if a setup cannot be applied, and the gateway must then end: its last one may allow more.
  Task<Result<>> run();

 private:
  Task<Result<>> admit_nodes();
  Task<Result<>> until_broken();
  Task<> converse(Fd stream);
  Task<Result<>> answer(Channel& node);
  Task<Result<>> announce(Channel& node);
  Result<wire::FromGateway> obey(std::string_view frame);

  Context& context_;
  Streams& streams_;
  Fd socket_;
  std::string build_;
  Result<> health_;
  Notifier broke_;
  TaskGroup conversation_{context_.executor};
};

}  // namespace airlock::gateway
