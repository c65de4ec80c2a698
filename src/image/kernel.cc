#include "image/kernel.h"

#include <elf.h>

#include <algorithm>

#include "image/archive.h"

namespace airlock::image {
namespace {

using std::string_view_literals::operator""sv;

// Empty unless all of the range is there.
std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset ? bytes.substr(offset, size) : "";
}

// Zeros unless all of it is there.
template <typename T>
T read_at(std::string_view bytes, uint64_t offset) {
  T value{};
  std::ranges::copy(slice(bytes, offset, sizeof value), reinterpret_cast<char*>(&value));
  return value;
}

// The offsets are those of Linux's Documentation/arch/x86/boot.rst.
Result<std::string> payload_of_bzimage(std::string_view file) {
  if (slice(file, 0x202, 4) != "HdrS") return fail(Code::kInvalid, "it is neither a bzImage nor an ELF");
  const uint64_t setup_sectors = read_at<uint8_t>(file, 0x1f1);
  const uint64_t start = (setup_sectors + 1) * 512 + read_at<uint32_t>(file, 0x248);
  std::string_view payload = slice(file, start, read_at<uint32_t>(file, 0x24c));
  if (payload.size() <= 4) return fail(Code::kInvalid, "the bzImage is cut short");
  // The unpacked size comes last. Only gzip counts it as its own.
  if (!payload.starts_with("\x1f\x8b")) payload.remove_suffix(4);
  return decompress(payload, kMaxKernelBytes);
}

bool names_pvh_entry(std::string_view notes) {
  constexpr uint32_t kPhys32Entry = 18;
  const auto padded = [](uint64_t size) { return (size + 3) / 4 * 4; };
  for (uint64_t at = 0; at < notes.size();) {
    const auto note = read_at<Elf64_Nhdr>(notes, at);
    at += sizeof note;
    if (note.n_type == kPhys32Entry && slice(notes, at, note.n_namesz) == "Xen\0"sv) return true;
    at += padded(note.n_namesz) + padded(note.n_descsz);
  }
  return false;
}

Result<> check_bootable(std::string_view elf) {
  constexpr size_t kMaxSegments = 64;  // Linux has five.
  const auto header = read_at<Elf64_Ehdr>(elf, 0);
  if (!elf.starts_with(ELFMAG) || header.e_machine != EM_X86_64 || header.e_phnum > kMaxSegments) {
    return fail(Code::kInvalid, "it is not a kernel for x86-64");
  }
  const std::string_view table = slice(elf, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  bool pvh = false;
  for (size_t at = 0; at < table.size(); at += sizeof(Elf64_Phdr)) {
    const auto segment = read_at<Elf64_Phdr>(table, at);
    const std::string_view content = slice(elf, segment.p_offset, segment.p_filesz);
    if (content.size() != segment.p_filesz) return fail(Code::kInvalid, "the ELF is cut short");
    pvh = pvh || (segment.p_type == PT_NOTE && names_pvh_entry(content));
  }
  if (!pvh) return fail(Code::kInvalid, "it has no PVH entry point; build it with CONFIG_PVH=y");
  return {};
}

Result<std::string> release_in_banner(std::string_view elf) {
  constexpr std::string_view kBanner = "Linux version ";
  constexpr size_t kMaxRelease = 64;
  const auto visible = [](char c) { return c > ' ' && c <= '~'; };
  for (size_t at = elf.find(kBanner); at != std::string_view::npos; at = elf.find(kBanner, at + 1)) {
    const std::string_view rest = elf.substr(at + kBanner.size(), kMaxRelease);
    std::string release{rest.begin(), std::ranges::find_if_not(rest, visible)};
    if (!release.empty() && release.front() >= '0' && release.front() <= '9') return release;
  }
  return fail(Code::kInvalid, "it does not say which version of Linux it is");
}

}  // namespace

Result<Kernel> unpack_kernel(std::string_view file) {
  Kernel kernel;
  TRY(kernel.elf, file.starts_with(ELFMAG) ? std::string{file} : payload_of_bzimage(file));
  TRY(check_bootable(kernel.elf));
  TRY(kernel.release, release_in_banner(kernel.elf));
  return kernel;
}

}  // namespace airlock::image
