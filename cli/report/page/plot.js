// Stacked live memory under reserved memory, drawn by dygraphs. It is given one row for each pixel, the highest moment
// there, so drawing costs the same for any trace and no peak falls between pixels.

const can_plot = typeof Dygraph !== "undefined";

function make_axis(model, by_time) {
  const positions = by_time ? model.times : model.events;
  const last = positions[model.last];
  return {
    positions,
    // The last moment needs some width too.
    end: last + Math.max(1, last / 200),
    format: by_time ? format_duration : (event) => `event ${format_count(event)}`,
  };
}

function ticks_between(low, high, pixels, spacing, unit, format) {
  const least = Math.max(1, ((high - low) * spacing) / Math.max(pixels, spacing));
  const decade = 10 ** Math.floor(Math.log10(least / unit)) * unit;
  const step = Math.max(1, [1, 2, 5, 10].find((factor) => factor * decade >= least) * decade);
  const first = Math.ceil(low / step);
  const length = clamp(Math.floor(high / step) - first + 1, 0, 100);
  return Array.from({length}, (_, index) => ({v: (first + index) * step, label: format((first + index) * step, step)}));
}

function size_ticks(low, high, pixels) {
  const unit = 1024 ** Math.floor(Math.log2(Math.max(high, 1)) / 10);
  const format = (bytes) =>
    (bytes < unit / 10 ? format_size(bytes) : `${trimmed(bytes / unit, 4)}${format_size(unit).slice(1)}`);
  return ticks_between(low, high, pixels, 34, unit, format);
}

class Plot {
  constructor(container, model, axis, top, options = {}) {
    Object.assign(this, {container, model, axis, top, stack: model.stack()});
    // Dygraphs fixes the size of a container that it finds hidden.
    Object.assign(container.style, {width: "", height: ""});
    // Dygraphs writes its series' names as markup, so it is given none of the trace's.
    const labels = ["x", ...this.stack.map((_, index) => `band ${index}`), ...(model.reserved ? ["reserved"] : [])];
    const ticker = (low, high, pixels) => ticks_between(low, high, pixels, 120, 1, axis.format);
    this.graph = new Dygraph(container, this.sample(0, axis.end), {
      labels,
      legend: "never",
      stepPlot: true,
      fillGraph: true,
      fillAlpha: 1,
      strokeWidth: 0,
      highlightCircleSize: 0,
      drawHighlightPointCallback: () => {},
      colors: [...this.stack.map((band) => band.colour), "--idle"].map(css_colour),
      gridLineColor: css_colour("--line"),
      axisLineColor: css_colour("--line"),
      dateWindow: [0, axis.end],
      valueRange: this.whole_height(),
      panEdgeFraction: 1e-9,
      axes: {
        x: {drawGrid: false, axisLabelWidth: 120, ticker},
        y: {axisLabelWidth: 62, ticker: size_ticks},
      },
      ...options,
    });
  }

  whole_height() {
    return [0, this.top * 1.1];
  }

  // Fine within the window and coarse around it, so that panning has something to show.
  sample(left, right) {
    const pixels = Math.max(100, this.container.clientWidth - 80);
    this.window = [left, right];
    this.columns = [
      ...this.columns_between(0, left, 200),
      ...this.columns_between(left, right, pixels),
      ...this.columns_between(right, this.axis.end, 200),
    ];
    this.columns.push({...this.columns.at(-1), x: this.axis.end});
    return this.columns.map(({x, moment, reserved}) => {
      let height = 0;
      const heights = this.stack.map((band) => (height += band.bytes[moment]));
      return [x, ...heights, ...(this.model.reserved ? [reserved] : [])];
    });
  }

  columns_between(left, right, count) {
    if (right <= left) return [];
    const {positions} = this.axis;
    const {live, reserved, last} = this.model;
    const edge = (index) => left + ((right - left) * index) / count;
    return Array.from({length: count}, (_, index) => {
      const x = edge(index);
      const next = lower_bound(positions, x);
      const first = positions[next] === x ? next : Math.max(next - 1, 0);
      const column = {x, moment: first, reserved: 0};
      for (let moment = first; moment === first || (moment <= last && positions[moment] < edge(index + 1)); ++moment) {
        if (live[moment] > live[column.moment]) column.moment = moment;
        if (reserved) column.reserved = Math.max(column.reserved, reserved[moment]);
      }
      return column;
    });
  }

  column_at(x) {
    return this.columns.findLast((column) => column.x <= x) ?? this.columns[0];
  }

  view(left, right, valueRange = this.graph.yAxisRange()) {
    const width = clamp(right - left, Math.min(8, this.axis.end), this.axis.end);
    left = clamp(left, 0, this.axis.end - width);
    this.graph.updateOptions({file: this.sample(left, left + width), dateWindow: [left, left + width], valueRange});
  }

  destroy() {
    this.graph.destroy();
  }
}
