#include "cli/options/settings.h"

#include <gmock/gmock.h>

#include <map>

#include "base/test_support.h"

namespace airlock::cli {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;

std::vector<OptionOutline> options() {
  return {{.name = "listen", .shape = "HOST:PORT"},
          {.name = "tls"},
          {.name = "tls-cert", .shape = "FILE"},
          {.name = "pool", .shape = "COUNT", .repeats = true},
          {.name = "memory-overcommit", .shape = "RATIO"}};
}

Result<std::vector<Setting>> read(std::string_view text) {
  TRY(auto entries, parse_config_file(text));
  return settings_in(ConfigFile{.path = "/etc/a/c.toml", .entries = std::move(entries)}, options());
}

TEST(Settings, AValueIsSpelledAsItsOptionTakesIt) {
  EXPECT_THAT(must(read("tls = false\npool = [1, 'a=2']\nmemory_overcommit = 1.5\n")),
              ElementsAre(FieldsAre("tls", ElementsAre("false"), "/etc/a/c.toml: line 1: tls"),
                          FieldsAre("pool", ElementsAre("1", "a=2"), testing::_),
                          FieldsAre("memory-overcommit", ElementsAre("1.5"), testing::_)));
  EXPECT_THAT(must(read("# nothing\n")), IsEmpty());
}

TEST(Settings, APathStartsAtTheFilesFolder) {
  EXPECT_THAT(must(read("tls-cert = 'x.pem'"))[0].values, ElementsAre("/etc/a/x.pem"));
  EXPECT_THAT(must(read("tls-cert = '/x.pem'"))[0].values, ElementsAre("/x.pem"));
}

TEST(Settings, AnUnknownKeyIsRefusedWithTheOneThatWasMeant) {
  const std::map<std::string, std::string> meant{{"lisen", "listen"},
                                                 {"LISTEN", "listen"},
                                                 {"listen_address", "listen"},
                                                 {"tlscert", "tls-cert"},
                                                 {"overcommit", "memory-overcommit"},
                                                 {"pools", "pool"}};
  for (const auto& [typed, key] : meant) {
    EXPECT_THAT(read(typed + " = 1"), FailsWith(Code::kInvalid, fmt::format("did you mean \"{}\"?", key)));
  }
  EXPECT_THAT(read("\nzebra = 1"), FailsWith(Code::kInvalid, "line 2: there is no key \"zebra\"; the keys"));
  EXPECT_THAT(read("[server]\nlisten = 'a'"), FailsWith(Code::kInvalid, "\"server\" is a table"));
  EXPECT_THAT(read("tls.cert = 'a'"), FailsWith(Code::kInvalid, "\"tls\" is a table"));
}

TEST(Settings, AValueOfTheWrongKindIsRefused) {
  EXPECT_THAT(read("tls = 'no'"), FailsWith(Code::kInvalid, "tls takes true or false"));
  EXPECT_THAT(read("listen = ['a', 'b']"), FailsWith(Code::kInvalid, "listen takes one string"));
  EXPECT_THAT(read("listen = true"), FailsWith(Code::kInvalid, "listen takes one string"));
  EXPECT_THAT(read("listen = \"a\\u0000b\""), FailsWith(Code::kInvalid, "listen takes one string"));
  EXPECT_THAT(read("pool = [[1]]"), FailsWith(Code::kInvalid, "pool takes a list of strings"));
  EXPECT_THAT(read("tls-cert = 'a'\ntls_cert = 'b'"),
              FailsWith(Code::kInvalid, "line 2: tls-cert is set twice"));
}

TEST(Settings, AMistakeInTheTomlIsNamed) {
  EXPECT_THAT(read("listen = 0.0.0.0:80"), FailsWith(Code::kInvalid, "text goes in double quotes"));
  EXPECT_THAT(read("listen = “a”"), FailsWith(Code::kInvalid, "straight quotes"));
  EXPECT_THAT(read("\nlisten: a"), FailsWith(Code::kInvalid, "line 2"));
  std::string deep;
  for (int i = 0; i < 50'000; ++i) deep += "a.";
  EXPECT_THAT(read(deep + "a = 1"), FailsWith(Code::kTooLarge, "dots"));
}

TEST(Settings, AVariableHasItsOptionsName) {
  const auto environment = [](std::string_view name) -> std::optional<std::string> {
    if (name == "AIRLOCK_POOL") return "1, a=2,";
    if (name == "AIRLOCK_TLS_CERT") return "a,b.pem";
    return std::nullopt;
  };
  EXPECT_THAT(settings_in(environment, options()),
              ElementsAre(FieldsAre("tls-cert", ElementsAre("a,b.pem"), "AIRLOCK_TLS_CERT"),
                          FieldsAre("pool", ElementsAre("1", "a=2"), "AIRLOCK_POOL")));
}

}  // namespace
}  // namespace airlock::cli
