#include "launcher/link_rate.h"

#include "launcher/nftables.h"
#include "model/links.h"

namespace airlock::launcher {

Result<> limit_link_rate(uint32_t mib_per_second) {
  if (mib_per_second == 0) return {};
  std::string rules = "add table ip rate\n";
  for (const auto& [hook, side] : {std::pair{"prerouting", "iifname"}, std::pair{"postrouting", "oifname"}}) {
    rules += fmt::format("add chain ip rate {0} {{ type filter hook {0} priority raw; }}\n", hook);
    for (const Link& link : {kWorkloadLink, kAgentLink}) {
      rules += fmt::format("add rule ip rate {} {} \"{}\" limit rate over {} mbytes/second drop\n", hook,
                           side, link.tap, mib_per_second);
    }
  }
  const auto done = run_nftables(rules);
  return done ? done : while_doing("limit the network's rate with nftables", done.error());
}

}  // namespace airlock::launcher
