#include "snapshot/s3/curl_library.h"

#include <dlfcn.h>

namespace airlock::snapshot::s3 {
namespace {

constexpr const char* kFile = "libcurl.so.4";

template <typename Function>
Result<> find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(::dlsym(library, name));
  if (function == nullptr) return fail(Code::kInternal, "{} has no {}", kFile, name);
  return {};
}

Result<CurlLibrary> load() {
  void* const library = ::dlopen(kFile, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return fail(Code::kInternal, "a bucket needs libcurl: {}", ::dlerror());
  CurlLibrary curl{};
  decltype(&curl_global_init) global_init = nullptr;
  TRY(find(library, "curl_global_init", global_init));
  TRY(find(library, "curl_easy_init", curl.easy_init));
  TRY(find(library, "curl_easy_cleanup", curl.easy_cleanup));
  TRY(find(library, "curl_easy_reset", curl.easy_reset));
  TRY(find(library, "curl_easy_setopt", curl.easy_setopt));
  TRY(find(library, "curl_easy_perform", curl.easy_perform));
  TRY(find(library, "curl_easy_getinfo", curl.easy_getinfo));
  TRY(find(library, "curl_easy_strerror", curl.easy_strerror));
  TRY(find(library, "curl_slist_append", curl.slist_append));
  TRY(find(library, "curl_slist_free_all", curl.slist_free_all));
  if (const CURLcode code = global_init(CURL_GLOBAL_DEFAULT); code != CURLE_OK) {
    return fail(Code::kInternal, "start libcurl: {}", curl.easy_strerror(code));
  }
  return curl;
}

}  // namespace

Result<const CurlLibrary*> load_curl() {
  static const Result<CurlLibrary> curl = load();
  if (!curl) return Failure{curl.error()};
  return &*curl;
}

}  // namespace airlock::snapshot::s3
