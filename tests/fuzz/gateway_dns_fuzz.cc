// Whatever is taken for a query can be answered in one datagram, and asked again under the same name.
#include <cstdint>
#include <cstdlib>

#include "gateway/dns_message.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace dns = airlock::gateway::dns;
  const auto query = dns::parse({reinterpret_cast<const char*>(data), size});
  if (!query) return 0;
  const std::string reply = dns::make_reply(*query, dns::Status::kOk, std::array<airlock::Ipv4, 8>{});
  if (reply.size() > dns::kLongestDatagram || dns::parse(reply)->question != query->question) std::abort();
  if (!query->name) return 0;
  const std::string own = dns::make_query(1, *query->name, query->type);
  if (dns::parse(own)->name != query->name ||
      dns::parse(dns::readdress(own, *query))->question != query->question)
    std::abort();
  return 0;
}
