// What is drawn on the timeline besides memory: steps, the limit, the peak and the failed request.

class Marks {
  constructor({graph, model, axis, top}, context) {
    Object.assign(this, {graph, model, axis, top, context, data: model.data, area: graph.getArea()});
  }

  draw() {
    this.context.save();
    Object.assign(this.context, {font: "11.5px system-ui, sans-serif", lineJoin: "round"});
    this.draw_steps();
    if (this.data.limit_bytes && this.data.limit_bytes <= this.top) this.draw_limit();
    this.draw_peak();
    if (this.data.failure) this.draw_failure();
    this.context.restore();
  }

  x_of(moment) {
    return this.graph.toDomXCoord(this.axis.positions[moment]);
  }

  in_view(x) {
    return x >= this.area.x - 0.5 && x <= this.area.x + this.area.w;
  }

  line(colour, dashes, from, to, lineWidth = 1) {
    Object.assign(this.context, {strokeStyle: css_colour(colour), lineWidth}).setLineDash(dashes);
    this.context.stroke(new Path2D(`M ${from} L ${to}`));
  }

  // To the right of `x` where there is room, with a rim so that it can be read on any band.
  caption(colour, text, x, y) {
    const {context, area} = this;
    const {width} = context.measureText(text);
    const left = x + width + 14 < area.x + area.w ? x + 8 : x - width - 8;
    Object.assign(context, {strokeStyle: css_colour("--page"), fillStyle: css_colour(colour), lineWidth: 3});
    context.setLineDash([]);
    context.strokeText(text, left, y);
    context.fillText(text, left, y);
  }

  draw_steps() {
    const {context, area} = this;
    const steps = this.data.steps.filter((step) => this.in_view(this.x_of(step.moment)));
    if (steps.length > area.w / 12) return;
    let clear_from = area.x;
    context.fillStyle = css_colour("--muted");
    for (const {moment, name} of steps) {
      const x = this.x_of(moment);
      this.line("--muted", [1, 4], [x, area.y], [x, area.y + area.h]);
      const left = x - context.measureText(name).width - 4;
      if (left - 6 < clear_from) continue;
      context.fillText(name, left, area.y + 11);
      clear_from = x;
    }
  }

  draw_limit() {
    const y = this.graph.toDomYCoord(this.data.limit_bytes);
    if (y > this.area.y + this.area.h) return;
    this.line("--bad", [6, 4], [this.area.x, y], [this.area.x + this.area.w, y]);
    this.caption("--bad", `limit ${format_size(this.data.limit_bytes)}`, this.area.x, y - 4);
  }

  draw_peak() {
    const {failure, peak_moment, peak_live_bytes} = this.data;
    const [x, y] = [this.x_of(peak_moment), this.graph.toDomYCoord(peak_live_bytes)];
    const crowded = failure && Math.abs(x - this.x_of(failure.moment)) < 200;
    if (!this.in_view(x) || crowded) return;
    this.line("--text", [], [x - 5, y], [x + 5, y], 2);
    this.caption("--text", `peak ${format_size(peak_live_bytes)}`, x, y - 3);
  }

  // The request stands on what was live.
  draw_failure() {
    const {moment, bytes} = this.data.failure;
    const x = this.x_of(moment);
    if (!this.in_view(x)) return;
    const y_above_live = (more) => Math.max(this.area.y, this.graph.toDomYCoord(this.model.live[moment] + more));
    const [low, high] = [y_above_live(0), y_above_live(bytes)];
    this.line("--bad", [], [x, low], [x, Math.min(high, low - 6)], 6);
    this.caption("--bad", `failed request, ${format_size(bytes)}`, x, Math.max(high - 3, this.area.y + 26));
  }
}
