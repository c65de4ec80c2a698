#include "node/record.h"

#include <array>

#include "base/crypto.h"
#include "base/text.h"

namespace airlock::node {
namespace {

constexpr std::string_view kHeading = "airlock-life";

// A record has the later one only if it needs it, so that an older Airlock adopts all that it can.
constexpr std::string_view kFirstVersion = "1";
constexpr std::string_view kVersionWithRelease = "2";

// Gives the lines' values in turn. Once one is not as expected, so are all the rest.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_{text} {}

  bool next_is(std::string_view key) const {
    return good_ && rest_.starts_with(key) && rest_.substr(key.size()).starts_with(' ');
  }

  std::string text(std::string_view key) {
    const size_t end = rest_.find('\n');
    if (!expect(next_is(key) && end != std::string_view::npos)) return {};
    std::string value{rest_.substr(key.size() + 1, end - key.size() - 1)};
    rest_.remove_prefix(end + 1);
    return value;
  }

  std::string digest(std::string_view key) {
    std::string value = text(key);
    expect(value.empty() || (value.size() == 64 && from_hex(value)));
    return value;
  }

  template <typename Number, size_t kCount>
  std::array<Number, kCount> numbers(std::string_view key) {
    const std::string value = text(key);
    const auto words = split(value, ' ');
    std::array<Number, kCount> parsed{};
    for (size_t i = 0; i < kCount && expect(words.size() == kCount); ++i) {
      const auto number = parse_number<Number>(words[i]);
      if (expect(number.has_value())) parsed[i] = *number;
    }
    return parsed;
  }

  bool expect(bool condition) { return good_ = good_ && condition; }
  bool all_read() const { return good_ && rest_.empty(); }

 private:
  std::string_view rest_;
  bool good_ = true;
};

bool lies_within(Extent extent, uint64_t size) {
  return extent.length > 0 && extent.offset <= size && extent.length <= size - extent.offset &&
         (extent.offset | extent.length) % kPageBytes == 0;
}

}  // namespace

std::string to_text(const Record& record) {
  const snapshot::Description& about = record.description;
  const auto& [base, vmm] = about.memory.value();
  std::string text = fmt::format(
      "{} {}\nsandbox {}\nresources {} {} {}\nkernel {}\ninitramfs {}\nlayer {}\n"
      "base {}\nisolation {}\nvmm {}\nbuild {}\nmachine {}\nhost {}\n",
      kHeading, about.release ? kVersionWithRelease : kFirstVersion, about.sandbox.text(),
      about.resources.vcpu, about.resources.memory_mib, about.resources.disk_mib, about.kernel,
      about.initramfs, about.layer, base, name_of(vmm.isolation), vmm.version, vmm.build, vmm.machine,
      vmm.host);
  if (about.release) text += fmt::format("release {}\n", about.release->text());
  for (const auto& [address, extent] : record.memory_map) {
    text += fmt::format("region {} {} {}\n", address, extent.offset, extent.length);
  }
  for (const auto& [offset, length] : record.merged) text += fmt::format("merged {} {}\n", offset, length);
  return text + "end \n";
}

Result<Record> parse_record(std::string_view text) {
  Lines lines{text};
  const std::string version = lines.text(kHeading);
  if (!version.empty() && version != kFirstVersion && version != kVersionWithRelease) {
    return fail(Code::kUnsupported, "the record was written by a newer Airlock");
  }
  lines.expect(!version.empty());

  Record record;
  snapshot::Description& about = record.description;
  const auto id = SandboxId::parse(lines.text("sandbox"));
  const auto [vcpu, memory_mib, disk_mib] = lines.numbers<uint32_t, 3>("resources");
  about.resources = {.vcpu = vcpu, .memory_mib = memory_mib, .disk_mib = disk_mib};
  about.kernel = lines.digest("kernel");
  about.initramfs = lines.digest("initramfs");
  about.layer = lines.digest("layer");
  auto& [base, vmm] = about.memory.emplace(snapshot::Description::Memory{});
  base = lines.digest("base");
  const auto isolation = parse_isolation(lines.text("isolation"));
  vmm.version = lines.text("vmm");
  vmm.build = lines.text("build");
  vmm.machine = lines.text("machine");
  vmm.host = lines.text("host");
  if (version == kVersionWithRelease) {
    const auto release = SnapshotId::parse(lines.text("release"));
    if (lines.expect(release.has_value())) about.release = *release;
  }

  while (lines.next_is("region")) {
    const auto [address, offset, length] = lines.numbers<uint64_t, 3>("region");
    lines.expect(lies_within({offset, length}, memory_mib * kMiB));
    record.memory_map.push_back({.address = address, .extent = {offset, length}});
  }
  while (lines.next_is("merged")) {
    const auto [offset, length] = lines.numbers<uint64_t, 2>("merged");
    lines.expect(lies_within({offset, length}, memory_mib * kMiB) &&
                 (record.merged.empty() || record.merged.back().end() < offset));
    record.merged.push_back({offset, length});
  }
  lines.text("end");
  if (!lines.all_read() || !id || !isolation) return fail(Code::kInvalid, "the record is damaged");
  about.sandbox = *id;
  vmm.isolation = *isolation;
  return record;
}

std::string directory_name(SandboxRef life) { return fmt::format("{}.{}", life.id.text(), life.generation); }

std::optional<SandboxRef> parse_directory_name(std::string_view name) {
  const size_t dot = name.find('.');
  const auto id = SandboxId::parse(name.substr(0, dot));
  const auto generation = parse_number<uint64_t>(name.substr(dot + 1));
  if (!id || !generation) return std::nullopt;
  const SandboxRef life{.id = *id, .generation = *generation};
  return directory_name(life) == name ? std::optional{life} : std::nullopt;
}

}  // namespace airlock::node
