// What every component's unit tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <ostream>
#include <stdexcept>

#include "base/files.h"

namespace airlock {

inline void PrintTo(const Error& error, std::ostream* out) { *out << error.message; }

// The value, or a failed test that shows the error.
template <typename T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error{result.error().message};
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

MATCHER_P2(FailsWith, code, words, "") {
  if (arg) return false;
  *result_listener << "which failed with code " << static_cast<int>(arg.error().code) << ": "
                   << arg.error().message;
  return arg.error().code == code && arg.error().message.contains(words);
}

class TempDir {
 public:
  TempDir() {
    std::string name = std::filesystem::temp_directory_path() / "airlock-test-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error{"cannot make a temporary directory"};
    path_ = name;
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() { EXPECT_TRUE(remove_tree(path_)); }

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }

 private:
  Path path_;
};

}  // namespace airlock
