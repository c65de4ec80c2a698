// libpq, loaded when it is first needed. Linking it would add milliseconds to every run of the program.
#pragma once

#include <libpq-fe.h>

#include "base/result.h"

struct ssl_st;

// clang-format off
#define AIRLOCK_LIBPQ_FUNCTIONS(EACH)                                                                       \
  EACH(clear) EACH(cmdTuples) EACH(connectdbParams) EACH(conninfoFree) EACH(conninfoParse)                  \
  EACH(consumeInput) EACH(enterPipelineMode) EACH(errorMessage) EACH(exitPipelineMode) EACH(finish)         \
  EACH(flush) EACH(freemem) EACH(ftype) EACH(getResult) EACH(getisnull) EACH(getlength) EACH(getvalue)      \
  EACH(isBusy) EACH(nfields) EACH(ntuples) EACH(parameterStatus) EACH(pipelineSync) EACH(resultErrorField)  \
  EACH(resultStatus) EACH(sendPrepare) EACH(sendQuery) EACH(sendQueryPrepared) EACH(serverVersion)          \
  EACH(setNoticeProcessor) EACH(setnonblocking) EACH(socket) EACH(sslStruct) EACH(status)                   \
  EACH(transactionStatus) EACH(unescapeBytea)
// clang-format on

namespace airlock::store::postgres {

// Its functions, without their PQ.
struct Library {
#define AIRLOCK_DECLARE(name) decltype(&PQ##name) name = nullptr;
  AIRLOCK_LIBPQ_FUNCTIONS(AIRLOCK_DECLARE)
#undef AIRLOCK_DECLARE

  // SSL_pending, of the OpenSSL that libpq itself uses. Null if it has none.
  int (*ssl_pending)(const ssl_st*) = nullptr;
};

// For any thread.
const Result<Library>& library();

}  // namespace airlock::store::postgres
