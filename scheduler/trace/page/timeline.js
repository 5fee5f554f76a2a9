// The timeline. A frame costs a few searches for each pixel of each row, however many spans it covers.

const themeColour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

class Timeline {
  static GUTTER = 190;  // For the rows' names.
  static AXIS = 22;
  static MOST_ARROWS = 200;

  /** Calls `onPoint` with the span under the pointer, or else the selected one, or null. */
  constructor(canvas, onPoint) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.onPoint = onPoint;
    this.selected = null;
    this.rows = [{ name: "critical path", lane: new Lane([...path]), first: true }];
    groupLanes.forEach((row, i) =>
      this.rows.push(Object.assign(row, { name: i === 0 ? "runs, splits" : "", first: i === 0 })));
    for (const device of devices) {
      [...device.tracks, ...device.counters].forEach((row, i) =>
        this.rows.push(Object.assign(row, { group: device.name, first: i === 0 })));
    }
    this.rows.forEach((row, i) => (row.index = i));
    // Browsers refuse a canvas of much more than this height.
    this.rowHeight = Math.min(20, 8000 / this.rows.length);
    canvas.style.height = `${Timeline.AXIS + this.rows.length * this.rowHeight}px`;
    this.showAll();
    this.listen();
  }

  get width() { return Math.max(1, this.canvas.clientWidth - Timeline.GUTTER); }
  timeAt(x) { return this.from + (x - Timeline.GUTTER) * this.length / this.width; }
  top(row) { return Timeline.AXIS + row.index * this.rowHeight; }

  show(from, length) {
    const whole = Math.max(data.length, 1);
    this.length = Math.min(Math.max(length, 20), whole);
    this.from = Math.min(Math.max(from, 0), whole - this.length);
    this.redraw();
  }
  showAll() { this.show(0, Infinity); }

  zoom(factor, around = this.from + this.length / 2) {
    const length = Math.max(this.length * factor, 20);
    this.show(around - (around - this.from) * length / this.length, length);
  }

  select(span) {
    this.selected = span;
    this.onPoint(span);
    this.redraw();
  }

  reveal(span) {
    const length = Math.max(5 * (span.end - span.start), 100);
    this.show((span.start + span.end - length) / 2, length);
    this.select(span);
    this.canvas.scrollIntoView({ block: "nearest" });
  }

  spanAt({ offsetX: x, offsetY: y }) {
    const inRow = this.rows[Math.floor((y - Timeline.AXIS) / this.rowHeight)]?.lane?.spans;
    if (!inRow || x < Timeline.GUTTER) return null;
    for (const slack of [0, 3]) {
      const [from, to] = [this.timeAt(x - slack), this.timeAt(x + slack)];
      const span = inRow[firstThat(inRow, ({ end }) => end >= from)];
      if (span?.start <= to) return span;
    }
    return null;
  }

  listen() {
    const on = (type, handler) => this.canvas.addEventListener(type, handler, { passive: false });
    const move = (pixels, from = this.from) =>
      this.show(from + pixels * this.length / this.width, this.length);
    let drag = null;
    on("wheel", (event) => {
      if (event.offsetX < Timeline.GUTTER) return;  // Over the names, the wheel scrolls the page.
      event.preventDefault();
      const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
      this.zoom(Math.exp(event.deltaY * unit / 300), this.timeAt(event.offsetX));
      move(event.deltaX * unit);
    });
    on("pointerdown", (event) => {
      drag = { x: event.offsetX, from: this.from, moved: false };
      this.canvas.setPointerCapture(event.pointerId);
    });
    on("pointermove", (event) => {
      if (!drag) return this.onPoint(this.spanAt(event) ?? this.selected);
      drag.moved ||= Math.abs(event.offsetX - drag.x) > 3;
      if (drag.moved) move(drag.x - event.offsetX, drag.from);
    });
    on("pointerup", (event) => drag && !drag.moved && this.select(this.spanAt(event)));
    on("lostpointercapture", () => (drag = null));
    on("pointerleave", () => this.onPoint(this.selected));
    on("keydown", (event) => {
      const action = {
        ArrowUp: () => this.zoom(0.5),
        ArrowDown: () => this.zoom(2),
        ArrowLeft: () => move(-this.width / 5),
        ArrowRight: () => move(this.width / 5),
        Escape: () => this.select(null),
      }[event.key];
      if (action) event.preventDefault();
      action?.();
    });
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.draw();
    });
  }

  draw() {
    const { canvas, pen, from } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `${Math.min(12, this.rowHeight)}px system-ui, sans-serif`;
    pen.textBaseline = "middle";
    this.colours = Object.fromEntries(
      ["ink", "faint", "rule", "failed", "memory"].map((name) => [name, themeColour(name)]));
    const scale = this.width / this.length;
    // From here on, x is counted from the gutter's edge.
    this.x = (time) => (time - from) * scale;
    this.time = (x) => from + x / scale;

    for (const row of this.rows) this.drawName(row);
    pen.translate(Timeline.GUTTER, 0);
    pen.beginPath();
    pen.rect(0, 0, this.width, canvas.clientHeight);
    pen.clip();
    this.drawAxis();
    for (const row of this.rows) row.lane ? this.drawLane(row) : this.drawCounter(row);
    if (this.selected) this.drawSelection(this.selected);
  }

  /** Draws `text`, cut short to fit in `room` pixels. */
  drawText(text, x, y, room, colour) {
    let shown = text.slice(0, room / 3);
    while (shown && this.pen.measureText(shown).width > room) shown = shown.slice(0, shown.length * 0.85);
    this.pen.fillStyle = colour;
    this.pen.fillText(shown === text ? text : shown.slice(0, -1) + "…", x, y);
  }

  drawName(row) {
    const y = this.top(row) + this.rowHeight / 2;
    if (row.first) {
      this.pen.fillStyle = this.colours.rule;
      this.pen.fillRect(0, this.top(row), this.canvas.clientWidth, 1);
      this.drawText(row.group ?? row.name, 0, y, 90, this.colours.ink);
    }
    if (row.group !== undefined) this.drawText(row.name, 92, y, 96, this.colours.faint);
  }

  drawAxis() {
    const least = this.length * 110 / this.width;
    const power = 10 ** Math.max(0, Math.floor(Math.log10(least)));
    const step = [1, 2, 5, 10].map((n) => n * power).find((n) => n >= least);
    const level = Math.min(3, Math.floor(Math.log10(this.from + this.length) / 3));
    const digits = Math.max(0, 3 * level - Math.floor(Math.log10(step)));
    for (let time = Math.ceil(this.from / step) * step; time < this.from + this.length; time += step) {
      const x = Math.round(this.x(time));
      this.pen.fillStyle = this.colours.rule;
      this.pen.fillRect(x, 4, 1, this.canvas.clientHeight);
      const label = `${(time / 1000 ** level).toFixed(digits)} ${["ns", "µs", "ms", "s"][level]}`;
      this.drawText(label, x + 4, Timeline.AXIS / 2, 110, this.colours.faint);
    }
  }

  /** Spans that share a pixel are drawn as one, with an opacity that shows how much they fill. */
  drawLane(row) {
    const { pen, width } = this;
    const { lane } = row;
    const [y, height] = [this.top(row) + 2, this.rowHeight - 3];
    let i = firstThat(lane.spans, ({ end }) => end >= this.from);
    for (let span; (span = lane.spans[i]) && this.x(span.start) < width;) {
      const [left, right] = [Math.max(this.x(span.start), 0), Math.min(this.x(span.end), width)];
      pen.fillStyle = span.failed ? this.colours.failed : span.family.colour;
      if (right - left >= 2) {
        pen.fillRect(left, y, right - left - 0.6, height);
        if (right - left > 36) this.drawText(span.name, left + 3, y + height / 2, right - left - 8, "#fff");
        i += 1;
        continue;
      }
      const [first, last] = [Math.floor(left), Math.max(Math.ceil(right), Math.floor(left) + 1)];
      const [begin, end] = [this.time(first), this.time(last)];
      pen.globalAlpha = 0.35 + 0.65 * (lane.busyBefore(end) - lane.busyBefore(begin)) / (end - begin);
      pen.fillRect(first, y, last - first, height);
      pen.globalAlpha = 1;
      i = firstThat(lane.spans, (later) => later.end > end, i + 1);
    }
  }

  drawCounter(row) {
    const { samples, peak } = row;
    const bottom = this.top(row) + this.rowHeight - 1;
    this.pen.fillStyle = this.colours.memory;
    for (let x = 0; x < this.width; ++x) {
      const time = this.time(x + 1);
      const bytes = samples[firstThat(samples, ([when]) => when > time) - 1]?.[1] ?? 0;
      this.pen.fillRect(x, bottom, 1, -(this.rowHeight - 3) * bytes / (peak || 1));
    }
    this.drawText(`up to ${formatBytes(peak)}`, 3, bottom - this.rowHeight / 2 + 1, 200, this.colours.ink);
  }

  drawSelection(span) {
    const { pen } = this;
    pen.strokeStyle = pen.fillStyle = this.colours.ink;
    pen.lineWidth = 1.5;
    const group = span.members ? span : span.group?.isSplit && span.group;
    for (const { start, end, track } of group ? [group, ...group.members.slice(0, Timeline.MOST_ARROWS)] : [span]) {
      const [left, right] = [Math.max(this.x(start), -2), Math.min(this.x(end), this.width + 2)];
      if (track && left <= right) pen.strokeRect(left, this.top(track) + 1, right - left, this.rowHeight - 2);
    }
    pen.lineWidth = 1;
    for (const from of waitsOf(span).slice(-Timeline.MOST_ARROWS)) this.drawArrow(from, span);
    for (const to of successorsOf(span).slice(0, Timeline.MOST_ARROWS)) this.drawArrow(span, to);
  }

  drawArrow(from, to) {
    const { pen } = this;
    const point = (time, { track }) =>
      [Math.min(Math.max(this.x(time), -1e4), 1e4), this.top(track) + this.rowHeight / 2];
    const [[x0, y0], [x1, y1]] = [point(from.end, from), point(to.start, to)];
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.bezierCurveTo(x0 + 24, y0, x1 - 24, y1, x1, y1);
    pen.stroke();
    pen.fill(new Path2D(`M${x1} ${y1}l-6 -3v6z`));
  }
}
