// What is drawn on the timeline besides memory: steps, the limit, the peak and the failed request.

function draw_marks(plot, context) {
  const {graph, model, axis} = plot;
  const {data} = model;
  const area = graph.getArea();
  const x_of = (moment) => graph.toDomXCoord(axis.positions[moment]);
  const in_view = (x) => x >= area.x - 0.5 && x <= area.x + area.w;

  const line = (colour, dashes, [x1, y1], [x2, y2], width = 1) => {
    Object.assign(context, {strokeStyle: css_colour(colour), lineWidth: width}).setLineDash(dashes);
    context.beginPath();
    context.moveTo(x1, y1);
    context.lineTo(x2, y2);
    context.stroke();
  };
  const caption = (colour, text, x, y) => {
    const width = context.measureText(text).width;
    const left = x + width + 14 < area.x + area.w ? x + 8 : x - width - 8;
    Object.assign(context, {strokeStyle: css_colour("--page"), fillStyle: css_colour(colour), lineWidth: 3}).setLineDash([]);
    context.strokeText(text, left, y);
    context.fillText(text, left, y);
  };

  context.save();
  Object.assign(context, {font: "11.5px system-ui, sans-serif", lineJoin: "round"});
  const steps = data.steps.filter((step) => in_view(x_of(step.moment)));
  let clear_from = area.x;
  for (const step of steps.length < area.w / 12 ? steps : []) {
    const x = x_of(step.moment);
    line("--muted", [1, 4], [x, area.y], [x, area.y + area.h]);
    const width = context.measureText(step.name).width;
    context.fillStyle = css_colour("--muted");
    if (x - width - 10 < clear_from) continue;
    context.fillText(step.name, x - width - 4, area.y + 11);
    clear_from = x;
  }
  if (data.limit_bytes && data.limit_bytes <= plot.top) {
    const y = graph.toDomYCoord(data.limit_bytes);
    line("--bad", [6, 4], [area.x, y], [area.x + area.w, y]);
    caption("--bad", `limit ${format_size(data.limit_bytes)}`, area.x, y - 4);
  }
  const peak = [x_of(data.peak_moment), graph.toDomYCoord(data.peak_live_bytes)];
  const failed_at = data.failure && x_of(data.failure.moment);
  if (in_view(peak[0]) && !(data.failure && Math.abs(peak[0] - failed_at) < 120)) {
    line("--text", [], [peak[0] - 5, peak[1]], [peak[0] + 5, peak[1]], 2);
    caption("--text", `peak ${format_size(data.peak_live_bytes)}`, peak[0], peak[1] - 3);
  }
  if (data.failure && in_view(failed_at)) {
    const [low, high] = [0, data.failure.bytes].map((bytes) => Math.max(area.y, graph.toDomYCoord(model.live[data.failure.moment] + bytes)));
    line("--bad", [], [failed_at, low], [failed_at, Math.min(high, low - 6)], 6);
    caption("--bad", `failed request, ${format_size(data.failure.bytes)}`, failed_at, Math.max(high - 3, area.y + 24));
  }
  context.restore();
}
