// What the parts of a gateway share.
#pragma once

#include "gateway/address_book.h"
#include "gateway/gatekeeper.h"
#include "gateway/journal.h"
#include "gateway/resolver.h"
#include "gateway/tls.h"

namespace airlock::gateway {

struct Context {
  Executor executor;
  Clock& clock;
  Gatekeeper gatekeeper;
  Journal journal{clock};
  Resolver resolver{clock, gatekeeper};
  AddressBook book = {};
  Tls tls{clock};
  size_t http2_connections = 0;
  size_t http2_spare_bytes = 64 * kMiB;  // See Backlog.
};

}  // namespace airlock::gateway
