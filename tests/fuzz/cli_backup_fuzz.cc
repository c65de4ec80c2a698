#include <zstd.h>

#include <cstdlib>

#include "cli/maintenance/archive_reader.h"

namespace airlock::cli::maintenance {
namespace {

// It writes no file, since a fuzzer may be run as root.
class Judge final : public ArchiveSink {
 public:
  Result<> label(const Label& label) override { return require(parse_label(to_text(label)) == label); }

  Result<> file(const std::string& name, const Place& place, uint64_t size) override {
    size_ = size;
    return require(stays_within(name) && size <= place.most_bytes && place.mode <= 0777);
  }

  Result<> write(uint64_t offset, std::string_view data) override {
    return require(offset <= size_ && data.size() <= size_ - offset);
  }

  Result<> link(const std::string& name, const std::string& target) override {
    return require(stays_within(name) && !target.contains('/') && !target.contains('.'));
  }

 private:
  static bool stays_within(const std::string& name) {
    return !name.starts_with('/') && !("/" + name).contains("/.");
  }

  static Result<> require(bool holds) {
    if (!holds) std::abort();
    return {};
  }

  uint64_t size_ = 0;
};

void read(std::string_view rest) {
  Judge judge;
  const ArchiveInput input = [&](std::span<char> buffer) {
    const size_t count = rest.copy(buffer.data(), buffer.size());
    rest.remove_prefix(count);
    return Result<size_t>{count};
  };
  std::ignore = read_archive(input, judge);
}

}  // namespace
}  // namespace airlock::cli::maintenance

// The input is tried as an archive, as the tar within one, and as a label.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  airlock::cli::maintenance::read({data, size});
  std::string packed(ZSTD_compressBound(size), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), data, size, 1));
  airlock::cli::maintenance::read(packed);
  std::ignore = airlock::cli::maintenance::parse_label({data, size});
  return 0;
}
