// The shapes of the API's requests and replies.
#pragma once

#include "api/schema.h"

namespace airlock::api::native::schemas {

// Fields that appear in more than one place.
Schema sandbox_id();
Schema operation_id();
Schema snapshot_id();
Schema build_id();
Schema session_id();
Schema key_id();
Schema duration();
Schema path();
Schema port();
Schema user();
Schema base64();
Schema signal_number();
Schema terminal_size();
Schema mode();
Schema resources();
Schema requested_resources();
Schema environment(std::string_view key_pattern);
Schema isolation();

// Replies of no one subject.
Schema page_of(Schema item);
Schema health();
Schema info();
Schema ok();
Schema bytes_written();
Schema error();
Schema data_plane_error();

// sandbox_schemas.cc
Schema create_sandbox();
Schema update_sandbox();
Schema set_timeout();
Schema checkpoint_sandbox();
Schema roll_back_sandbox();
Schema fork_sandbox();
Schema sandbox();
Schema timeout();
Schema snapshot();
Schema verification();
Schema operation();
Schema operation_handle();

// session_schemas.cc
Schema create_command();
Schema create_terminal();
Schema send_signal();
Schema command();
Schema session();
Schema process();

// file_schemas.cc
Schema create_watch();
Schema stat_file();
Schema list_files();
Schema read_file();
Schema write_file();
Schema write_files();
Schema make_directory();
Schema remove_file();
Schema rename_file();
Schema file_info();

// egress_schemas.cc
Schema network_policy();
Schema network_policy_change();
Schema put_secret();
Schema secret();
Schema egress_decision();

// build_schemas.cc
Schema image();
Schema registry_login();
Schema upload_key();
Schema build_step();
Schema build_stage();
Schema create_build();
Schema put_tag();
Schema sandbox_template();
Schema build();
Schema build_line();

}  // namespace airlock::api::native::schemas
