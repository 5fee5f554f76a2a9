// Fills in the page.

const byId = (id) => document.getElementById(id);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function painted(made, colour) {
  made.style.background = colour;
  return made;
}
const swatch = (colour) => painted(Object.assign(element("span"), { className: "swatch" }), colour);

/** A cell is text, a node, or a list of those. Returns the rows' elements. */
function fillTable(id, heads, rows) {
  const line = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, ...[cell].flat())));
  const lines = rows.map((cells) => line("td", cells));
  byId(id).append(line("th", heads), ...lines);
  if (rows.length) byId(id).parentElement.hidden = false;
  return lines;
}

const MOST_ROWS = 12;
const WORK_COLOURS = ["#3b7dd8", "#2a9d8f", "#7b61c9", "#5b9c3a", "#b0578d", "#2b6a8f", "#8d6e4f"];
families.filter(({ kind }) => kind === WORK)
  .forEach((family, i) => (family.colour = WORK_COLOURS[i % WORK_COLOURS.length]));
for (const family of families) family.colour ??= themeColour(family.kind === FILL ? "fill" : "transfer");

function showHeadline() {
  const total = (field) => devices.reduce((sum, device) => sum + device[field], 0);
  const failed = spans.filter((span) => span.failed).length;
  const furtherChunks = shownGroups.reduce((sum, { isSplit, members }) => sum + (isSplit ? members.length - 1 : 0), 0);
  byId("headline").textContent =
    `${formatCount(total("tasks") - furtherChunks)} tasks in ${formatTime(data.length)}, ` +
    `${formatBytes(total("bytes"))} moved` + (failed ? `, ${formatCount(failed)} failed` : "");
  byId("warning").hidden = !data.cutShort;
}

function showShares() {
  for (const [name, time, colour] of [
    ["work", data.work, "work"],
    ["transfers", data.transfers, "transfer"],
    ["waiting for a busy thread or queue", data.waitingForTrack, "queued"],
    ["waiting for the program or a signal", data.waitingForProgram, "program"],
    ["scheduling", data.scheduling, "scheduling"],
  ]) {
    const part = painted(element("div"), `var(--${colour})`);
    part.style.width = formatShare(time);
    part.title = `${name}: ${formatTime(time)}`;
    byId("shares").append(part);
    byId("legend").append(Object.assign(
      element("span", swatch(`var(--${colour})`), `${name} `, element("b", formatShare(time))),
      { title: part.title }));
  }
}

const listOf = (contents) =>
  contents.map(({ name, count }) => (count > 1 ? `${name} \u00d7${formatCount(count)}` : name)).join(", ");
const devicesOf = (members) => [...new Set(members.map(({ track }) => track.device.name))].sort().join(", ");

function showGroup({ name, location, isSplit, members, start, end }) {
  byId("details").replaceChildren(element("b", name), [
    location && ` (${location})`,
    `: ${formatTime(end - start)} from ${formatTime(start)}, in ${formatCount(members.length)} `,
    `${isSplit ? "chunks" : "spans"} on ${devicesOf(members)}`,
  ].join(""));
}

function showDetails(span) {
  if (!span) return byId("details").replaceChildren();
  if (span.members) return showGroup(span);
  const { name, location, track, kind, bytes, start, end, ready, failed, group, contents, reason } = span;
  const waits = waitsOf(span);
  const free = waits.reduce((latest, wait) => Math.max(latest, wait.end), ready);
  byId("details").replaceChildren(element("b", name), [
    location && ` (${location})`,
    ` on ${track.device.name}, ${track.name}: ${formatTime(end - start)} from ${formatTime(start)}`,
    kind !== WORK && `, ${formatBytes(bytes)} at ${formatBytes(bytes * 1e9 / (end - start || 1))}/s`,
    waits.length && `; waited for ${formatCount(waits.length)}`,
    `; could have started ${formatTime(Math.max(0, start - free))} sooner`,
    failed && "; it failed",
    group && (group.isSplit ? `. One of ${formatCount(group.members.length)} chunks` : `. Part of ${group.name}`),
    contents && `. Its tasks: ${listOf(contents)}`,
    reason && `. Why here: ${reason}`,
  ].filter(Boolean).join(""));
}

