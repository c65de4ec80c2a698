#include "builder/text_files.h"

#include <fcntl.h>

#include "builder/input.h"
#include "builder/placer.h"

namespace airlock::builder {
namespace {

constexpr size_t kLargest = kMiB;  // As much of a file of accounts as the agent reads.

}  // namespace

Result<std::optional<std::string>> read_text(const Tree& tree, std::string_view path) {
  auto file = tree.open(path);
  if (!file && file.error().code == Code::kNotFound) return std::nullopt;
  if (!file) return Failure{file.error()};
  return read_all(input_from(*std::move(file)), kLargest, fmt::format("/{}", path));
}

Result<> write_text(const Tree& tree, std::string_view path, std::string_view text, mode_t mode) {
  TRY(const std::string real, tree.resolve(path));
  TRY(Placer{tree}.prepare(real));
  const mode_t type = tree.type_of(real);
  if (type != 0 && type != S_IFREG) return fail(Code::kInvalid, "/{} is not a regular file", path);
  TRY(const Fd file, open_file(tree.at(real), O_WRONLY | O_CREAT | O_TRUNC, mode));
  return write_all(file, text);
}

Result<> append_line(const Tree& tree, std::string_view path, std::string_view line, mode_t mode) {
  TRY(const auto present, read_text(tree, path));
  std::string text = present.value_or("");
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  return write_text(tree, path, text.append(line) + '\n', mode);
}

}  // namespace airlock::builder
