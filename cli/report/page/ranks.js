// Several traces side by side: a card for each, on one scale, and their labels in one table.

class Ranks {
  constructor(models, on_choice) {
    this.models = models;
    this.frames = models.map(() => element("div", {className: "plot"}));
    this.plots = [];
    const cards = models.map((model, index) => this.card(model, this.frames[index]));
    by_id("rank-cards").replaceChildren(...cards);
    this.fill_table();
    this.redraw();
    // The reader most likely wants the one that failed, or else the fullest.
    const urgency = models.map(({data}) => (data.failure ? Infinity : data.peak_live_bytes));
    choose_among(cards, urgency.indexOf(Math.max(...urgency)), (index) => on_choice(models[index]));
  }

  card({data}, frame) {
    const reserved = data.peak_reserved_bytes ? `, reserved ${format_size(data.peak_reserved_bytes)}` : "";
    const flag = (className, text) => element("b", {className}, ` · ${text}`);
    const flags = [data.failure ? flag("failed", "failed") : "", data.grows ? flag("grows", "grows") : ""];
    frame.hidden = !can_plot || !data.has_history;
    return element("button", {type: "button", className: "rank"},
      element("span", {}, element("b", {}, data.name), ...flags),
      element("span", {}, `Peak ${format_size(data.peak_live_bytes)}${reserved}`),
      frame,
    );
  }

  redraw() {
    this.plots.forEach((plot) => plot.destroy());
    const top = greatest(this.models, (model) => model.top);
    const by_time = this.models.every((model) => !model.data.has_history || model.reads_well_by_time());
    const axes = {x: {drawAxis: false, drawGrid: false}, y: {axisLabelWidth: 50, ticker: size_ticks}};
    this.plots = this.models.flatMap((model, index) => this.frames[index].hidden
      ? []
      : [new Plot(this.frames[index], model, make_axis(model, by_time), top, {axes, interactionModel: {}})]);
  }

  fill_table() {
    const rows = new Map();
    this.models.forEach((model, index) => {
      for (const {name, colour, peak_bytes} of total_rows(model)) {
        if (!rows.has(name)) rows.set(name, {name, colour, bytes: this.models.map(() => 0)});
        rows.get(name).bytes[index] += peak_bytes;
      }
    });
    new Table(by_id("rank-table"), "peaks by trace").show([
      name_column("Label"),
      size_column("Difference", (row) => Math.max(...row.bytes) - Math.min(...row.bytes), true),
      ...this.models.map(({data}, index) => size_column(data.name, (row) => row.bytes[index])),
    ], [...rows.values()].filter((row) => row.bytes.some(Boolean)));
  }
}
