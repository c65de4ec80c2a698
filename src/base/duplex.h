// A byte stream whose two directions end separately, as a TCP connection's do.
#pragma once

#include "base/stream.h"

namespace airlock {

class Duplex : public Stream {
 public:
  // Tells the peer that nothing more will be written. Reading goes on. No write may be under way.
  virtual Task<Result<>> finish() = 0;
};

// Over a connected socket. Dropping it before finish() resets the connection, so that the peer cannot take
// what it has for all there was.
std::unique_ptr<Duplex> make_duplex(const Executor& executor, Fd socket);

// Passes bytes both ways, and each side's end to the other, until both have ended or a read fails. A side
// that takes no more is still heard out, as it may have said why.
Task<Result<>> relay(Duplex& one, Duplex& other);

}  // namespace airlock
