#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace airlock {

// The digest of bytes that come in pieces. Spelled as those of crypto.h are.
class Sha256 {
 public:
  Sha256();

  void add(std::string_view bytes);
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace airlock
