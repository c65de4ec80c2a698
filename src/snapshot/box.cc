#include "snapshot/box.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <zstd.h>

#include <algorithm>
#include <stdexcept>

#include "base/extents.h"

namespace airlock::snapshot {
namespace {

constexpr size_t kTagBytes = 16;
constexpr std::array<unsigned char, 12> kNonce{};
constexpr char kRaw = 0;
constexpr char kZstd = 1;

template <auto kFree>
struct Freer {
  void operator()(auto* pointer) const { kFree(pointer); }
};
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, Freer<kFree>>;

unsigned char* raw(char* bytes) { return reinterpret_cast<unsigned char*>(bytes); }
const unsigned char* raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(std::to_address(bytes.begin()));
}

void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error{"OpenSSL or zstd failed at an operation that cannot fail"};
}

// Never shrinks, as growing again would fill it again.
char* room(std::string& buffer, size_t size) {
  if (buffer.size() < size) buffer.resize(size);
  return buffer.data();
}

// Far quicker than letting zstd find out. A wrong guess costs only time or space.
bool looks_random(std::string_view content) {
  constexpr size_t kStride = 31;          // Odd, so that it does not meet one field of every record.
  constexpr ptrdiff_t kLeastValues = 88;  // The samples of a random page have 104, give or take 4.
  if (content.empty() || content.size() % kPageBytes != 0) return false;
  for (size_t page = 0; page < content.size(); page += kPageBytes) {
    std::array<bool, 256> seen{};
    for (size_t at = page; at < page + kPageBytes; at += kStride)
      seen[static_cast<unsigned char>(content[at])] = true;
    if (std::ranges::count(seen, true) < kLeastValues) return false;
  }
  return !content.substr(1).contains(content.substr(0, 16));  // Random, but repeated.
}

}  // namespace

Key keyed_hash(std::string_view key, std::string_view label, std::string_view message) {
  const Owned<EVP_MAC, EVP_MAC_free> hmac{EVP_MAC_fetch(nullptr, "HMAC", nullptr)};
  require(hmac != nullptr);
  const Owned<EVP_MAC_CTX, EVP_MAC_CTX_free> context{EVP_MAC_CTX_new(hmac.get())};
  std::string digest = "SHA256";
  const std::array settings{OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
                            OSSL_PARAM_construct_end()};
  require(context && EVP_MAC_init(context.get(), raw(key), key.size(), settings.data()) == 1);
  for (const std::string_view piece : {label, std::string_view{":"}, message}) {
    require(EVP_MAC_update(context.get(), raw(piece), piece.size()) == 1);
  }
  Key hash{};
  size_t size = 0;
  require(EVP_MAC_final(context.get(), raw(hash.data()), &size, hash.size()) == 1);
  return hash;
}

struct Boxer::State {
  // Gives `plain` itself, if it does not shrink.
  std::string_view compress(std::string_view plain) {
    if (!compressor) compressor.reset(ZSTD_createCCtx());
    require(compressor != nullptr);
    const size_t bound = ZSTD_compressBound(plain.size());
    const size_t size =
        ZSTD_compressCCtx(compressor.get(), room(packed, bound), bound, plain.data(), plain.size(), 1);
    return ZSTD_isError(size) == 0 && size < plain.size() ? std::string_view{packed}.substr(0, size) : plain;
  }

  void begin(const Key& key, bool encrypt) {
    require(cipher && EVP_CipherInit_ex(cipher.get(), EVP_aes_256_gcm(), nullptr,
                                        raw({key.data(), key.size()}), kNonce.data(), encrypt ? 1 : 0) == 1);
  }

  void run(std::string_view from, char* to) {
    int count = 0;
    require(from.empty() ||
            EVP_CipherUpdate(cipher.get(), raw(to), &count, raw(from), static_cast<int>(from.size())) == 1);
  }

  bool finish() {
    std::array<unsigned char, kTagBytes> nothing{};
    int count = 0;
    return EVP_CipherFinal_ex(cipher.get(), nothing.data(), &count) == 1;
  }

  Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> cipher{EVP_CIPHER_CTX_new()};
  Owned<ZSTD_CCtx, ZSTD_freeCCtx> compressor;  // These two are made when they are first needed.
  Owned<ZSTD_DCtx, ZSTD_freeDCtx> decompressor;
  std::string packed;
  std::string content;
};

Boxer::Boxer() : state_{std::make_unique<State>()} {}
Boxer::~Boxer() = default;

void Boxer::seal(const Key& key, std::string_view content, std::string& out) {
  State& state = *state_;
  const std::string_view body = looks_random(content) ? content : state.compress(content);
  const bool shrank = body.size() < content.size();

  const size_t at = out.size();
  out.resize(at + body.size() + kBoxOverhead);
  state.begin(key, true);
  state.run(body, &out[at]);
  state.run({shrank ? &kZstd : &kRaw, 1}, &out[at + body.size()]);
  require(state.finish() && EVP_CIPHER_CTX_ctrl(state.cipher.get(), EVP_CTRL_GCM_GET_TAG, kTagBytes,
                                                &out[out.size() - kTagBytes]) == 1);
}

bool Boxer::is_authentic(const Key& key, std::string_view box) {
  if (box.size() < kBoxOverhead) return false;
  State& state = *state_;
  std::string tag{box.substr(box.size() - kTagBytes)};
  box.remove_suffix(kTagBytes);
  state.begin(key, false);
  state.run(box, room(state.packed, box.size()));
  require(EVP_CIPHER_CTX_ctrl(state.cipher.get(), EVP_CTRL_GCM_SET_TAG, kTagBytes, tag.data()) == 1);
  return state.finish();
}

Result<std::string_view> Boxer::open(const Key& key, std::string_view box, size_t most_bytes) {
  if (!is_authentic(key, box)) return fail(Code::kInternal, "is corrupt: it fails authentication");
  State& state = *state_;
  const std::string_view body = std::string_view{state.packed}.substr(0, box.size() - kBoxOverhead);
  const char coding = state.packed[body.size()];
  if (coding != kRaw && coding != kZstd) return fail(Code::kInternal, "has an unknown coding");

  // zstd spells "unknown" and "error" as huge sizes.
  const uint64_t size = coding == kRaw ? body.size() : ZSTD_getFrameContentSize(body.data(), body.size());
  if (size > most_bytes) return fail(Code::kInternal, "holds more than {} bytes", most_bytes);
  if (coding == kRaw) return body;

  if (!state.decompressor) state.decompressor.reset(ZSTD_createDCtx());
  require(state.decompressor != nullptr);
  if (ZSTD_decompressDCtx(state.decompressor.get(), room(state.content, size), size, body.data(),
                          body.size()) != size) {
    return fail(Code::kInternal, "cannot be decompressed");
  }
  return std::string_view{state.content}.substr(0, size);
}

}  // namespace airlock::snapshot
