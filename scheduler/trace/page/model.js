// The data of report.cc, as objects. Times are nanoseconds from the first submission. A name reaches
// the page only through `textContent` and `fillText`, so it is never read as markup.

const data = JSON.parse(document.getElementById("trace").textContent);
const [WORK, TRANSFER, FILL] = [0, 1, 2];

/** Shows the characters that would hide or reorder text. */
const visible = (text) =>
  text.replace(/[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
    (c) => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));

function withUnit(amount, step, units) {
  let unit = 0;
  for (; Math.abs(amount) >= step - 0.5 && unit + 1 < units.length; ++unit) amount /= step;
  return `${Math.abs(amount) >= 100 ? Math.round(amount) : +amount.toPrecision(3)} ${units[unit]}`;
}
const formatTime = (time) => withUnit(time, 1000, ["ns", "µs", "ms", "s"]);
const formatBytes = (bytes) => withUnit(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const formatCount = (count) => count.toLocaleString("en");
const formatShare = (time) => `${(100 * time / (data.length || 1)).toFixed(1)}%`;

/** The first index from `low` on whose item passes `test`, which all later ones pass too. */
function firstThat(items, test, low = 0) {
  for (let high = items.length; low < high;) {
    const middle = (low + high) >> 1;
    if (test(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Spans that do not overlap. */
class Lane {
  constructor(spans) {
    this.spans = spans.sort((a, b) => a.start - b.start || a.end - b.end);
    this.sums = new Float64Array(spans.length + 1);
    spans.forEach((span, i) => (this.sums[i + 1] = this.sums[i] + span.end - span.start));
  }

  /** How long it was busy before `time`. */
  busyBefore(time) {
    const next = firstThat(this.spans, (span) => span.end > time);
    return this.sums[next] + Math.max(0, time - (this.spans[next]?.start ?? time));
  }
}

const texts = data.texts.map(visible);
const tracks = data.tracks.map((name) => ({ name: visible(name), spans: [] }));
const devices = data.devices.map((device) =>
  ({ ...device, name: visible(device.name), tracks: device.tracks.map((i) => tracks[i]), counters: [] }));
for (const device of devices) for (const track of device.tracks) track.device = device;

for (const { device: label, name, samples } of data.counters) {
  let device = devices.find((known) => known.name === visible(label));
  if (!device) {
    device = { name: visible(label), tracks: [], counters: [], tasks: 0, transfers: 0, bytes: 0, working: 0 };
    devices.push(device);
  }
  const peak = samples.reduce((most, [, bytes]) => Math.max(most, bytes), 0);
  device.counters.push({ name: visible(name), samples, peak });
}

// Spans whose names differ only from the first digit on, as gemm(1,2) and gemm(3,4), are a family.
const familiesByName = new Map();
function familyOf(name, kind) {
  const stem = name.replace(/\d.*/, "").replace(/(?<![\s([_#:.-])[\s([_#:.-]+$/, "") || "task";
  const key = kind + stem;
  if (!familiesByName.has(key)) familiesByName.set(key, { name: stem, kind, count: 0, time: 0, onPath: 0 });
  return familiesByName.get(key);
}

/** Runs of plans, and split launches. Each is drawn like a span, in a lane of groups. */
const groups = data.groups.map(({ name, location, isSplit }) =>
  ({ name: visible(name), location: visible(location), isSplit, members: [], start: Infinity, end: -Infinity }));

const spans = data.spans.map(([name, location, track, kind, failed, tasks, bytes, ready, start, end, more = {}], index) => {
  const span = {
    index, name: texts[name], location: texts[location], track: tracks[track], kind, failed, tasks, bytes,
    ready, start, end, reason: texts[more.reason], group: groups[more.group], buffer: texts[more.buffer],
    source: texts[more.source], destination: texts[more.destination],
    contents: more.contents?.map(([text, count]) => ({ name: texts[text], count })),
  };
  if (span.source) span.name = `${span.buffer ?? "unnamed"}: ${span.source} \u2192 ${span.destination}`;
  const subject = span.buffer && `${kind === FILL ? "fills" : "transfers"} of ${span.buffer}`;
  span.family = familyOf(subject ?? span.contents?.[0].name ?? (tasks > 1 ? "a piece of a plan" : texts[name]), kind);
  return span;
});
for (const span of spans) {
  const { track, family, group, start, end } = span;
  track.spans.push(span);
  // The chunks of a split launch count as one task.
  if (!(group?.isSplit && group.members.length)) family.count += 1;
  family.time += end - start;
  if (!group) continue;
  group.members.push(span);
  [group.start, group.end] = [Math.min(group.start, start), Math.max(group.end, end)];
  group.failed ||= span.failed;
  if (end - start > (group.longest ?? -1)) [group.longest, group.family] = [end - start, family];
}

/** Each group goes to the first lane that is free. If all are busy, it is not drawn. */
const MOST_GROUP_LANES = 6;
const groupLanes = [];
const shownGroups = groups.filter(({ members }) => members.length).sort((a, b) => a.start - b.start);
for (const group of shownGroups) {
  let lane = groupLanes.find((known) => known.spans.at(-1).end <= group.start);
  if (!lane && groupLanes.length < MOST_GROUP_LANES) groupLanes.push(lane = { name: "", spans: [] });
  lane?.spans.push(group);
  group.track = lane;
}
for (const track of [...tracks, ...groupLanes]) track.lane = new Lane(track.spans);

/** The other ends of the waits that have `span` on one side: 0 is "from", and 1 is "to". */
function linkedTo(span, side) {
  const others = [];
  for (let i = -1; (i = data.waits.indexOf(span.index, i + 1)) >= 0;) {
    if (i % 2 === side) others.push(spans[data.waits[i ^ 1]]);
  }
  return others;
}
const waitsOf = (span) => linkedTo(span, 1);
const successorsOf = (span) => linkedTo(span, 0);

const path = data.path.map((i) => spans[i]);
for (const span of path) span.family.onPath += span.end - span.start;

const families = [...familiesByName.values()].sort((a, b) => b.time - a.time);
