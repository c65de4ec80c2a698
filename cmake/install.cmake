# What `cmake --install` puts below its prefix, and scripts/package in the package.

install(TARGETS airlock DESTINATION bin)
install(FILES ${PROJECT_BINARY_DIR}/airlock.1 DESTINATION share/man/man1)
install(FILES deploy/airlock.service DESTINATION lib/systemd/system)
install(FILES deploy/completions/airlock.bash DESTINATION share/bash-completion/completions RENAME airlock)
install(FILES deploy/completions/airlock.zsh DESTINATION share/zsh/site-functions RENAME _airlock)
install(FILES deploy/completions/airlock.fish DESTINATION share/fish/vendor_completions.d)
install(FILES README.md LICENSE deploy/airlock.toml DESTINATION share/doc/airlock)
install(FILES deploy/prometheus.yml DESTINATION share/airlock)
install(DIRECTORY deploy/grafana DESTINATION share/airlock)
install(DIRECTORY docs examples DESTINATION share/doc/airlock PATTERN __pycache__ EXCLUDE)
