// What the instructions between one FROM and the next mean.
#pragma once

#include <string>
#include <vector>

#include "dockerfile/context.h"
#include "dockerfile/instructions.h"
#include "dockerfile/scope.h"

namespace airlock::dockerfile {

// What the stages of one file share.
struct Workshop {
  void warn(const Instruction& instruction, std::string_view text);

  const Environment& arguments;  // The user's.
  Scope globals;
  Context context;
  Archives archives;
  std::vector<std::string> warnings;
};

struct Declaration {
  std::string name;
  std::optional<Word> value;  // The user's, or else its default.
};

// What an ARG declares.
Result<std::vector<Declaration>> parse_declarations(const Instruction& instruction,
                                                    const Environment& arguments);

// Docker gives these to every stage, with no ARG.
bool is_proxy_argument(std::string_view name);

class Stage {
 public:
  using Words = std::vector<std::string>;

  // `parent` is the stage that `source` names, if it names one.
  Stage(Workshop& workshop, const Instruction& from, const recipe::Source& source, const Stage* parent);

  // `origin` is what its --from names, if it has one.
  Result<> add(const Instruction& instruction, std::optional<recipe::EarlierStage> origin);

  const std::vector<recipe::Step>& steps() const { return steps_; }
  Startup startup() const;

 private:
  // What a stage hands on to those that go on from it.
  struct Legacy {
    Scope scope;
    Words shell{"/bin/sh", "-c"};
    Words entrypoint;
    Words command;
    bool entrypoint_takes_command = true;
    Words health_check;
    std::string health_check_label;
  };

  void emit(const Instruction& instruction, recipe::Action action);
  Words in_shell(std::string script) const;
  Result<Words> command_line(std::string_view text) const;

  Result<> run(const Instruction& instruction);
  Result<> mount(const Instruction& instruction, std::string_view value);
  Result<> set_environment(const Instruction& instruction);
  Result<> set_arguments(const Instruction& instruction);
  Result<> set_shell(const Instruction& instruction);
  Result<> set_entrypoint(const Instruction& instruction);
  Result<> set_health_check(const Instruction& instruction);

  Workshop& workshop_;
  Legacy legacy_;
  bool has_own_command_ = false;
  std::vector<recipe::Step> steps_;
};

// A COPY or an ADD. Nothing if it has only wildcards that match nothing.
Result<std::optional<recipe::Copy>> compile_copy(const Instruction& instruction, const Scope& scope,
                                                 std::optional<recipe::EarlierStage> origin,
                                                 Workshop& workshop);

// The word for a path in the image. To Docker a tilde is a name like any other.
Result<std::string> parse_path(std::string_view text, char escape);

}  // namespace airlock::dockerfile
