#include "compare/forms.hpp"

#include <forebay/size.hpp>

#include <algorithm>

#include "output/format.hpp"
#include "output/json_writer.hpp"
#include "output/words.hpp"
#include "report/assets.hpp"
#include "report/findings.hpp"
#include "report/page.hpp"

namespace forebay::cli {
namespace {

constexpr std::size_t changes_in_text = 15;
constexpr std::size_t changes_in_a_page = 500;

/// A table of changes. Each row has its three figures, and then a name for each heading.
struct ChangeTable {
  struct Row {
    Change change;
    std::vector<std::string> names;
  };

  std::string title;
  std::vector<std::string> headings;
  std::vector<Row> rows{};
};

std::string signed_size(const Change& change) {
  if (change.size() == 0) return "0";
  return (change.changed > change.base ? "+" : "-") + format_size(change.size());
}

std::vector<std::string> figures_of(const Change& change) {
  return {signed_size(change), format_size(change.base), format_size(change.changed)};
}

ChangeTable table_of_changes(const Difference& difference, std::size_t most) {
  ChangeTable table{"What changed", {"Function or label"}};
  if (difference.has_modules) table.headings.insert(table.headings.begin(), "Module");
  if (difference.has_roles) table.headings.insert(table.headings.begin(), "Role");
  Change rest;
  for (const Change& change : difference.changes) {
    if (table.rows.size() == most) {
      rest.base += change.base;
      rest.changed += change.changed;
      continue;
    }
    std::vector<std::string>& names = table.rows.emplace_back(ChangeTable::Row{change, {}}).names;
    if (difference.has_roles) names.push_back(name_of(change.what.role));
    if (difference.has_modules) names.push_back(showable(change.what.module, 120));
    names.push_back(showable(change.what.function, 120));
  }
  if (difference.changes.size() > most) {
    table.rows.push_back({rest, std::vector<std::string>(table.headings.size())});
    table.rows.back().names.front() = count_of(difference.changes.size() - most, "other");
  }
  return table;
}

std::vector<ChangeTable> tables_of(const Difference& difference, std::size_t most) {
  std::vector<ChangeTable> tables;
  if (difference.has_roles) {
    tables.push_back({"By role", {"Role"}});
    for (const Change& role : difference.roles)
      tables.back().rows.push_back({role, {name_of(role.what.role)}});
  }
  if (!difference.changes.empty()) tables.push_back(table_of_changes(difference, most));
  return tables;
}

std::string headline_of(const Difference& difference) {
  const std::uint64_t base = difference.base.bytes();
  const std::uint64_t changed = difference.changed.bytes();
  if (base == changed) return "The peak is unchanged, at " + format_size(base);
  return text_of("The peak {} from {} to {}: {}", changed > base ? "grew" : "fell", format_size(base),
                 format_size(changed), growth_of(difference));
}

/// `name` makes a file's name safe for the form.
template <class Name>
std::vector<std::string> sentences_of(const Difference& difference, const Name& name) {
  std::vector<std::string> sentences;
  if (difference.gate) sentences.push_back(difference.gate->sentence);
  for (const auto& [peak, title] : {std::pair{&difference.base, "Base"}, {&difference.changed, "New"}}) {
    Moment moment = peak->summary.peak;
    moment.step_label.clear();
    sentences.push_back(text_of("{}: {}, with its peak {}.", title, name(showable(peak->summary.file)),
                                when(peak->summary, moment)));
  }
  return sentences;
}

/// In a code span nothing is markup or a mention. These two would end the span or the cell.
std::string code_span(std::string_view text) {
  std::string span;
  for (const char byte : text)
    span += byte == '`' || byte == '|' ? text_of("\\x{:02x}", int{byte}) : std::string{byte};
  return span.empty() ? span : '`' + span + '`';
}

/// A note can name a trace's devices.
std::string markdown_text(std::string_view text) {
  std::string plain;
  for (const char byte : text) {
    const bool special = std::string_view{"\\`*_[]<>&#@|~!$:/"}.find(byte) != std::string_view::npos;
    plain += special ? text_of("&#{};", int{byte}) : std::string{byte};
  }
  return plain;
}

std::string html_table(const ChangeTable& table) {
  std::uint64_t longest = 1;
  for (const auto& row : table.rows) longest = std::max(longest, row.change.size());
  std::string html = text_of("<section><h2>{}</h2><div class=\"scroll\"><table><thead><tr>", table.title);
  for (const std::string& heading : table.headings) html += text_of("<th class=\"name\">{}</th>", heading);
  html += "<th>Base</th><th>New</th><th>Change</th><td></td></tr></thead><tbody>\n";
  for (const auto& [change, names] : table.rows) {
    html += "<tr>";
    for (const std::string& name : names) html += text_of("<td class=\"name\">{}</td>", as_html_text(name));
    const double width = 50 * static_cast<double>(change.size()) / static_cast<double>(longest);
    const bool grew = change.changed > change.base;
    html += text_of("<td>{}</td><td>{}</td><td>{}</td><td class=\"bar\">", format_size(change.base),
                    format_size(change.changed), signed_size(change));
    if (change.size() != 0) {
      html += text_of("<div style=\"margin-left: {:.1f}%; width: {:.1f}%; background: var({})\"></div>",
                      grew ? 50 : 50 - width, width, grew ? "--bad" : "--series-2");
    }
    html += "</td></tr>\n";
  }
  return html + "</tbody></table></div></section>\n";
}

}  // namespace

std::string growth_of(const Difference& difference) {
  const Change change{{}, difference.base.bytes(), difference.changed.bytes()};
  if (change.base == 0 || change.size() == 0) return signed_size(change);
  const double percent = 100 * static_cast<double>(change.size()) / static_cast<double>(change.base);
  if (percent < 0.005) return signed_size(change) + " (under 0.01%)";
  return text_of("{} ({}{:.2f}%)", signed_size(change), change.changed > change.base ? '+' : '-', percent);
}

std::string as_text(const Difference& difference) {
  std::string text = headline_of(difference) + ".\n";
  for (const std::string& each : sentences_of(difference, [](const std::string& name) { return name; }))
    text += "  " + each + "\n";
  for (const std::string& note : difference.notes) text += "  " + note + "\n";
  for (const ChangeTable& table : tables_of(difference, changes_in_text)) {
    std::vector<std::size_t> widths(table.headings.size());
    for (std::size_t i = 0; i + 1 < widths.size(); ++i) {
      widths[i] = table.headings[i].size();
      for (const auto& row : table.rows) widths[i] = std::max(widths[i], row.names[i].size());
    }
    const auto add_line = [&](const std::vector<std::string>& figures,
                              const std::vector<std::string>& names) {
      for (const std::string& figure : figures) text += text_of("  {:>12}", figure);
      for (std::size_t i = 0; i < names.size(); ++i)
        text += text_of("  {:<{}}", names[i], std::max<std::size_t>(widths[i], 1));
      text.erase(text.find_last_not_of(' ') + 1).append("\n");
    };
    text += '\n';
    add_line({"Change", "Base", "New"}, table.headings);
    for (const auto& row : table.rows) add_line(figures_of(row.change), row.names);
  }
  return text;
}

std::string as_markdown(const Difference& difference) {
  std::string text = text_of("### {}\n\n", headline_of(difference));
  for (const std::string& each : sentences_of(difference, code_span)) text += "- " + each + "\n";
  for (const std::string& note : difference.notes) text += "- " + markdown_text(note) + "\n";
  for (const ChangeTable& table : tables_of(difference, changes_in_text)) {
    std::string rule = "|--:|--:|--:|";
    text += "\n| Change | Base | New |";
    for (const std::string& heading : table.headings) {
      text += text_of(" {} |", heading);
      rule += "---|";
    }
    text += "\n" + rule + "\n";
    for (const auto& [change, names] : table.rows) {
      for (const std::string& figure : figures_of(change)) text += text_of("| {} ", figure);
      for (std::size_t i = 0; i < names.size(); ++i)
        text += text_of("| {} ", table.headings[i] == "Role" ? names[i] : code_span(names[i]));
      text += "|\n";
    }
  }
  return text;
}

std::string as_json(const Difference& difference) {
  PrintedJson json;
  const auto figures = [&](const Change& change) {
    json.field("base_bytes", change.base);
    json.field("new_bytes", change.changed);
    json.field("growth_bytes", static_cast<std::int64_t>(change.changed - change.base));
  };
  const auto trace = [&](const PeakOf& peak) {
    json.field("file", peak.summary.file);
    json.field("sources", peak.summary.sources);
    json.field("peak_live_bytes", peak.bytes());
    json.field("peak_reserved_bytes", peak.summary.peak_reserved_bytes);
    json.field("outside_bytes", peak.outside_bytes);
    json.field("lower_bound", !peak.doubt.empty());
  };
  json.put([&] {
    const Change peak{{}, difference.base.bytes(), difference.changed.bytes()};
    json.field("headline", headline_of(difference));
    figures(peak);
    json.field("growth_percent",
               100 * (static_cast<double>(peak.changed) / static_cast<double>(peak.base) - 1));
    const std::optional<Gate>& gate = difference.gate;
    json.field("allowed_growth_bytes", gate ? std::optional{gate->allowed_bytes} : std::nullopt);
    json.field_if(gate && gate->verdict != Gate::Verdict::unknown, "passed",
                  gate && gate->verdict == Gate::Verdict::passed);
    json.field("base", [&] { trace(difference.base); });
    json.field("new", [&] { trace(difference.changed); });
    json.objects("roles", difference.roles, [&](const Change& change) {
      json.field("role", key_of(change.what.role));
      figures(change);
    });
    json.objects("changes", difference.changes, [&](const Change& change) {
      json.field_if(difference.has_roles, "role", key_of(change.what.role));
      json.field_if(!change.what.module.empty(), "module", change.what.module);
      json.field("function", change.what.function);
      figures(change);
    });
    json.field("notes", difference.notes);
  });
  return json.text() + '\n';
}

std::string as_page(const Difference& difference) {
  // The title lets `check_output` recognise the file as a page that may be replaced.
  constexpr const char* opening = R"html({}<title>Memory report: comparison</title>
<style>{}.name {{ min-width: 0; overflow-wrap: normal; }} .name:first-child {{ white-space: nowrap; }} td.bar {{ width: 12%; }}
 main > .finding {{ margin: 12px 0 28px; }}</style>
<script>document.documentElement.dataset.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";</script>
</head>
<body>
<main>
<p class="topic">Forebay memory comparison</p>
<h1>{}</h1>
<article class="finding {}">
)html";
  const bool refused = difference.gate && difference.gate->verdict != Gate::Verdict::passed;
  std::string html =
      text_of(opening, assets::head, assets::style, headline_of(difference), refused ? "failure" : "");
  for (const std::string& each : sentences_of(difference, as_html_text)) html += text_of("<p>{}</p>\n", each);
  for (const std::string& note : difference.notes) html += text_of("<p>{}</p>\n", as_html_text(note));
  html += "</article>\n";
  for (const ChangeTable& table : tables_of(difference, changes_in_a_page)) html += html_table(table);
  return html + "</main>\n</body>\n</html>\n";
}

}  // namespace forebay::cli
