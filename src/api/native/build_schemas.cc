#include "api/native/schemas.h"
#include "model/recipe.h"

namespace airlock::api::native::schemas {
namespace {

using namespace shape;  // NOLINT(google-build-using-namespace): this file is written in that vocabulary.

Schema word() { return string().described("Its variables are expanded."); }
Schema stage_index() { return integer(0, recipe::kMostStages - 1).described("An earlier stage, from 0."); }

Schema command_line() {
  return array(string()).or_one().named("BuildCommand").described("An argv, or a string for /bin/sh -c.");
}

Schema source() {
  return object({maybe("template", string()), maybe("image", image()),
                 maybe("registry_login", registry_login()), maybe("archive", upload_key()),
                 maybe("packages", array(string()).described("Of Debian, over `base`.")),
                 maybe("snapshot", snapshot_id()), maybe("stage", stage_index()),
                 maybe("scratch", boolean())})
      .closed()
      .named("BuildSource")
      .described("Exactly one of these, but that `registry_login` goes with `image`.");
}

Schema steps() { return array(build_step().left_to_its_parser(), 0, recipe::kMostSteps); }

}  // namespace

Schema image() { return string().described("[registry/]repository[:tag][@sha256:HEX]"); }

Schema registry_login() {
  return object({{"username", string()}, {"password", string().described("Never stored or returned.")}})
      .closed()
      .named("RegistryLogin");
}

Schema upload_key() { return string().matching("^(sha256:[0-9a-f]{64}|[A-Za-z0-9_-]{1,128})$"); }

Schema build_step() {
  return object({maybe("run", command_line()),
                 maybe("copy",
                       array(word()).or_one().described("Patterns. Needs `to`, and `upload` or `stage`.")),
                 maybe("to", word()), maybe("upload", upload_key()), maybe("stage", stage_index()),
                 maybe("owner", word()), maybe("mode", mode()), maybe("unpack", boolean()),
                 maybe("env", map(word())), maybe("arg", string().described("Needs `value`.")),
                 maybe("value", word()), maybe("workdir", word()),
                 maybe("user", string().described("For the later steps; or, with `run`, for this one.")),
                 maybe("create", boolean().described("With `user`: makes a missing account.")),
                 maybe("offer_user", string()), maybe("label", string()), maybe("force", boolean())})
      .closed()
      .named("BuildStep")
      .described("Has one of run, copy, env, arg, workdir, user and offer_user.");
}

Schema build_stage() {
  return object({maybe("from", source()), maybe("steps", steps()), maybe("label", string())})
      .closed()
      .named("BuildStage");
}

Schema create_build() {
  return object({maybe("name", string(1, 255)), maybe("tags", array(string())),
                 maybe("resources", requested_resources().closed()), maybe("from", source()),
                 maybe("steps", steps()),
                 maybe("stages", array(build_stage().left_to_its_parser(), 1, recipe::kMostStages)
                                     .described("In place of `from` and `steps`. The last is the template.")),
                 maybe("start", command_line()), maybe("ready", command_line()),
                 maybe("rehearse", command_line()), maybe("network_policy", network_policy()),
                 maybe("force", boolean()), maybe("pull", boolean()), maybe("image", image()),
                 maybe("registry_login", registry_login()), maybe("built_in", string(1, 255))})
      .closed()
      .named("CreateBuildRequest")
      .described(
          "A `name` and a recipe; or an `image`, with `registry_login` and `pull`; or `built_in` alone.");
}

Schema put_tag() {
  return object({{"to", string(1, 128).described("Another tag of the template, or sha256:HEX.")}})
      .named("PutTagRequest");
}

Schema sandbox_template() {
  const Schema variant = object({{"reference", string()},
                                 {"content_hash", string()},
                                 {"build_id", build_id().or_null()},
                                 {"runtime", string()},
                                 {"arch", string()},
                                 {"built_at", time()},
                                 {"artifact_size_bytes", integer()},
                                 {"has_base_snapshot", boolean()},
                                 {"base_snapshot_size_bytes", integer().or_null()},
                                 {"snapshots", array(any())},
                                 {"resources", resources()}});
  return object({{"name", string()},
                 {"aliases", array(string())},
                 {"description", string()},
                 {"created_at", time()},
                 {"updated_at", time()},
                 {"variants", array(variant)}})
      .named("Template");
}

Schema build() {
  return object({{"id", build_id()},
                 {"name", string().or_null()},
                 {"tags", array(string())},
                 {"resources", resources()},
                 {"state", one_of({"waiting", "building", "ready", "failed", "cancelled"})},
                 {"digest", string().or_null()},
                 {"error", object({{"message", string()}, {"step", string().or_null()}}).or_null()},
                 {"created_at", time()},
                 {"ended_at", time().or_null()}})
      .named("Build");
}

Schema build_line() {
  return object({{"seq", integer()},
                 {"time", time()},
                 {"level", one_of({"info", "output", "warning", "error"})},
                 {"step", string().or_null()},
                 {"text", string().described("May be a guest's.")}})
      .named("BuildLine");
}

}  // namespace airlock::api::native::schemas
