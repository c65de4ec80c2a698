#include "control/build/lines.h"

#include "base/text.h"

namespace airlock::control {

void Lines::add(std::string_view bytes) {
  constexpr size_t kLongestCharacter = 4;
  for (const char byte : bytes) {
    const bool ends = byte == '\n' || byte == '\r';
    const bool begins_character = (static_cast<unsigned char>(byte) & 0xC0) != 0x80;
    const size_t room = kLongest - pending_.size();
    if (ends || room < (begins_character ? kLongestCharacter : 1)) flush();
    if (!ends) pending_ += byte == '\0' ? '\xFF' : byte;
  }
}

void Lines::flush() {
  if (!pending_.empty()) take_(to_valid_utf8(pending_));
  pending_.clear();
}

}  // namespace airlock::control
