// The guest's UDP: DNS, which the gateway answers, and flows that an address's rule allows.
#pragma once

#include <map>
#include <memory>

#include "gateway/context.h"

namespace airlock::gateway {

inline constexpr size_t kMostFlows = 128;  // The one that has been quiet for longest makes way.
inline constexpr size_t kMostLookups = 128;

class Datagrams {
 public:
  // The sockets are kDatagramsFd and kRepliesFd.
  Datagrams(Context& context, Fd socket, Fd replies);
  ~Datagrams();

  Task<Result<>> run();

 private:
  struct Ends {
    egress::Endpoint guest;
    egress::Endpoint dialled;

    auto operator<=>(const Ends&) const = default;
  };
  struct Flow;

  bool receive();
  void forward(const Ends& ends, std::string_view data);
  Flow* open_flow(const Ends& ends);
  void reply(const Ends& ends, std::string_view data);
  Task<> answer(Ends ends, std::string query);
  Task<> carry_replies(Ends ends, std::weak_ptr<Flow> watched);

  Context& context_;
  Fd socket_;
  Fd replies_;
  std::unique_ptr<char[]> scratch_;  // For one datagram, between two waits.
  std::map<Ends, std::shared_ptr<Flow>> flows_;
  TaskGroup lookups_{context_.executor};
};

}  // namespace airlock::gateway
