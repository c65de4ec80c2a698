#include "cli/host/master_key.h"

#include "base/crypto.h"
#include "base/test_support.h"

namespace airlock::cli {
namespace {

TEST(MasterKey, IsReadAsPeopleSaveIt) {
  const std::string key(32, '\xAB');
  std::string capitals;
  for (int i = 0; i < 32; ++i) capitals += "AB";
  for (const std::string& text :
       {to_hex(key), capitals + "\r\n", "\xEF\xBB\xBF " + to_hex(key), to_base64(key) + "\n"}) {
    EXPECT_EQ(must(parse_master_key(text)), key);
  }
  for (const std::string& text : {std::string{}, key, to_hex(key) + "ab", to_hex(key.substr(1))}) {
    EXPECT_THAT(parse_master_key(text), FailsWith(Code::kInvalid, "openssl rand -hex 32"));
  }
}

TEST(MasterKey, IsMadeOnceAndNeverInThePlaceOfOneThatSnapshotsNeed) {
  const TempDir data;
  must(make_directories(data / "state/snapshots/empty"));
  const std::string key = must(ensure_master_key(data.path(), std::nullopt));
  EXPECT_EQ(must(ensure_master_key(data.path(), std::nullopt)), key);
  EXPECT_EQ(status(data / "master-key").permissions(), std::filesystem::perms{0600});

  must(replace_file(data / "state/snapshots/blob", "", 0600));
  must(rename_durably(data / "master-key", data / "elsewhere"));
  EXPECT_THAT(ensure_master_key(data.path(), std::nullopt), FailsWith(Code::kNotFound, "snapshots need it"));
  EXPECT_THAT(ensure_master_key(data.path(), data / "typo"), FailsWith(Code::kNotFound, "typo"));
  EXPECT_EQ(must(ensure_master_key(data.path(), data / "elsewhere")), key);
}

}  // namespace
}  // namespace airlock::cli
