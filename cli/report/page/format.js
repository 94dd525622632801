// Numbers as people read them. These agree with the command's text.

const trimmed = (value, decimals) => String(Number(value.toFixed(decimals)));
const format_count = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${format_count(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (items, pick) => items.reduce((total, item) => total + pick(item), 0);
const greatest = (items, pick) => items.reduce((most, item) => Math.max(most, pick(item)), 0);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function format_size(bytes, decimals = 2) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1023.995; ++unit) bytes /= 1024;
  return `${trimmed(bytes, decimals)} ${units[unit]}`;
}

function format_share(fraction) {
  return fraction > 0 && fraction < 0.001 ? "<0.1%" : `${(100 * fraction).toFixed(1)}%`;
}

// With enough decimals to tell apart two times that differ by `resolution`.
function format_duration(nanoseconds, resolution = nanoseconds / 100) {
  const [scale, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([each]) => nanoseconds >= each) ?? [1, "ns"];
  if (nanoseconds <= 0) return "0 s";
  return `${trimmed(nanoseconds / scale, clamp(Math.ceil(Math.log10(scale / resolution)), 0, 9))} ${unit}`;
}

// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
function csv_cell(value) {
  if (typeof value !== "string") return Number.isFinite(value) ? String(value) : "";
  return `"${value.replace(/^[=+\-@'\s]/, "'$&").replaceAll('"', '""')}"`;
}
