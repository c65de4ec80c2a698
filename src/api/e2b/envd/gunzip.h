// Undoes gzip, a piece at a time.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"

struct z_stream_s;

namespace airlock::api::e2b::envd {

class Gunzip {
 public:
  Gunzip();

  // Uses up the front of `input`, and gives at most 256 KiB, valid until the next call. Gives nothing only
  // when it needs more input.
  Result<std::string_view> inflate(std::string_view& input);

  // At the end of the input: fails unless that was whole, and its checksums were right.
  Result<> finish() const;

 private:
  std::unique_ptr<z_stream_s, void (*)(z_stream_s*)> stream_;
  std::string output_;
  bool whole_ = false;
};

}  // namespace airlock::api::e2b::envd
