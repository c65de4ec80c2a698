#include "builder/input.h"

#include <memory>
#include <utility>

#include "base/sha256.h"
#include "base/units.h"

namespace airlock::builder {
namespace {

constexpr size_t kPieceBytes = 256 * kKiB;

std::string digest_from(Sha256& hash) { return "sha256:" + hash.finish(); }

}  // namespace

Input input_from(Fd file) {
  return [file = std::make_shared<Fd>(std::move(file)),
          buffer = std::make_shared_for_overwrite<char[]>(kPieceBytes)]() -> Result<std::string_view> {
    TRY(const size_t count, read_some(*file, {buffer.get(), kPieceBytes}));
    return std::string_view{buffer.get(), count};
  };
}

Input input_from(std::string bytes) {
  return [bytes = std::move(bytes), given = false]() mutable -> Result<std::string_view> {
    return std::exchange(given, true) ? std::string_view{} : bytes;
  };
}

Input bounded(Input input, uint64_t most, std::string what) {
  return [input = std::move(input), most, what = std::move(what),
          count = uint64_t{0}]() mutable -> Result<std::string_view> {
    TRY(const std::string_view piece, input());
    count += piece.size();
    if (count > most) return fail(Code::kTooLarge, "{} may have at most {} bytes", what, most);
    return piece;
  };
}

Result<std::string> read_all(Input input, size_t most, std::string what) {
  const Input limited = bounded(std::move(input), most, std::move(what));
  std::string all;
  while (true) {
    TRY(const std::string_view piece, limited());
    if (piece.empty()) return all;
    all += piece;
  }
}

Result<> drain(const Input& input) {
  while (true) {
    TRY(const std::string_view piece, input());
    if (piece.empty()) return {};
  }
}

std::string digest_of(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes);
  return digest_from(hash);
}

Input verified(Input input, std::string digest) {
  return [input = std::move(input), digest = std::move(digest), hash = std::make_shared<Sha256>(),
          found = std::string{}]() mutable -> Result<std::string_view> {
    if (found.empty()) {
      TRY(const std::string_view piece, input());
      hash->add(piece);
      if (!piece.empty()) return piece;
      found = digest_from(*hash);
    }
    if (found != digest) return fail(Code::kInvalid, "it is corrupt: its bytes have the digest {}", found);
    return std::string_view{};
  };
}

Input verified(Input input, const Blob& blob) {
  auto sized = [input = std::move(input), size = blob.size,
                count = uint64_t{0}]() mutable -> Result<std::string_view> {
    TRY(const std::string_view piece, input());
    count += piece.size();
    if (piece.empty() ? count == size : count <= size) return piece;
    return fail(Code::kInvalid, "it is corrupt: it has {} than its {} bytes", count > size ? "more" : "fewer",
                size);
  };
  return verified(std::move(sized), blob.digest);
}

}  // namespace airlock::builder