function showDevices() {
  fillTable("devices", ["", "tasks", "utilisation", "transfers", "moved"],
    devices.filter((device) => device.tracks.length).flatMap((device) => [
      [element("b", device.name), formatCount(device.tasks), formatShare(device.working),
        formatCount(device.transfers), formatBytes(device.bytes)],
      ...device.tracks.map(({ name, lane }) => {
        const transfers = lane.spans.filter(({ kind }) => kind === TRANSFER);
        const tasks = lane.spans.reduce((sum, span) => sum + span.tasks, 0);
        return [`\u2003${name}`, tasks ? formatCount(tasks) : "",
          formatShare(lane.busyBefore(data.length)), transfers.length ? formatCount(transfers.length) : "",
          transfers.length ? formatBytes(transfers.reduce((sum, { bytes }) => sum + bytes, 0)) : ""];
      }),
    ]));
}

function showFamilies() {
  fillTable("families", ["", "count", "total", "mean", "on the path"],
    families.slice(0, MOST_ROWS).map(({ name, colour, count, time, onPath }) =>
      [[swatch(colour), name], formatCount(count), formatTime(time), formatTime(time / count),
        formatTime(onPath)]));
}

/** Sums the items that have the same key. Returns the sums with the most time, each with a sample. */
function longestBy(items, keyOf) {
  const sums = new Map();
  for (const item of items) {
    const key = JSON.stringify(keyOf(item));
    if (!sums.has(key)) sums.set(key, { sample: item, count: 0, time: 0, bytes: 0 });
    const sum = sums.get(key);
    sum.count += 1;
    sum.time += item.end - item.start;
    sum.bytes += item.bytes ?? 0;
  }
  return [...sums.values()].sort((a, b) => b.time - a.time).slice(0, MOST_ROWS);
}

function showGroups() {
  fillTable("groups", ["", "kind", "devices", "count", "mean"],
    longestBy(shownGroups, ({ name, location, members }) => [name, location, devicesOf(members)])
      .map(({ sample: { name, family, isSplit, members }, count, time }) =>
        [[swatch(family.colour), name], isSplit ? "split launch" : "run", devicesOf(members),
          formatCount(count), formatTime(time / count)]));
}

function showPieces() {
  fillTable("pieces", ["its tasks, longest first", "run", "device", "count", "mean"],
    longestBy(spans.filter(({ contents }) => contents), ({ name, group, track }) => [name, group?.name, track.device.name])
      .map(({ sample: { contents, family, group, track }, count, time }) =>
        [[swatch(family.colour), listOf(contents)], group?.name ?? "", track.device.name,
          formatCount(count), formatTime(time / count)]));
}

function showTransfers() {
  fillTable("transfers", ["buffer", "from", "to", "count", "moved", "total"],
    longestBy(spans.filter(({ source }) => source), ({ name }) => name)
      .map(({ sample: { buffer, source, destination }, count, bytes, time }) =>
        [buffer ?? element("i", "unnamed"), source, destination, formatCount(count), formatBytes(bytes),
          formatTime(time)]));
}

function showPath(timeline) {
  const longest = [...path].sort((a, b) => b.end - b.start - (a.end - a.start)).slice(0, MOST_ROWS);
  fillTable("path", [`${formatCount(path.length)} steps in all`, "device", "start", "time"],
    longest.map(({ name, family, track, start, end }) =>
      [[swatch(family.colour), name], track.device.name, formatTime(start), formatTime(end - start)]),
  ).forEach((line, i) => Object.assign(line, {
    tabIndex: 0,
    onclick: () => timeline.reveal(longest[i]),
    onkeydown: ({ key }) => key === "Enter" && timeline.reveal(longest[i]),
  }));
}

function connectControls(timeline) {
  byId("in").onclick = () => timeline.zoom(0.5);
  byId("out").onclick = () => timeline.zoom(2);
  byId("all").onclick = () => timeline.showAll();
  // Each Enter goes on to the next match.
  byId("search").onkeydown = ({ key, target }) => {
    if (key !== "Enter") return;
    const matches = [...shownGroups, ...spans].filter(({ name, contents = [] }) =>
      name.includes(target.value) || contents.some((task) => task.name.includes(target.value)));
    if (matches.length) timeline.reveal(matches[(matches.indexOf(timeline.selected) + 1) % matches.length]);
    else byId("details").textContent = "No task has that in its name.";
  };
}

const timeline = new Timeline(byId("timeline"), showDetails);
showHeadline();
showShares();
showDevices();
showFamilies();
showGroups();
showPieces();
showTransfers();
showPath(timeline);
connectControls(timeline);
