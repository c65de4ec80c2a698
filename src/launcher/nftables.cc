#include "launcher/nftables.h"

#include <nftables/libnftables.h>

#include <memory>

#include "base/text.h"

namespace airlock::launcher {

Result<> run_nftables(const std::string& commands) {
  const std::unique_ptr<nft_ctx, decltype(&nft_ctx_free)> nft{nft_ctx_new(NFT_CTX_DEFAULT), &nft_ctx_free};
  nft_ctx_buffer_error(nft.get());
  if (nft_run_cmd_from_buffer(nft.get(), commands.c_str()) == 0) return {};
  return fail(Code::kUnsupported, "{}", split(nft_ctx_get_error_buffer(nft.get()), '\n').front());
}

}  // namespace airlock::launcher
