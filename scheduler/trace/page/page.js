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
  byId("headline").textContent =
    `${formatCount(total("tasks"))} tasks in ${formatTime(data.length)}, ` +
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

function showDetails(span) {
  if (!span) return byId("details").replaceChildren();
  const { name, location, track, kind, bytes, start, end, ready, failed } = span;
  const waits = waitsOf(span);
  const free = waits.reduce((latest, wait) => Math.max(latest, wait.end), ready);
  byId("details").replaceChildren(element("b", name), [
    location && ` (${location})`,
    ` on ${track.device.name}, ${track.name}: ${formatTime(end - start)} from ${formatTime(start)}`,
    kind !== WORK && `, ${formatBytes(bytes)} at ${formatBytes(bytes * 1e9 / (end - start || 1))}/s`,
    waits.length && `; waited for ${formatCount(waits.length)}`,
    `; could have started ${formatTime(Math.max(0, start - free))} sooner`,
    failed && "; it failed",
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
    const matches = spans.filter(({ name }) => name.includes(target.value));
    if (matches.length) timeline.reveal(matches[(matches.indexOf(timeline.selected) + 1) % matches.length]);
    else byId("details").textContent = "No task has that in its name.";
  };
}

const timeline = new Timeline(byId("timeline"), showDetails);
showHeadline();
showShares();
showDevices();
showFamilies();
showPath(timeline);
connectControls(timeline);
