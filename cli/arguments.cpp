// All argument parsing is here, since CLI11 is slow to compile.
#include "arguments.hpp"

#include <CLI/CLI.hpp>
#include <forebay/version.hpp>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "failure.hpp"
#include "output/format.hpp"
#include "output/words.hpp"
#include "replay/peer_process.hpp"

namespace forebay::cli {
namespace {

constexpr const char* main_footer = R"(Examples:
  forebay info
  forebay report snapshot.pickle -o report.html
  forebay compare main.csv branch.csv --max-growth 2%
  forebay replay trace.csv.gz --device sim:0 --compare
  forebay bench
  forebay run --hip -- ./my_hip_tests

'forebay SUBCOMMAND --help' says more. The exit status is 0 for success, 1 where the work failed
(as when memory runs out) and 2 for bad input.)";

constexpr const char* info_footer = R"(Examples:
  forebay info --json
  FOREBAY_OPTIONS=sim.devices=4,sim.memory=80GiB forebay info)";

constexpr const char* replay_footer =
    R"(A trace is a PyTorch memory snapshot or profiler trace, a log of RMM, Umpire or Kokkos Tools, a table
of buffer lifetimes, or Forebay's own CSV, plain or gzipped:
  op,id,size,stream
  alloc,1,4096,0
  free,1,4096,0

Examples:
  forebay replay trace.csv.gz --compare                 time and memory beside other allocators'
  forebay replay trace.csv.gz --options limit=2GiB      does it run in 2 GiB?
  forebay replay a.csv b.csv --fit --json               the least memory that each runs in
  forebay replay trace.csv --device sim:0 --streams 16 --verify)";

constexpr const char* report_footer =
    R"(It reads Forebay's traces and saved pool states, a PyTorch memory snapshot or profiler trace, a log of RMM,
Umpire or Kokkos Tools, or a table of buffer lifetimes, plain or gzipped.

Examples:
  forebay report snapshot.pickle                    the findings, as text
  forebay report trace.csv -o report.html           and one page, which needs no network
  forebay report run*.csv -o report.html            ranks side by side
  forebay report rmm_log.csv --limit 16GiB --json)";

constexpr const char* compare_footer =
    R"(It reads the same formats as report. Blocks are matched by role, module and function, so shifted lines do not matter.

Examples:
  forebay compare main.csv branch.csv
  forebay compare main.csv branch.csv --max-growth 2% --markdown >comment.md
  forebay compare before.pickle after.pickle -o change.html

With --max-growth the exit status is 1 if the peak grew by more, and 2 if the traces are inconclusive.)";

constexpr const char* convert_footer =
    R"(It reads the same formats as report: a PyTorch memory snapshot or profiler trace, a log of RMM,
Umpire or Kokkos Tools, or a table of buffer lifetimes, plain or gzipped.

Examples:
  forebay convert snapshot.pickle -o trace.csv.gz
  forebay convert profile.json --source all | head)";

constexpr const char* bench_footer = R"(Examples:
  forebay bench                                  every row, in under a minute
  forebay bench --rows 'traces,memory*' my.csv   some rows, on a trace of your own
  perf record forebay bench --rows churn --alone --seconds 10)";

constexpr const char* run_footer = R"(The program and its arguments follow --.

Examples:
  forebay run --hip -- ./my_hip_tests --verbose
  FOREBAY_OPTIONS=sim.devices=8,sim.memory=64GiB forebay run --hip -- ctest
  forebay run --pipes -- ./my_opencl_program
  forebay run --kokkos --trace run.csv -- ./my_kokkos_program
  forebay run --dry-gpu 24GiB --steps 3 -- python train.py
  forebay run --dry-gpu A100-80GB --steps 3 --search 1..512 -- python train.py --batch-size {}

The exit status is the program's own, or 2 if it cannot be started. That of a dry run is 0 if the
program fits, 1 if it does not, and 3 if the run cannot tell.)";

/// The options that `replay` and `bench` share.
template <class Request>
void add_pool_options(CLI::App& command, Request& request, const std::string& default_device) {
  command
      .add_option("-d,--device", request.device,
                  "host, sim:N, cuda:N or opencl:N; by default " + default_device)
      ->type_name("DEVICE");
  command.add_option("--options", request.options, "The pool's options, such as limit=2GiB,strategy=exact")
      ->type_name("PAIRS");
  command
      .add_option("--peers", request.peer_folder,
                  "Load tcmalloc, jemalloc and mimalloc only from this folder")
      ->type_name("FOLDER")
      ->check(CLI::Validator{CLI::ExistingDirectory}.description(""));
}

void add_source_option(CLI::App& command, ReadOptions& options) {
  command
      .add_option(
          "--source", options.source,
          "Select devices or allocators, or all; by default the one that ran out of memory, or the busiest")
      ->type_name("NAMES");
}

