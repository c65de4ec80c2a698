// The small files of a tree that are edited here. Links are followed, inside the tree.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "builder/tree.h"

namespace airlock::builder {

// Nothing if there is no such file.
Result<std::optional<std::string>> read_text(const Tree& tree, std::string_view path);

// These two make the file, with `mode`, and its parents if they are missing.
Result<> write_text(const Tree& tree, std::string_view path, std::string_view text, mode_t mode);
Result<> append_line(const Tree& tree, std::string_view path, std::string_view line, mode_t mode = 0644);

}  // namespace airlock::builder
