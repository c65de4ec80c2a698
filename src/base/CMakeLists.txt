airlock_component(base LINKS Boost::headers Boost::json fmt::fmt OpenSSL::Crypto spdlog::spdlog Threads::Threads)
