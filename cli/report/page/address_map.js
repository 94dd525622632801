// The address space at one moment, read like lines of text. Unbacked addresses are left out.

const map_row_pitch = 17;
const map_row_height = 14;
const map_help =
  "Addresses run line by line, and a break stands for some left out. Point at a block, or use the arrow keys.";

// Sorts ranges, and joins those that are at most `slack` apart.
function joined(ranges, slack = 0) {
  const result = [];
  for (const {begin, end} of [...ranges].sort((a, b) => a.begin - b.begin)) {
    const last = result.at(-1);
    if (last && begin <= last.end + slack) last.end = Math.max(last.end, end);
    else result.push({begin, end});
  }
  return result;
}

// The segments that are backed at a moment, by address. A release may take part of one, or several.
function segments_at(segments, moment) {
  const backed = [];
  for (const {moment: when, begin, bytes, added} of segments) {
    if (when > moment) break;
    const end = begin + bytes;
    const after = backed.findIndex((range) => range.end > begin);
    const first = after < 0 ? backed.length : after;
    let count = 0;
    while (backed[first + count]?.begin < end) ++count;
    const before = count ? [{begin: backed[first].begin, end: begin}] : [];
    const beyond = count ? [{begin: end, end: backed[first + count - 1].end}] : [];
    const pieces = [...before, ...(added ? [{begin, end}] : []), ...beyond];
    backed.splice(first, count, ...pieces.filter((range) => range.begin < range.end));
  }
  return backed;
}

// The parts of `ranges` that no block covers. Both are in order of address.
function gaps_in(ranges, blocks) {
  const covered = joined(blocks);
  const gaps = [];
  let next = 0;
  for (const range of ranges) {
    let begin = range.begin;
    for (; next < covered.length && covered[next].begin < range.end; ++next) {
      if (covered[next].begin > begin) gaps.push({begin, end: covered[next].begin});
      begin = Math.max(begin, covered[next].end);
      if (begin > range.end) break;
    }
    if (begin < range.end) gaps.push({begin, end: range.end});
  }
  return gaps;
}

const length_of = (range) => range.end - range.begin;

class AddressMap {
  constructor(model) {
    Object.assign(this, {model, canvas: by_id("map")});
    this.canvas.onmouseleave = hide_tooltip;
    this.canvas.onmousemove = (event) => {
      const piece = this.piece_under(event);
      piece ? show_tooltip(event, [this.describe(piece)]) : hide_tooltip();
    };
    this.canvas.onclick = (event) => this.choose(this.pieces.indexOf(this.piece_under(event)));
    handle_keys(this.canvas, {
      ArrowLeft: () => this.choose(this.chosen - 1),
      ArrowRight: () => this.choose(this.chosen + 1),
      Home: () => this.choose(0),
      End: () => this.choose(this.pieces.length - 1),
    });
  }

  show(moment, live_blocks) {
    const blocks = live_blocks
      .filter((block) => block.address && block.bytes > 0)
      .map((block) => ({...block, begin: Number(block.address), end: Number(block.address) + block.bytes}));
    const segments = segments_at(this.model.data.segments, moment);
    // Without segments, only a gap that is small beside the whole is likely to be the allocator's.
    const slack = segments.length ? 0 : sum(blocks, length_of) / 20;
    this.ranges = joined([...segments, ...blocks], slack);
    const gaps = gaps_in(segments.length ? segments : this.ranges, blocks);
    this.pieces = [...blocks, ...gaps].sort((a, b) => a.begin - b.begin);
    this.segments = segments;
    const unplaced = this.model.live[moment] - sum(blocks, length_of);
    this.gap_name = segments.length && unplaced <= 0 ? "Free" : "No known block";
    this.chosen = -1;
    by_id("map-summary").replaceChildren(...this.summary(gaps, unplaced));
    by_id("map-readout").textContent = this.pieces.length
      ? map_help
      : "";
    this.draw();
  }

