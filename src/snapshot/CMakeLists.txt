airlock_component(snapshot LINKS OpenSSL::Crypto PkgConfig::expat PkgConfig::zstd ${CMAKE_DL_LIBS})
target_include_directories(airlock_snapshot SYSTEM PRIVATE ${curl_INCLUDE_DIRS})  # See s3/curl_library.h.
if(BUILD_TESTING)
  target_link_libraries(snapshot_test OpenSSL::SSL)
endif()
