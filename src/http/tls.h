// TLS 1.2 or later over a Stream, for HTTP/1.1 at either end. No call has a deadline of its own.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/certificate.h"
#include "base/duplex.h"

namespace airlock::http {

// One that ends without the peer's word that it has finished was cut short, and the read fails. finish()
// gives the peer that word.
class TlsStream : public Duplex {};

struct Identity {
  std::vector<Certificate> chain;  // The server's own comes first.
  PrivateKey key;
};

class TlsServer {
 public:
  // Asked in each handshake, with the name that the client wants: any bytes, or none.
  using Source = std::function<Result<Identity>(std::string_view server_name)>;

  // Fails if what `source` gives for no name could not be used, as when its key is too weak.
  static Result<TlsServer> make(Source source);

  // Accepts only a client that proves an identity which `root` has issued, in TLS 1.3.
  static Result<TlsServer> mutual(const Identity& identity, const Certificate& root);

  Task<Result<std::unique_ptr<TlsStream>>> accept(std::unique_ptr<Stream> stream) const;

 private:
  std::shared_ptr<Source> source_;
  std::shared_ptr<SSL_CTX> settings_;
};

class TlsClient {
 public:
  // Accepts a server that proves its name under one of this machine's roots, or under one of `more_roots`.
  static Result<TlsClient> trusting(const std::vector<Certificate>& more_roots);

  // Accepts only a server whose certificate is `pinned` or was issued by it, whatever its name.
  static Result<TlsClient> pinned_to(const Certificate& pinned);

  // Likewise, and proves `identity` to it.
  static Result<TlsClient> mutual(const Identity& identity, const Certificate& root);

  // Accepts any server, and an end without its word: for a link that nobody else can reach.
  static Result<TlsClient> unchecked();

  // kUnauthenticated if the server is not accepted.
  Task<Result<std::unique_ptr<TlsStream>>> connect(std::unique_ptr<Stream> stream, std::string host) const;

 private:
  std::shared_ptr<SSL_CTX> settings_;
  bool checks_name_ = true;
};

// Whether a client that begins with this byte is speaking TLS.
inline bool begins_tls(char byte) { return byte == '\x16'; }

}  // namespace airlock::http
