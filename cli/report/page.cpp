#include "report/page.hpp"

#include <forebay/version.hpp>

#include <algorithm>
#include <map>

#include "output/format.hpp"
#include "report/assets.hpp"
#include "report/page_data.hpp"
#include "report/text.hpp"

namespace forebay::cli {
namespace {

// The rest of the 10 MB is for the code.
constexpr std::size_t data_and_text_bytes = 9'000'000;
// What a block and its two moments usually take.
constexpr std::size_t bytes_per_block = 56;
constexpr std::size_t min_blocks = 16;

/// One pass, so that braces in a part are never taken for a name.
std::string filled_in(std::string_view pattern, const std::map<std::string_view, std::string_view>& parts) {
  std::string text;
  for (std::size_t open = pattern.find("{{"); open != std::string_view::npos; open = pattern.find("{{")) {
    const std::size_t close = pattern.find("}}", open);
    text.append(pattern.substr(0, open)).append(parts.at(pattern.substr(open + 2, close - open - 2)));
    pattern.remove_prefix(close + 2);
  }
  return text.append(pattern);
}

}  // namespace

std::string as_html_text(std::string_view text) {
  std::string html;
  for (const char byte : text) {
    if (byte == '<' || byte == '&') {
      html += byte == '<' ? "&lt;" : "&amp;";
    } else {
      html += byte;
    }
  }
  return html;
}

void Page::add(const History& history, const Summary& summary) {
  const Tallies tallies = tally(history, summary);
  // The text is never cut: it is all that Python, and a browser that runs no scripts, will show.
  std::size_t share = data_and_text_bytes / traces_;
  share -= std::min(share, as_html_text(findings_text({summary})).size());
  std::string data;
  for (std::size_t blocks = share / bytes_per_block;; blocks = blocks * 2 / 3) {
    data = page_data(history, summary, tallies, make_excerpt(history, summary, tallies, blocks));
    if (data.size() <= share || blocks <= min_blocks) break;
  }
  data_ += (data_.empty() ? "" : ",") + data;
}

std::string Page::html(const std::vector<Summary>& summaries) const {
  const std::string data = text_of(R"({{"version":"{}","findings":{},"traces":[{}]}})", version(),
                                   page_findings(compare_traces(summaries)), data_);
  const std::string text = as_html_text(findings_text(summaries));
  const std::string licence = as_html_text(assets::licence);
  return filled_in(assets::html, {{"head", assets::head},
                                  {"style", assets::style},
                                  {"text", text},
                                  {"licence", licence},
                                  {"data", data},
                                  {"library", assets::library},
                                  {"script", assets::script}});
}

}  // namespace forebay::cli
