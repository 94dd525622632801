#pragma once

#include "bench/bench.hpp"
#include "info.hpp"
#include "replay/replay.hpp"

// Each command's report on standard output, for people or for programs.
namespace forebay::cli {

void print_text(const InfoReport& report);
void print_text(const ReplayReport& report);
void print_text(const BenchReport& report);
void print_text(const std::vector<BenchRow>& unmeasured);

void print_json(const InfoReport& report);
void print_json(const ReplayReport& report);
void print_json(const BenchReport& report);
void print_json(const std::vector<BenchRow>& unmeasured);

}  // namespace forebay::cli
