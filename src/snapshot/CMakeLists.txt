airlock_component(snapshot LINKS OpenSSL::Crypto PkgConfig::zstd)
