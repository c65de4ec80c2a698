#include "base/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>

namespace airlock {
namespace {

// PowerShell and Notepad's "Unicode" write UTF-16, with a byte order mark.
Result<std::string> from_utf16(std::string bytes) {
  const iconv_t converter = ::iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return errno_error("line 1: read UTF-16");
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  ::iconv(converter, &in, &in_left, &out, &out_left);
  ::iconv_close(converter);
  text.resize(text.size() - out_left);
  if (in_left == 0) return text;
  return fail(Code::kInvalid, "line {}: broken UTF-16; save the file as UTF-8",
              std::ranges::count(text, '\n') + 1);
}

}  // namespace

Result<std::string> normalise_text(std::string_view content) {
  std::string text{content};
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    TRY(text, from_utf16(text));
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::string lines;
  char previous = 0;
  for (const char c : text) {
    if (c != '\n' || previous != '\r') lines += c == '\r' ? '\n' : c;
    previous = c;
  }
  return lines + '\n';
}

}  // namespace airlock
