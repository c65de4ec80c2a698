// What the gateway reads of a guest's bytes by itself.
#include <gtest/gtest.h>
#include <openssl/ssl.h>

#include "gateway/authority.h"
#include "gateway/dns_message.h"
#include "gateway/opening.h"
#include "gateway/reader.h"
#include "gateway/tls.h"

namespace airlock::gateway {
namespace {

using Kind = Opening::Kind;
using namespace std::string_literals;

egress::Hostname host(std::string_view text) { return egress::Hostname::parse(text).value(); }

std::string counted(size_t width, std::string_view bytes) {
  std::string out;
  append_number(out, bytes.size(), width);
  return out.append(bytes);
}

std::string real_hello() {
  SystemClock clock;
  const Ssl ssl = Tls{clock}.for_origin(host("a.test"), kOfferBoth).value();
  BIO* const out = BIO_new(BIO_s_mem());
  SSL_set_bio(ssl.get(), BIO_new(BIO_s_mem()), out);
  SSL_do_handshake(ssl.get());
  char* bytes = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(out, &bytes));
  return {bytes, size};
}

std::string hello_with(std::string_view extensions) {
  const std::string body = std::string(34, '\3') + counted(1, "") + counted(2, "\x13\x01") +
                           counted(1, "\0"s) + counted(2, extensions);
  return "\x16\x03\x01" + counted(2, "\1" + counted(3, body));
}

std::string entry(std::string_view name) { return "\0"s + counted(2, name); }
std::string server_names(std::string_view entries) { return "\0\0"s + counted(2, counted(2, entries)); }

TEST(Opening, ReadsARealHelloOnlyOnceItIsWhole) {
  const std::string hello = real_hello();
  for (size_t size = 0; size < hello.size(); ++size)
    ASSERT_EQ(read_opening(hello.substr(0, size)), std::nullopt);
  EXPECT_EQ(read_opening(hello), (Opening{Kind::kTls, host("a.test"), true, true}));
}

TEST(Opening, ReadsAHelloThatIsCutIntoRecordsOfOneByte) {
  std::string records;
  for (const char byte : real_hello().substr(5)) records += "\x16\x03\x01\0\1"s + byte;
  EXPECT_EQ(read_opening(records)->server_name, host("a.test"));
}

TEST(Opening, AHelloThatAServerCouldReadAnotherWayHasNoName) {
  EXPECT_EQ(read_opening(hello_with(server_names(entry("A.test."))))->server_name, host("a.test"));
  for (const std::string& extensions :
       {server_names(entry("a.test") + entry("b.test")),
        server_names(entry("b.test")) + server_names(entry("a.test")),
        server_names(entry("a.test\0.b.test"s)), server_names(entry("203.0.113.1")),
        server_names(entry("a.test")) + "\0"s}) {
    EXPECT_EQ(read_opening(hello_with(extensions)), Opening{.kind = Kind::kTls});
  }
}

TEST(Opening, TellsHttpFromOtherProtocols) {
  EXPECT_EQ(read_opening("GET / HTTP/1.1\r")->kind, Kind::kHttp1);
  EXPECT_EQ(read_opening("get  /\t HTTP/1.0\n")->kind, Kind::kHttp1);
  EXPECT_EQ(read_opening("PRI * HTTP/2.0\r\n")->kind, Kind::kHttp2);
  EXPECT_EQ(read_opening("GET / HTT"), std::nullopt);
  for (const std::string& other : {"SSH-2.0"s, "GET key\r\n"s, "\0\0\0\x08"s})
    EXPECT_EQ(read_opening(other), Opening{});
}

TEST(Opening, WaitsForSoManyBytesAndNoMore) {
  const std::string line = "GET /" + std::string(kLongestOpening - 6, 'a');
  EXPECT_EQ(read_opening(line), std::nullopt);
  EXPECT_EQ(read_opening(line + "a")->kind, Kind::kHttp1);
}

TEST(Authority, HasOneSpelling) {
  EXPECT_EQ(Authority::parse("A.Test.:0443")->text(), "a.test:443");
  EXPECT_EQ(Authority::parse("[2001:DB8::0:1]")->text(), "[2001:db8::1]");
  EXPECT_EQ(Authority::parse("203.0.113.1:80")->text(), "203.0.113.1:80");
  for (const char* const bad :
       {"", ":80", "a.test:", "a.test:65536", "a.test:80:80", "b.test@a.test", "a.test,b.test",
        "a.test b.test", "[a.test]", "[203.0.113.1]", "2001:db8::1", "a%2etest", "2130706433"}) {
    EXPECT_EQ(Authority::parse(bad), std::nullopt) << bad;
  }
}

std::string query_for(std::string_view labels) {
  return "\0\7\1\0\0\1\0\0\0\0\0\0"s.append(labels) + "\0\0\1\0\1"s;
}

TEST(Dns, AReplyRepeatsTheQuestionInItsOwnLetterCase) {
  const dns::Message query = dns::parse(query_for("\1A\4tEst")).value();
  EXPECT_EQ(query.name, host("a.test"));
  EXPECT_EQ(dns::make_query(7, *query.name, dns::Type::kA), query_for("\1a\4test"));
  const dns::Message reply = dns::parse(dns::make_reply(query, dns::Status::kNoSuchName)).value();
  EXPECT_TRUE(reply.is_reply);
  EXPECT_EQ(std::tie(reply.id, reply.question), std::tie(query.id, query.question));
  EXPECT_EQ(reply.status, dns::Status::kNoSuchName);
}

TEST(Dns, ALabelWithADotMakesNoName) { EXPECT_EQ(dns::parse(query_for("\6a.test"))->name, std::nullopt); }

TEST(Dns, ANameMayHave255BytesAndNoPointer) {
  const std::string label = counted(1, std::string(63, 'a'));
  EXPECT_TRUE(dns::parse(query_for(label + label + label + counted(1, std::string(61, 'a'))))->name);
  EXPECT_FALSE(dns::parse(query_for(label + label + label + counted(1, std::string(62, 'a')))));
  EXPECT_FALSE(dns::parse(query_for("\xC0\x0C" + std::string(200, 'a'))));
}

}  // namespace
}  // namespace airlock::gateway
