// libcurl, loaded on first use. Linked, it and its thirty libraries would add 5 ms to every command's start.
#pragma once

#include <curl/curl.h>

#include "base/result.h"

namespace airlock::snapshot::s3 {

struct CurlLibrary {
  decltype(&curl_easy_init) easy_init;
  decltype(&curl_easy_cleanup) easy_cleanup;
  decltype(&curl_easy_reset) easy_reset;
  decltype(&curl_easy_setopt) easy_setopt;
  decltype(&curl_easy_perform) easy_perform;
  decltype(&curl_easy_getinfo) easy_getinfo;
  decltype(&curl_easy_strerror) easy_strerror;
  decltype(&curl_slist_append) slist_append;
  decltype(&curl_slist_free_all) slist_free_all;
};

// It is never unloaded.
Result<const CurlLibrary*> load_curl();

}  // namespace airlock::snapshot::s3
