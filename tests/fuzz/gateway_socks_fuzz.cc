// A proxy's reply lies within its bytes, and more bytes never change what it was taken for.
#include <cstdlib>

#include "gateway/socks.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using airlock::gateway::read_socks_reply;
  const auto whole = read_socks_reply({data, size});
  const auto early = read_socks_reply({data, size / 2});
  if (whole && *whole > size) std::abort();
  if (!early && whole) std::abort();
  if (early && *early && (!whole || *whole != *early)) std::abort();
  return 0;
}