  summary(gaps, unplaced) {
    const unknown = this.segments.length || !gaps.length ? "" : " The file does not tell which gaps were reserved.";
    const hidden = ` ${format_size(unplaced)} that is live has no address here, and may lie in the gaps.`;
    const missing = unplaced > 0 ? hidden : unknown;
    if (!this.pieces.length) return ["No block with a known address is live at this moment."];
    const where = this.segments.length
      ? `${format_size(sum(this.segments, length_of))} is reserved in ${counted(this.segments.length, "segment")}`
      : `The blocks lie in ${counted(this.ranges.length, "cluster")} of addresses`;
    if (!gaps.length) return [`${where}, with no gaps.${missing}`];
    const sizes = `${format_size(sum(gaps, length_of))}, and the largest is ${format_size(greatest(gaps, length_of))}`;
    return [`${where}. `, swatch("--idle"), `Gaps come to ${sizes}.${missing}`];
  }

  describe(piece) {
    return piece.address
      ? [swatch(piece.colour), `${piece.name}: ${format_size(piece.bytes)} at ${piece.address}`]
      : [swatch("--idle"), `${this.gap_name}: ${format_size(length_of(piece))} at 0x${piece.begin.toString(16)}`];
  }

  choose(index) {
    if (!this.pieces.length) return;
    this.chosen = clamp(index, 0, this.pieces.length - 1);
    by_id("map-readout").replaceChildren(...this.describe(this.pieces[this.chosen]));
    this.draw();
  }

  // Gives each range its offset, in pixels along the lines laid end to end.
  lay_out(rows) {
    const length = rows * this.width;
    const space = Math.min(7, length / 4 / this.ranges.length);
    this.scale = (length - space * (this.ranges.length - 1)) / sum(this.ranges, length_of);
    this.begins = this.ranges.map((range) => range.begin);
    let offset = 0;
    for (const range of this.ranges) {
      range.offset = offset;
      offset += length_of(range) * this.scale + space;
    }
  }

  offset_of(address) {
    const next = lower_bound(this.begins, address);
    const range = this.ranges[this.begins[next] === address ? next : next - 1];
    return range.offset + (address - range.begin) * this.scale;
  }

  piece_under(event) {
    const offset = Math.floor(event.offsetY / map_row_pitch) * this.width + event.offsetX;
    const piece = this.pieces.findLast((each) => this.offset_of(each.begin) <= offset);
    return piece && offset <= this.offset_of(piece.begin) + length_of(piece) * this.scale + 1 ? piece : undefined;
  }

  // Calls `paint` with the rectangle of each line that a range crosses. A wide range leaves a hairline at its end.
  trace(range, paint) {
    const begin = this.offset_of(range.begin);
    const length = length_of(range) * this.scale;
    const end = begin + (length > 3 ? length - 0.7 : length);
    for (let row = Math.floor(begin / this.width); row * this.width < end; ++row) {
      const left = Math.max(begin - row * this.width, 0);
      paint(left, row * map_row_pitch + 1, Math.min(end - row * this.width, this.width) - left, map_row_height);
    }
  }

  draw() {
    const {canvas} = this;
    canvas.hidden = !this.pieces.length;
    if (canvas.hidden || !canvas.clientWidth) return;
    const rows = clamp(Math.ceil(Math.sqrt(this.pieces.length) / 2), 2, 14);
    this.width = canvas.clientWidth;
    canvas.style.height = `${rows * map_row_pitch}px`;
    Object.assign(canvas, {width: this.width * devicePixelRatio, height: rows * map_row_pitch * devicePixelRatio});
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    this.lay_out(rows);

    const names = new Set(this.pieces.map((piece) => piece.colour));
    const colours = new Map([...names].map((name) => [name, css_colour(name ?? "--idle")]));
    for (const piece of this.pieces) {
      context.fillStyle = colours.get(piece.colour);
      this.trace(piece, (...rectangle) => context.fillRect(...rectangle));
    }
    Object.assign(context, {strokeStyle: css_colour("--text"), lineWidth: 2});
    if (this.chosen >= 0) this.trace(this.pieces[this.chosen], (...rectangle) => context.strokeRect(...rectangle));
  }
}
