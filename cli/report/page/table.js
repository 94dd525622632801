// A table to sort, search and save. A column has a `title`, a `value` for a row and a `format` for that value; `bar`
// draws the value too, and `unit` names it in the saved file.

const first_rows = 10;

const name_column = (title) => ({title, value: (row) => row.name, format: String, is_name: true});
const count_column = (title, value) => ({title, value, format: format_count});
const size_column = (title, value, bar = false) => ({title, value, format: format_size, unit: "bytes", bar});

class Table {
  constructor(container, file_name) {
    this.shown = first_rows;
    this.search = element("input", {type: "search", placeholder: "Search", ariaLabel: `Search the ${file_name}`});
    this.search.oninput = () => this.draw();
    this.summary = element("p", {className: "hint", role: "status"});
    this.table = element("table");
    this.more = button("Show more", () => this.show_more(), {className: "more"});
    const save = button("Save as CSV", () => save_file(`${file_name.replaceAll(" ", "-")}.csv`, this.csv()));
    container.replaceChildren(
      element("div", {className: "toolbar"}, this.search, this.summary, save),
      element("div", {className: "scroll"}, this.table),
      this.more,
    );
  }

  // The reader's order is kept while its column is there. At first it is by the column with a bar.
  show(columns, rows) {
    const same = columns.find((column) => column.title === this.order?.title);
    if (!same) this.descending = true;
    this.order = same ?? columns.find((column) => column.bar);
    Object.assign(this, {columns, rows});
    this.table.replaceChildren(element("thead", {}, element("tr")), element("tbody"));
    this.headings = columns.map((column) => {
      const className = column.is_name ? "name" : "";
      const heading = element("th", {scope: "col", className}, button(column.title, () => this.sort_by(column)));
      this.table.rows[0].append(heading, ...(column.bar ? [element("td")] : []));
      return heading;
    });
    this.draw();
  }

  sort_by(column) {
    this.descending = column === this.order ? !this.descending : !column.is_name;
    this.order = column;
    this.draw();
  }

  show_more() {
    this.shown *= 5;
    this.draw();
  }

  text(column, row) {
    const value = column.value(row);
    return value === undefined || value === null ? "" : column.format(value);
  }

  matching_rows() {
    const wanted = this.search.value.trim().toLowerCase();
    const matches = (row) => this.columns.some((column) => this.text(column, row).toLowerCase().includes(wanted));
    const key = (row) => this.order.value(row) ?? -1;
    const sign = this.descending ? -1 : 1;
    // Of two addresses, the longer is the higher.
    const by_value = (a, b) => a.length - b.length || (a > b) - (a < b);
    const compare = this.order.is_name ? natural_order.compare : by_value;
    return this.rows.filter((row) => !wanted || matches(row)).sort((a, b) => sign * compare(key(a), key(b)));
  }

  draw() {
    const rows = this.matching_rows();
    const measure = this.columns.find((column) => column.bar);
    const longest = greatest(this.rows, measure.value) || 1;
    const cells = (row, column) => [
      column.is_name
        ? element("td", {className: "name"}, swatch(row.colour), row.name)
        : element("td", {}, this.text(column, row)),
      ...(column.bar ? [bar_cell(column.value(row) / longest, row.colour)] : []),
    ];
    const line = (row) => element("tr", {}, ...this.columns.flatMap((column) => cells(row, column)));
    this.table.tBodies[0].replaceChildren(...rows.slice(0, this.shown).map(line));
    this.headings.forEach((heading, index) => {
      heading.ariaSort = this.columns[index] !== this.order ? null : this.descending ? "descending" : "ascending";
    });
    const total = `${measure.title}: ${format_size(sum(rows, measure.value))}`;
    const some = rows.length < this.rows.length ? `${format_count(rows.length)} of ` : "";
    this.summary.textContent = `${some}${counted(this.rows.length, "row")}. ${total}.`;
    this.more.hidden = rows.length <= this.shown || this.shown > 5000;
  }

  csv() {
    const titles = this.columns.map(({title, unit}) => (unit ? `${title} (${unit})` : title));
    const rows = this.matching_rows().map((row) => this.columns.map((column) => column.value(row)));
    // The byte-order mark tells a spreadsheet that this is UTF-8.
    return `\ufeff${[titles, ...rows].map((row) => `${row.map(csv_cell).join(",")}\r\n`).join("")}`;
  }
}

const natural_order = new Intl.Collator("en", {numeric: true});
