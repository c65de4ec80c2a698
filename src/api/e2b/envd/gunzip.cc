#include "api/e2b/envd/gunzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <new>

#include "base/units.h"

namespace airlock::api::e2b::envd {
namespace {

constexpr int kGzipOnly = 16 + MAX_WBITS;

void release(z_stream* stream) {
  ::inflateEnd(stream);
  delete stream;
}

}  // namespace

Gunzip::Gunzip() : stream_{new z_stream{}, release}, output_(256 * kKiB, '\0') {
  if (inflateInit2(stream_.get(), kGzipOnly) != Z_OK) throw std::bad_alloc{};
}

Result<std::string_view> Gunzip::inflate(std::string_view& input) {
  z_stream& stream = *stream_;
  stream.next_in = reinterpret_cast<const Bytef*>(std::to_address(input.begin()));
  stream.avail_in = static_cast<uInt>(input.size());
  stream.next_out = reinterpret_cast<Bytef*>(output_.data());
  stream.avail_out = static_cast<uInt>(output_.size());
  // One file may be several members, each a whole gzip stream.
  while (stream.avail_out > 0 && (!whole_ || stream.avail_in > 0)) {
    if (whole_) ::inflateReset(&stream);
    const int status = ::inflate(&stream, Z_NO_FLUSH);
    whole_ = status == Z_STREAM_END;
    if (status == Z_BUF_ERROR) break;
    if (status != Z_OK && !whole_) {
      return fail(Code::kInvalid, "the body is not valid gzip: {}", stream.msg != nullptr ? stream.msg : "");
    }
  }
  input.remove_prefix(input.size() - stream.avail_in);
  return std::string_view{output_.data(), output_.size() - stream.avail_out};
}

Result<> Gunzip::finish() const {
  if (whole_) return {};
  return fail(Code::kInvalid, "the body ends in the middle of its gzip stream");
}

}  // namespace airlock::api::e2b::envd
