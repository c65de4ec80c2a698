airlock_component(http LINKS Boost::url OpenSSL::SSL)
