// An OpenSSL session that reads and writes through a Stream. Internal to this folder.
#pragma once

#include <openssl/ssl.h>

#include "http/tls.h"

namespace airlock::http {

using Session = std::unique_ptr<SSL, decltype(&SSL_free)>;

// `session` has been told which end it is.
Task<Result<std::unique_ptr<TlsStream>>> shake_hands(Session session, std::unique_ptr<Stream> below);

// Empties OpenSSL's queue of errors, which would otherwise be blamed on the next call.
Failure tls_failure(Code code, std::string_view doing);

}  // namespace airlock::http