CLI::App* add_convert(CLI::App& app, ConvertRequest& request) {
  CLI::App* command = app.add_subcommand("convert", "Write another tool's trace in Forebay's format");
  command->footer(convert_footer);
  command->add_option("FILE", request.file, "The trace; - is standard input")->type_name("")->required();
  command
      ->add_option("-o,--output", request.output,
                   "Write here instead of standard output; a name that ends in .gz is gzipped")
      ->type_name("FILE");
  command->add_flag("--force", request.force, "Let -o overwrite an existing file, unless it is the input");
  add_source_option(*command, request.reading);
  return command;
}

template <class Request>
void add_page_options(CLI::App& command, Request& request) {
  command
      .add_option_function<std::string>(
          "-o,--output", [&request](const std::string& path) { request.page = path; },
          "Also write an HTML page; - prints only the page, on standard output")
      ->type_name("FILE");
  command.add_flag("--force", request.force,
                   "Let -o overwrite a file that is not an earlier page, unless it is an input");
}

CLI::App* add_report(CLI::App& app, ReportRequest& request) {
  CLI::App* command = app.add_subcommand("report", "Say where a trace's memory went, and what to change");
  command->footer(report_footer);
  command->add_option("FILE", request.files, "Traces; - is standard input")->type_name("")->required();
  add_page_options(*command, request);
  add_source_option(*command, request.reading);
  command
      ->add_option("--limit", request.limit,
                   "The memory available to the program; the report says whether it fits")
      ->type_name("SIZE");
  command->add_flag("--no-fit", request.skip_fit,
                    "Skip the search for the smallest limit that works with Forebay");
  return command;
}

CLI::App* add_compare(CLI::App& app, CompareRequest& request) {
  CLI::App* command = app.add_subcommand("compare", "Show what changed at the peak between two traces");
  command->footer(compare_footer);
  command->add_option("BASE", request.base, "The trace from before the change")->type_name("")->required();
  command->add_option("NEW", request.changed, "The trace from after it")->type_name("")->required();
  command
      ->add_option_function<std::string>(
          "--max-growth", [&request](const std::string& most) { request.max_growth = most; },
          "Fail if the peak grew by more than this, such as 2% or 100MiB")
      ->type_name("AMOUNT");
  command->add_flag("--markdown", request.markdown, "Print Markdown, for a pull request");
  add_page_options(*command, request);
  add_source_option(*command, request.reading);
  return command;
}

CLI::App* add_replay(CLI::App& app, ReplayRequest& request) {
  CLI::App* command =
      app.add_subcommand("replay", "Run recorded allocations through a pool; show time and memory");
  command->footer(replay_footer);
  command->add_option("FILE", request.files, "Traces; - is standard input")->type_name("")->required();
  add_source_option(*command, request.reading);
  add_pool_options(*command, request, "the first GPU, else host");
  command->add_flag("--verify", request.verify, "Write a pattern to every block, and check it at the free");
  command->add_flag("--fit", request.fit, "Find the smallest limit under which the trace runs");
  command->add_flag("--compare", request.compare,
                    "Also run the system allocator, tcmalloc, jemalloc and mimalloc");
  command
      ->add_option("--streams", request.streams,
                   "Spread the allocations over N streams instead of the trace's own")
      ->type_name("N")
      ->check(CLI::Range(1, static_cast<int>(max_streams)).description(""));
  command->add_flag("--native-streams", request.native_streams,
                    "Take each stream's native handle, as a program with kernels does");
  return command;
}

CLI::App* add_bench(CLI::App& app, BenchRequest& request) {
  CLI::App* command = app.add_subcommand("bench", "Benchmark the pool against tcmalloc on this machine");
  command->footer(bench_footer);
  command->add_option("FILE", request.files, "Traces to use in place of the recorded ones")->type_name("");
  add_source_option(*command, request.reading);
  add_pool_options(*command, request, request.device);
  command->add_option("--rows", request.rows, "Run only these rows, separated by commas; * matches anything")
      ->type_name("NAMES")
      ->delimiter(',')
      ->allow_extra_args(false);
  command->add_option("--seconds", request.seconds, "The time to spend on each timed figure; by default 1")
      ->type_name("S")
      ->check(CLI::Range(0.001, 3600.0).description(""));
  command->add_flag("--alone", request.alone, "Leave tcmalloc out, for a clean profile");
  return command;
}

void add_dry_run(CLI::App& command, DryRunRequest& request) {
  const auto add_text = [&](const char* name, std::optional<std::string>& value, const char* type,
                            const char* help) {
    return command
        .add_option_function<std::string>(
            name, [&value](const std::string& text) { value = text; }, help)
        ->type_name(type);
  };
  const auto add_count = [&](const char* name, int& value, const char* type, const char* help) {
    return command.add_option(name, value, help)
        ->type_name(type)
        ->check(CLI::Range(1, 1'000'000).description(""));
  };
  CLI::Option* gpu = add_text("--dry-gpu", request.gpu, "SIZE|MODEL",
                              "Estimate whether a PyTorch program fits on this GPU, without having one");
  gpu->excludes("--hip", "--pipes", "--kokkos", "--trace");
  for (CLI::Option* option : {
           add_count("--steps", request.steps, "N", "Stop after N optimizer steps"),
           add_text("--search", request.search, "LOW..HIGH",
                    "Find the largest value of {} in the command that fits"),
           add_text("--margin", request.margin, "SIZE",
                    "Memory set aside for the CUDA context and workspaces; by default 768MiB plus 3%"),
           add_count("--timeout", request.timeout_seconds, "SECONDS",
                     "The time limit for each run of the program; by default 600"),
           add_text("-o,--output", request.page, "FILE", "Also write the report's HTML page"),
           command.add_flag("--force", request.force, "Let -o overwrite a file that is not an earlier page"),
           command.add_flag("--json", request.json, "Print one JSON object instead of text"),
           command.add_flag("--no-sandbox", request.no_sandbox,
                            "Let the program write its meaningless results to your files and the network"),
       }) {
    option->needs(gpu);
  }
}

