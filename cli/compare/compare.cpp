#include "compare/compare.hpp"

#include <forebay/error.hpp>
#include <forebay/size.hpp>

#include <charconv>
#include <cmath>

#include "compare/forms.hpp"
#include "failure.hpp"
#include "output/format.hpp"
#include "output/output_file.hpp"
#include "output/words.hpp"
#include "trace/trace_files.hpp"

namespace forebay::cli {
namespace {

/// A share of the base's peak, or else a size.
struct Allowance {
  std::optional<double> percent{};
  std::uint64_t bytes{};

  [[nodiscard]] std::uint64_t bytes_for(std::uint64_t base) const {
    if (!percent) return bytes;
    const double share = static_cast<double>(base) * *percent / 100;
    return share < 0x1p64 ? static_cast<std::uint64_t>(share) : UINT64_MAX;
  }
};

Allowance parse_allowance(const std::string& text) {
  const auto refusal = [&] {
    return BadInput{
        text_of("--max-growth: {} is neither a percentage, as 2%, nor a size with its unit, as 100MiB",
                in_quotes(text))};
  };
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || !std::isfinite(number) || number < 0) throw refusal();
  const std::string_view unit{end, text.data() + text.size()};
  if (unit == "%" || unit == " %") return {.percent = number};
  // A bare number could mean either a percentage or bytes.
  if (unit.empty() && number != 0) throw refusal();
  try {
    return {.bytes = parse_size(text)};
  } catch (const Error&) {
    throw refusal();
  }
}

Gate gate_of(const Difference& difference, const Allowance& allowance) {
  using enum Gate::Verdict;
  const PeakOf& base = difference.base;
  const PeakOf& changed = difference.changed;
  const std::uint64_t allowed = allowance.bytes_for(base.bytes());
  const std::string limit = allowance.percent ? text_of("{}% ({})", *allowance.percent, format_size(allowed))
                                              : format_size(allowed);
  const bool too_much = changed.bytes() > base.bytes() && changed.bytes() - base.bytes() > allowed;
  if (changed.ran_out()) return {allowed, failed, "The check fails: the new run ran out of memory."};
  // A lower bound can show only that the new peak is too high, or that the base's is high enough.
  if (const PeakOf& decisive = too_much ? base : changed; !decisive.doubt.empty()) {
    return {allowed, unknown,
            text_of("The check cannot be made: the {} {}; record it again.", too_much ? "base" : "new trace",
                    decisive.doubt)};
  }
  if (too_much)
    return {allowed, failed, text_of("The check fails: the peak may grow by {}, and no more.", limit)};
  return {allowed, passed, text_of("The check passes: the peak may grow by {}.", limit)};
}

PeakOf read_peak(const std::string& file, const ReadOptions& options) {
  const Trace trace = read_trace(file, options);
  for (const std::string& warning : trace.warnings) print_warning(trace.path, warning);
  return peak_of(trace);
}

}  // namespace

void compare(const CompareRequest& request, bool json) {
  if (request.base == "-" && request.changed == "-")
    throw BadInput{"standard input can be read only once; save one of the traces as a file"};
  if ((json ? 1 : 0) + (request.markdown ? 1 : 0) + (request.page == "-" ? 1 : 0) > 1)
    throw BadInput{"--json, --markdown and -o - cannot share standard output; choose one"};
  const std::optional<Allowance> allowance =
      request.max_growth ? std::optional{parse_allowance(*request.max_growth)} : std::nullopt;
  const Output page{
      request.page.value_or("-"), OutputKind::page, request.force, {request.base, request.changed}};
  require_writable(page);

  PeakOf base = read_peak(request.base, request.reading);
  Difference difference = difference_between(std::move(base), read_peak(request.changed, request.reading));
  if (allowance) difference.gate = gate_of(difference, *allowance);

  if (page.path != "-") write_output(page, [&](OutputFile& file) { file.write(as_page(difference)); });
  auto* form = request.markdown ? as_markdown : as_text;
  if (json) form = as_json;
  if (request.page == "-") form = as_page;
  say("{}", form(difference));

  if (!difference.gate || difference.gate->verdict == Gate::Verdict::passed) return;
  const std::string why =
      text_of("the peak changed by {}. {}", growth_of(difference), difference.gate->sentence);
  if (difference.gate->verdict == Gate::Verdict::unknown) throw BadInput{why};
  throw WorkFailed{why};
}

}  // namespace forebay::cli
