#include "base/extents.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace airlock {

void append(Extents& extents, Extent next) {
  if (next.length == 0) return;
  if (extents.empty() || extents.back().end() < next.offset) return extents.push_back(next);
  extents.back().length = std::max(extents.back().end(), next.end()) - extents.back().offset;
}

Extents united(const Extents& a, const Extents& b) {
  Extents sorted(a.size() + b.size());
  std::ranges::merge(a, b, sorted.begin(), {}, &Extent::offset, &Extent::offset);
  Extents both;
  for (const Extent& extent : sorted) append(both, extent);
  return both;
}

uint64_t total_length(const Extents& extents) {
  uint64_t total = 0;
  for (const Extent& extent : extents) total += extent.length;
  return total;
}

Result<Extents> data_extents(const Fd& file) {
  Extents extents;
  for (off_t end = 0;;) {
    const off_t begin = ::lseek(file.get(), end, SEEK_DATA);
    if (begin < 0 && errno == ENXIO) return extents;
    if (begin < 0) return errno_error("find data");
    end = ::lseek(file.get(), begin, SEEK_HOLE);
    if (end < 0) return errno_error("find a hole");
    const uint64_t first = begin / kPageBytes * kPageBytes;
    append(extents, {first, (end + kPageBytes - 1) / kPageBytes * kPageBytes - first});
  }
}

Result<> read_at(const Fd& file, uint64_t offset, std::span<char> buffer) {
  while (!buffer.empty()) {
    const ssize_t count = ::pread(file.get(), buffer.data(), buffer.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return errno_error("read");
    if (count == 0) return fail(Code::kInternal, "read: the data ends too soon");
    offset += count;
    buffer = buffer.subspan(count);
  }
  return {};
}

Result<> write_at(const Fd& file, uint64_t offset, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = ::pwrite(file.get(), data.data(), data.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return errno_error("write");
    if (count == 0) return fail(Code::kInternal, "write: nothing was taken");
    offset += count;
    data.remove_prefix(count);
  }
  return {};
}

Result<> write_sparsely(const Fd& file, uint64_t offset, std::string_view data) {
  Extents wanted;
  for (size_t at = 0; at < data.size(); at += kPageBytes) {
    const std::string_view page = data.substr(at, kPageBytes);
    if (!is_zeros(page)) append(wanted, {at, page.size()});
  }
  for (const Extent& run : wanted)
    TRY(write_at(file, offset + run.offset, data.substr(run.offset, run.length)));
  return {};
}

bool is_zeros(std::string_view data) {
  return data.empty() ||
         (data.front() == '\0' && std::memcmp(data.data(), data.data() + 1, data.size() - 1) == 0);
}

}  // namespace airlock
