#include "launcher/link_rate.h"

#include <nftables/libnftables.h>

#include <memory>

#include "base/text.h"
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
  const std::unique_ptr<nft_ctx, decltype(&nft_ctx_free)> nft{nft_ctx_new(NFT_CTX_DEFAULT), &nft_ctx_free};
  nft_ctx_buffer_error(nft.get());
  if (nft_run_cmd_from_buffer(nft.get(), rules.c_str()) == 0) return {};
  return fail(Code::kUnsupported, "limit the network's rate with nftables: {}",
              split(nft_ctx_get_error_buffer(nft.get()), '\n').front());
}

}  // namespace airlock::launcher
