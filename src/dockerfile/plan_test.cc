#include <rapidcheck.h>

#include "dockerfile/instructions.h"
#include "dockerfile/scope.h"
#include "dockerfile/test_support.h"
#include "model/variables.h"

namespace airlock::dockerfile {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Result<Plan> plan_of(std::string text, Environment arguments = {}, std::string target = "") {
  return make_plan({.text = std::move(text), .arguments = std::move(arguments), .target = std::move(target)});
}

Lines recipe_of(std::string text, Environment arguments = {}, std::string target = "") {
  return describe(must(plan_of(std::move(text), std::move(arguments), std::move(target))));
}

// What follows one FROM.
Lines steps_of(const std::string& text, Environment arguments = {}) {
  const Lines lines = recipe_of("FROM debian\n" + text, std::move(arguments));
  return {lines.begin() + 1, lines.end()};
}

std::string repeated(std::string_view text, size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

TEST(From, NamesAnImageATemplateAStageOrNothing) {
  EXPECT_EQ(recipe_of("FROM base"), Lines{"image base"});
  EXPECT_EQ(recipe_of("FROM template://base"), Lines{"template base"});
  EXPECT_EQ(recipe_of("FROM scratch AS Base\nFROM bASE"), (Lines{"scratch", "stage 0"}));
  EXPECT_EQ(recipe_of("FROM later\nFROM debian AS later\nCOPY --from=0 a b").front(), "image later");
}

TEST(From, E2bsImageRunsAsRootAsItDoesInDocker) {
  EXPECT_EQ(recipe_of("FROM e2bdev/base"), (Lines{"image e2bdev/base", "user root", "directory /"}));
}

TEST(From, SeesOnlyGlobalArguments) {
  const std::string text =
      "ARG V=12\nARG I=debian:$V\nFROM scratch\nARG I=other\n"
      "FROM --platform=$BUILDPLATFORM ${I}${NONE}";
  EXPECT_EQ(recipe_of(text), Lines{"image debian:12"});
  EXPECT_EQ(recipe_of(text, {{"V", "13"}}), Lines{"image debian:13"});
}

TEST(Stages, ThatTheTargetDoesNotNeedAreNotLookedInto) {
  const std::string text = R"(
    FROM --platform=linux/arm64 debian AS arm
    COPY missing /
    FROM golang AS build
    FROM alpine AS small
    COPY --from=BUILD /out/$NAME* /bin/
    COPY --from=1 --chown=$U:staff --chmod=0750 --link a b c/
    COPY --from=nginx:1 ["a b", "~"]
    COPY --from=nginx:1 c/** d
    COPY --from=template://tools:v1 e f
    FROM arm)";
  EXPECT_EQ(recipe_of(text, {}, "small"),
            (Lines{"image golang", "image nginx:1", "template tools:v1", "image alpine",
                   "copy /out/${NAME}* of stage 0 to /bin/ for ",
                   "copy a|b of stage 0 to c/ for ${U}:staff mode 750", "copy a b of stage 1 to ./~ for ",
                   "copy c/* of stage 1 to d for ", "copy e of stage 2 to f for "}));
  EXPECT_THAT(plan_of(text), FailsWith(Code::kUnsupported, "line 2: FROM --platform=linux/arm64"));
  EXPECT_THAT(plan_of(text, {}, "big"), FailsWith(Code::kInvalid, "no stage named big"));
}

TEST(Steps, AreLabelledWithTheLineWhereTheyBegin) {
  const Plan plan = must(plan_of("# c\nFROM debian\nRUN a \\\n\n b\nRUN <<E\nx\nE\n\nUSER u"));
  const recipe::Stage& stage = plan.recipe.stages.at(0);
  EXPECT_THAT((Lines{stage.label, stage.steps.at(0).label, stage.steps.at(1).label, stage.steps.at(2).label}),
              ElementsAre("line 2", "line 3", "line 6", "line 10"));
}

TEST(Run, LeavesItsTextForTheShell) {
  EXPECT_EQ(steps_of(R"(
    RUN echo "$A" \n it's # no comment $((1 << 2)) <<<x
    RUN ["echo", "$A\n", "<<E"]
    RUN [ -e x ] || ['a']
    RUN echo \\
    SHELL ["bash", "-ec"]
    RUN --network=default echo $((a << b)) "<<E")"),
            (Lines{R"(run /bin/sh|-c|echo "$A" \n it's # no comment $((1 << 2)) <<<x)", "run echo|$A\n|<<E",
                   "run /bin/sh|-c|[ -e x ] || ['a']", R"(run /bin/sh|-c|echo \\)",
                   R"(run bash|-ec|echo $((a << b)) "<<E")"}));
}

TEST(Run, TakesHereDocuments) {
  EXPECT_EQ(steps_of("RUN <<-E\n\ta \\\n\n\t# b\n\tE"), Lines{"run /bin/sh|-c|a \\\n\n# b\n"});
  EXPECT_EQ(steps_of("RUN cat << 'A' && cat 3<<-B\n$a\nA\n\tb\n\tB"),
            Lines{"run /bin/sh|-c|cat << 'A' && cat 3<<-B\n$a\nA\n\tb\nB"});
}

TEST(Run, GivesAHereDocumentToTheInterpreterThatItNames) {
  const TempDir folder;
  const Plan plan =
      must(plan_of("FROM debian\nRUN <<E\n#!/bin/sh -e\necho \"$0\" '%s' >out\n(exit 7)\nexit 8\nE"));
  std::string command = "cd " + folder.path().native() + " && TMPDIR=.";
  for (const std::string& word : std::get<recipe::Run>(plan.recipe.stages[0].steps.at(0).action).argv) {
    command += " '";
    for (const char c : word) command += c == '\'' ? std::string{"'\\''"} : std::string{c};
    command += '\'';
  }
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor,cert-env33-c)
  EXPECT_EQ(WEXITSTATUS(status), 7);
  EXPECT_THAT(must(read_file(folder / "out")), HasSubstr(" %s\n"));
  EXPECT_THAT(must(list_directory(folder.path())), ElementsAre("out"));
}

TEST(Run, GoesWithoutACacheAndSaysSo) {
  const Plan plan =
      must(plan_of("FROM debian\nRUN --mount=type=cache,target=/a,sharing=locked "
                   "--mount=dst=/b,type=cache make"));
  EXPECT_EQ(describe(plan).back(), "run /bin/sh|-c|make");
  EXPECT_THAT(plan.warnings, ElementsAre(HasSubstr("line 2: no cache is mounted"), HasSubstr("/b")));
}

TEST(Env, HasTwoForms) {
  EXPECT_EQ(steps_of(R"(
    ENV A="John Doe" B=Rex\ The\ Dog C= D=x=y "E"=$PATH:'$q'
    ENV ONE TWO=  THREE="a b")"),
            (Lines{R"(env A=John Doe|B=Rex The Dog|C=|D=x=y|E=${PATH}:\$q)", "env ONE=TWO=  THREE=a b"}));
}

TEST(Words, MeanOnTheServerWhatTheyDoToDocker) {
  const std::vector<std::pair<std::string, std::string>> cases{{R"($A"b"'$A'\$A)", "a/ab$A$A"},
                                                               {R"("\n\"\$\\'")", R"(\n"$\')"},
                                                               {R"('\'\n)", R"(\n)"},
                                                               {"${N:-'}'\"$A\"}", "}a/a"},
                                                               {R"("${N:-"x y"}")", "x y"},
                                                               {R"(${A//\//-}${A%/*})", "a-aa"},
                                                               {"$1$$$@x$", "x$"},
                                                               {"$(date){}", "$(date){}"},
                                                               {"${A:+${N-d}}", "d"}};
  for (const auto& [written, meant] : cases) {
    EXPECT_EQ(must(expand_variables(must(parse_word(written, '\\')).text, {{"A", "a/a"}})), meant) << written;
  }
  EXPECT_EQ(must(expand_variables(must(parse_word(R"(c:\$A`$A"`"")", '`')).text, {{"A", "a"}})),
            R"(c:\a$A")");
}

TEST(Arg, TakesTheUsersValueOrItsDefaultOrTheGlobalOne) {
  const std::string text = "ARG G=g H=h\nFROM debian\nARG G H=own\nARG NONE D=$PATH TARGETARCH";
  EXPECT_EQ(recipe_of(text),
            (Lines{"image debian", "arg G=g", "arg H=own", "arg D=${PATH}", "arg TARGETARCH=amd64"}));
  EXPECT_EQ(recipe_of(text, {{"G", "$x"}, {"H", ""}, {"NONE", "n"}, {"D", "d"}}),
            (Lines{"image debian", "arg G=\\$x", "arg H=", "arg NONE=n", "arg D=d", "arg TARGETARCH=amd64"}));
}

TEST(Arg, ThatNothingDeclaresIsAWarningUnlessItNamesAProxy) {
  const Plan plan =
      must(plan_of("FROM scratch\nARG A\nFROM debian", {{"A", "1"}, {"B", "2"}, {"no_proxy", "h"}}));
  EXPECT_THAT(plan.warnings, ElementsAre("Dockerfile: no ARG declares the build argument B"));
  EXPECT_EQ(describe(plan), (Lines{"image debian", "arg no_proxy=h"}));
}

TEST(Copy, MakesFilesOfHereDocumentsWithTheStagesVariables) {
  const Plan plan =
      must(plan_of("FROM debian AS one\nARG M=755 A=arg NONE\nENV A=env B=$A\nARG A=late\n"
                   "FROM one\nCOPY --chmod=$M <<one <<-'two' /etc/\n"
                   "'$A' \"$B\" \\$C$NONE\none\n\t$A\\\n\ttwo"));
  EXPECT_EQ(describe(plan).back(), "copy one|two of upload to /etc/ for 0:0 mode 755");
  EXPECT_THAT(listing_of(plan.uploads.at(0)), ElementsAre("one='env' \"arg\" $C\n", "two=$A\\\n"));
}

TEST(Startup, IsTheEntrypointAndTheCommandAsInDockersTable) {
  EXPECT_EQ(steps_of("CMD a\nCMD b c"), Lines{"start /bin/sh|-c|b c"});
  EXPECT_EQ(steps_of("CMD [\"c\"]\nENTRYPOINT [\"e\", \"p\"]"), Lines{"start e|p|c"});
  EXPECT_EQ(steps_of("ENTRYPOINT [\"e\"]\nCMD c"), Lines{"start e|/bin/sh|-c|c"});
  EXPECT_EQ(steps_of("ENTRYPOINT e\nCMD [\"c\"]"), Lines{"start /bin/sh|-c|e"});
  EXPECT_EQ(steps_of("CMD a\nCMD []"), Lines{});
}

TEST(Startup, ComesFromAnEarlierStageUntilAnEntrypointResetsItsCommand) {
  const std::string first =
      "FROM scratch AS a\nSHELL [\"s\"]\nCMD [\"c\"]\nHEALTHCHECK --interval=5s cmd ok\nFROM a\n";
  EXPECT_EQ(recipe_of(first), (Lines{"scratch", "stage 0", "start c", "ready s|ok"}));
  EXPECT_EQ(recipe_of(first + "ENTRYPOINT [\"e\"]\nHEALTHCHECK none"),
            (Lines{"scratch", "stage 0", "start e"}));
}

TEST(Startup, DoesNotWaitForWhatNothingStarts) {
  const Plan plan = must(plan_of("FROM nginx\nHEALTHCHECK CMD curl localhost"));
  EXPECT_EQ(plan.recipe.startup, Startup{});
  EXPECT_THAT(plan.warnings, ElementsAre(HasSubstr("line 2: HEALTHCHECK has no effect")));
}

TEST(Instructions, ThatOnlyDescribeAnImageHaveNoEffect) {
  EXPECT_EQ(steps_of("LABEL a=\"b\"\nEXPOSE 80\nMAINTAINER it's me\nVOLUME [\"/v\"]\nSTOPSIGNAL 9"), Lines{});
}

TEST(Instructions, ThatAreNotSupportedAreNamedWithTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"onbuild RUN x", "ONBUILD"},
      {"ADD https://example.test/a /", "ADD of a URL"},
      {"ADD git@example.test:a.git /", "ADD of a URL"},
      {"ADD --checksum=sha256:0 a /", "ADD --checksum"},
      {"ADD --from=a a /", "ADD --from"},
      {"COPY --parents a /", "COPY --parents"},
      {"COPY --exclude=*.key . /", "COPY --exclude"},
      {"COPY --chmod=+x a /", "--chmod=+x"},
      {"COPY --chmod=10000 a /", "--chmod=10000"},
      {"RUN --mount=type=secret,id=a x", "RUN --mount=type=secret"},
      {"RUN --mount=target=. x", "RUN --mount=type=bind"},
      {"RUN --mount=type=cache,target=/a,ro x", "RUN --mount=type=cache is not supported with ro"},
      {"RUN --mount=type=cache,from=a,target=/a x", "RUN --mount=type=cache is not supported with from=a"},
      {"RUN --network=none x", "RUN --network=none"},
      {"RUN --security=insecure x", "RUN --security"},
      {"ENV --new A=b", "ENV --new"}};
  for (const auto& [line, words] : cases) {
    EXPECT_THAT(plan_of("FROM debian\n\n" + line),
                FailsWith(Code::kUnsupported, "Dockerfile: line 3: " + words));
  }
  EXPECT_THAT(plan_of("#syntax=r2d4/mocker\nFROM a"), FailsWith(Code::kUnsupported, "line 1: # syntax=r2d4"));
}

TEST(Mistakes, AreNamedWithTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"RUNN\x1B x", "RUNN\\x1"},
      {"RUN", "RUN needs an argument"},
      {"RUN []", "RUN needs a command"},
      {"RUN [1]", "a JSON array must hold only strings"},
      {"RUN caf\xE9", "this is not text"},
      {"RUN <<E\n E", "no line E ends"},
      {"ENV A", "ENV takes NAME=VALUE"},
      {"ENV A=b c", "ENV takes NAME=VALUE"},
      {"ENV A=\"b", "a closing \" is missing"},
      {"USER ${A", "a closing } is missing"},
      {"WORKDIR ${A:=b}", "${A...} has the unknown modifier"},
      {"USER ''", "user must not be empty"},
      {"RUN <<E\n" + std::string(kLongestExpansion, 'x') + "\nE", "run entries must be at most"},
      {"SHELL bash -c", "SHELL takes a JSON array"},
      {"HEALTHCHECK curl x", "HEALTHCHECK takes CMD"},
      {"COPY a", "COPY needs a source and a destination"},
      {"COPY $HOME /", "$HOME may come from the image"},
      {"COPY '' /", "the source '' is empty"},
      {"COPY <<../E /\n../E", "the here-document ../E must be named"},
      {"COPY --link --link a b", "COPY has --link twice"},
      {"COPY --from=self a b", "--from=self is not an earlier stage"},
      {"COPY --from=$S a b", "--from takes no variables"},
      {"FROM a b", "FROM takes IMAGE [AS NAME]"},
      {"FROM a AS 1", "a stage's name"},
      {"FROM $NONE", "FROM $NONE is empty"},
      {"FROM Debian", "the image \"Debian\""}};
  for (const auto& [line, words] : cases) {
    EXPECT_THAT(plan_of("# caf\xE9\nFROM debian AS self\n" + line),
                FailsWith(Code::kInvalid, "line 3: " + words));
  }
  EXPECT_THAT(plan_of("FROM a\nENV P=$PATH\nCOPY $P /"),
              FailsWith(Code::kInvalid, "line 3: $P may come from"));
  EXPECT_THAT(plan_of("RUN x"), FailsWith(Code::kInvalid, "line 1: RUN comes before any FROM"));
  EXPECT_THAT(plan_of("# nothing\n"), FailsWith(Code::kInvalid, "it has no FROM"));
  EXPECT_THAT(plan_of("#escape=x"), FailsWith(Code::kInvalid, "line 1: # escape= must be"));
  EXPECT_THAT(plan_of("#escape=`\n#escape=`"), FailsWith(Code::kInvalid, "line 2: # escape= is there twice"));
}

TEST(Directives, CountOnlyAtTheTop) {
  EXPECT_EQ(recipe_of("#\t eScApE = `\nFROM a\nWORKDIR c:\\ `\n d").back(), "directory c:\\\\  d");
  EXPECT_EQ(recipe_of("# other=1\n# escape=`\nFROM a\nRUN b`").back(), "run /bin/sh|-c|b`");
}

TEST(Limits, HoldOnBothSides) {
  const auto check = [](size_t most, const auto& text, const char* words) {
    EXPECT_NO_THROW(must(plan_of("FROM scratch\n" + text(most)))) << words;
    EXPECT_THAT(plan_of("FROM scratch\n" + text(most + 1)), FailsWith(Code::kTooLarge, words));
  };
  check(kLargestFile, [](size_t n) { return std::string(n - 13, '#'); }, "it has more than");
  check(
      kLongestInstruction, [](size_t n) { return "RUN \\\n" + std::string(n - 4, 'x'); },
      "line 2: the instr");
  check(kMostInstructions, [](size_t n) { return repeated("EXPOSE 1\n", n - 1); }, "instructions");
  check(recipe::kMostSteps, [](size_t n) { return repeated("RUN x\n", n); }, "line 1002: the build has more");
  check(
      recipe::kMostStages, [](size_t n) { return "FROM a AS a\n" + repeated("FROM a AS a\n", n - 1); },
      "stages");
  const auto arguments = [](size_t count) {
    std::string text = "ARG";
    while (count-- > 0) text += fmt::format(" A{}", count);
    return text;
  };
  check(kMostVariables, arguments, "variables");
}

// One of the ways in which people and their editors save `instructions`, whose words are given apart.
std::string saved(const std::vector<Lines>& instructions) {
  const auto one_of = [](const Lines& choices) { return *rc::gen::elementOf(choices); };
  const std::string escape = one_of({"\\", "`"});
  std::string text = one_of({"", "# syntax=docker/dockerfile:1\n"});
  if (escape == "`") text += one_of({"#escape=`\n", "# Escape = ` \n"});
  for (const Lines& words : instructions) {
    text += one_of({"", "\n", " \t\n", "# comment \\\n"}) + one_of({"", "  ", "\t"});
    for (const char c : words[0]) text += *rc::gen::element(c, static_cast<char>(c - 'A' + 'a'));
    text += one_of({"", "\t", "  "});
    for (const std::string& word : std::span{words}.subspan(1)) {
      text += ' ';
      if (*rc::gen::arbitrary<bool>()) {
        text += escape + one_of({"", " ", "\t "}) + '\n' + one_of({"", "\n", "  # comment\n", "#\\\n \n"});
      }
      text += word;
    }
    text += words.back().contains('\n') ? "\n" : one_of({"\n", " \t\n"});
  }
  if (*rc::gen::arbitrary<bool>()) text.pop_back();

  const std::string newline = one_of({"\n", "\r\n"});
  const std::string mark = one_of({"", "\xEF\xBB\xBF", "\xFF\xFE", "\xFE\xFF"});
  std::string file = mark;
  for (const char each : text) {
    for (const char c : each == '\n' ? newline : std::string{each}) {
      file += mark == "\xFF\xFE"   ? std::string{c, '\0'}
              : mark == "\xFE\xFF" ? std::string{'\0', c}
                                   : std::string{c};
    }
  }
  return file;
}

TEST(Files, HoweverTheyAreSavedBuildTheSame) {
  const std::vector<Lines> instructions{{"ARG", "V=12"},
                                        {"FROM", "debian:$V", "as", "build"},
                                        {"ENV", "A=\"b", "c\"", "D=$A"},
                                        {"RUN", "make", "&&", "make", "install"},
                                        {"RUN", "<<E\na\n\n# b\nE"},
                                        {"FROM", "build"},
                                        {"COPY", "--from=0", "--chown=u", "a", "b"},
                                        {"COPY", "<<E /e\n$A\nE"},
                                        {"CMD", "[\"a\",", "\"b\"]"}};
  const Lines expected{"image debian:12",
                       "env A=b c|D=${A}",
                       "run /bin/sh|-c|make && make install",
                       "run /bin/sh|-c|a\n\n# b\n",
                       "stage 0",
                       "copy a of stage 0 to b for u",
                       "copy E of upload to /e for 0:0",
                       "start a|b"};
  EXPECT_TRUE(rc::check([&] {
    const Plan plan = must(plan_of(saved(instructions)));
    RC_ASSERT(describe(plan) == expected);
    RC_ASSERT(listing_of(plan.uploads.at(0)) == Lines{"E=b c\n"});
  }));
}

}  // namespace
}  // namespace airlock::dockerfile
