// Configures network interfaces, in the network namespace that was current at open().
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/fd.h"

namespace airlock {

using Ipv4 = std::array<uint8_t, 4>;
using Mac = std::array<uint8_t, 6>;

class Netlink {
 public:
  static Result<Netlink> open();

  Result<int> index_of(const std::string& name) const;
  Result<> set_mac(int link, Mac mac);
  Result<> set_up(int link);
  Result<> move_to_namespace(int link, const Fd& network_namespace);
  Result<> add_address(int link, Ipv4 address, uint8_t prefix_length);
  Result<> add_permanent_neighbour(int link, Ipv4 address, Mac mac);
  Result<> add_default_route(int link, Ipv4 gateway);

  // Makes every address without a better route this namespace's own.
  Result<> add_local_default_route(int loopback);

 private:
  explicit Netlink(Fd socket) : socket_{std::move(socket)} {}
  Result<> send(std::string_view message, std::string_view doing);

  Fd socket_;
};

}  // namespace airlock