CLI::App* add_run(CLI::App& app, RunRequest& request) {
  CLI::App* command = app.add_subcommand(
      "run", "Run a program on Forebay's libraries, record a Kokkos program, or do a dry run");
  command->footer(run_footer);
  command->add_flag("--hip", request.hip, "Replace libamdhip64: HIP's memory and streams, with no GPU");
  command->add_flag("--pipes", request.pipes, "Give OpenCL pipes to the devices that lack them");
  command->add_flag("--kokkos", request.kokkos, "Record the allocations of an unchanged Kokkos program");
  command
      ->add_option_function<std::string>(
          "--trace", [&request](const std::string& path) { request.trace = path; },
          "Record in this file; with --kokkos, by default kokkos.csv")
      ->type_name("FILE");
  add_dry_run(*command, request.dry);
  return command;
}

/// CLI11 lists unexpected arguments in reverse order, and does not suggest what was meant.
std::string explain_extras(const CLI::App& app) {
  const std::string word = app.remaining(true).at(0);
  const auto chosen = app.get_subcommands();
  if (word.starts_with('-')) return text_of("{} is not an option here.", in_quotes(word));
  if (chosen.empty()) {
    return text_of("{} is not a subcommand; they are info, report, compare, replay, convert, bench and run.",
                   in_quotes(word));
  }
  std::string_view advice;
  if (chosen.front()->get_name() == "run") advice = "; put -- before the program";
  if (chosen.front()->get_name() == "convert") advice = "; convert takes one trace, and -o names its output";
  return text_of("{} was not expected{}.", in_quotes(word), advice);
}

}  // namespace

Arguments parse_arguments(int count, const char* const* words) {
  CLI::App app{"Forebay: a memory allocator for GPU and CPU programs, and tools that explain memory use.",
               "forebay"};
  app.footer(main_footer);
  app.set_version_flag("--version", text_of("forebay {}", version()), "Print the version and exit");
  app.require_subcommand(0, 1);

  ReplayRequest replay;
  ReportRequest report;
  CompareRequest comparison;
  ConvertRequest convert;
  BenchRequest bench;
  PeerRequest peer;
  RunRequest run;
  bool list = false;
  bool json = false;
  CLI::App* info_command =
      app.add_subcommand("info", "List the devices and the back ends")->footer(info_footer);
  CLI::App* report_command = add_report(app, report);
  CLI::App* compare_command = add_compare(app, comparison);
  CLI::App* replay_command = add_replay(app, replay);
  CLI::App* convert_command = add_convert(app, convert);
  CLI::App* bench_command = add_bench(app, bench);
  bench_command->add_flag("--list", list, "Name the rows without running them");
  for (CLI::App* command : {info_command, report_command, compare_command, replay_command, bench_command}) {
    command->add_flag("--json", json, "Print one JSON object instead of text");
  }
  CLI::App* run_command = add_run(app, run);
  CLI::App* peer_command = app.add_subcommand(peer_subcommand)->group("");
  peer_command->add_option("NAME", peer.name);
  peer_command->add_option("--peers", peer.folder);

  // CLI11 would read a program's own arguments as lists and subcommands, so it never sees them.
  if (count > 1 && words[1] == run_command->get_name()) {
    const auto* const dashes = std::find(words, words + count, std::string_view{"--"});
    if (dashes != words + count) run.command.assign(dashes + 1, words + count);
    count = static_cast<int>(dashes - words);
  }

  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    return {TextRequest{text.str()}};
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    const bool extras = app.remaining_size(true) > 0;
    throw BadInput{text_of("{}\nSee 'forebay {}--help'.", extras ? explain_extras(app) : error.what(),
                           chosen.empty() ? "" : chosen.front()->get_name() + " ")};
  }
  if (std::isnan(bench.seconds)) throw BadInput{"--seconds: nan is not a time"};
  if (*info_command) return {InfoRequest{}, json};
  if (*replay_command) return {replay, json};
  if (*report_command) return {report, json};
  if (*compare_command) return {comparison, json};
  if (*convert_command) return {convert};
  if (*bench_command && list) return {ListRequest{bench.rows}, json};
  if (*bench_command) return {bench, json};
  if (*run_command) return {run};
  if (*peer_command) return {peer};
  throw BadInput{"name a subcommand.\n\n" + app.help()};
}

}  // namespace forebay::cli
