// More bytes never change what a connection was taken for; and an authority, written anew, is the same one.
#include <cstdint>
#include <cstdlib>

#include "gateway/authority.h"
#include "gateway/opening.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using airlock::gateway::Authority;
  using airlock::gateway::read_opening;
  const std::string_view bytes{reinterpret_cast<const char*>(data), size};
  const auto whole = read_opening(bytes);
  if (const auto early = read_opening(bytes.substr(0, size / 2)); early && early != whole) std::abort();
  if (const auto named = Authority::parse(bytes); named && Authority::parse(named->text()) != named)
    std::abort();
  return 0;
}
