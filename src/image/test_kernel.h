// Tiny files with the shape of a kernel.
#pragma once

#include <elf.h>

#include <string>
#include <string_view>

namespace airlock::image {

template <typename T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::string fake_vmlinux(std::string_view release, uint32_t note_type = 18) {
  const std::string rest = bytes_of(Elf64_Nhdr{.n_namesz = 4, .n_descsz = 4, .n_type = note_type}) +
                           std::string{"Xen\0addr", 8} + "Linux version %s\nLinux version " +
                           std::string{release} + " (builder)";
  return bytes_of(Elf64_Ehdr{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3},
                             .e_machine = EM_X86_64,
                             .e_phoff = sizeof(Elf64_Ehdr),
                             .e_phnum = 1}) +
         bytes_of(Elf64_Phdr{.p_type = PT_NOTE,
                             .p_offset = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr),
                             .p_filesz = rest.size()}) +
         rest;
}

}  // namespace airlock::image
