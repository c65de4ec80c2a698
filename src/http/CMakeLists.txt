airlock_component(http LINKS Boost::url)
