# Fails if a file in FOLDER includes a component other than NAME, base, model or one of USES (a|b|c).
# Tests may reach further, to put real parts around their subject.

file(GLOB_RECURSE files ${FOLDER}/*.cc ${FOLDER}/*.h)
list(FILTER files EXCLUDE REGEX "(_test\\.cc|/test_[a-z_]+\\.h)$")
set(allowed base ${NAME} ${USES})
if(NOT NAME STREQUAL "base")
  list(APPEND allowed model)
endif()
list(JOIN allowed "|" allowed)

foreach(file IN LISTS files)
  file(STRINGS ${file} includes REGEX "^#include (\"|<boost/beast)")
  list(FILTER includes EXCLUDE REGEX "\"(${allowed})/")
  if(NAME STREQUAL "http")
    list(FILTER includes EXCLUDE REGEX "<boost/beast")
  endif()
  if(includes)
    message(SEND_ERROR "${file}: ${NAME} may not use ${includes}")
  endif()
endforeach()
