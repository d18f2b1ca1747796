// Drawing the timeline and the scores. Labels and names only ever go into the page as text.

export const $ = (id) => document.getElementById(id);

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  const whole = Math.floor(tenths / 10);
  const two = (number) => String(number).padStart(2, "0");
  const minutes = whole >= 3600 ? `${Math.floor(whole / 3600)}:${two(Math.floor(whole / 60) % 60)}` : Math.floor(whole / 60);
  return `${minutes}:${two(whole % 60)}${tenths % 10 ? `.${tenths % 10}` : ""}`;
}

function words({ status, label }) {
  return { ok: label, unsure: `unsure: ${label}?`, silent: "silent" }[status];
}

let colouredLabels = [];

// With more classes than colours, they are handed out as classes appear, so that those of one recording differ.
export function resetColours(model) {
  colouredLabels = new Set(model.colours).size < model.labels.length ? [] : [...model.labels];
}

function paint(node, model, { status, label }) {
  node.classList.add(status);
  if (status !== "ok") return node;
  if (!colouredLabels.includes(label)) colouredLabels.push(label);
  node.style.setProperty("--colour", model.colours[colouredLabels.indexOf(label)]);
  return node;
}

export function place(node, range, start, end) {
  node.style.left = `${(100 * (start - range.start)) / range.length}%`;
  if (end !== undefined) node.style.width = `${(100 * (end - start)) / range.length}%`;
}

export function drawTimeline(model, segments, range) {
  const buttons = segments.map((segment, index) => {
    const button = paint(element("button", words(segment)), model, segment);
    button.title = `${words(segment)}, ${clock(segment.start_s)} to ${clock(segment.end_s)}`;
    button.setAttribute("aria-label", button.title);
    button.tabIndex = index ? -1 : 0;
    Object.assign(button.dataset, { start: segment.start_s, end: segment.end_s });
    place(button, range, segment.start_s, segment.end_s);
    return button;
  });
  $("timeline").replaceChildren(...buttons);
  drawTicks(range);
  drawLegend(model, segments);
}

// Labels for the top of the spectrogram and each quarter below. Its axis is the square root of the frequency.
export function drawFrequencies(sampleRate) {
  const [top, ...others] = [1, 0.75, 0.5, 0.25].map((height) => Number(((height ** 2 * sampleRate) / 2000).toFixed(1)));
  $("frequencies").replaceChildren(...[`${top} kHz`, ...others].map((text) => element("span", text)));
}

function drawTicks(range) {
  const room = (70 * range.length) / Math.max($("track").clientWidth, 300);
  const step = [0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800].find((seconds) => seconds >= room) ?? 3600;
  const ticks = [];
  for (let at = Math.ceil(range.start / step) * step; at < range.start + range.length - room / 2; at += step) {
    ticks.push(element("span", clock(at)));
    place(ticks.at(-1), range, at);
  }
  $("ticks").replaceChildren(...ticks);
}

function drawLegend(model, segments) {
  const totals = new Map();
  for (const segment of segments) {
    const key = segment.status === "ok" ? `ok ${segment.label}` : segment.status;
    totals.set(key, { segment, seconds: (totals.get(key)?.seconds ?? 0) + segment.end_s - segment.start_s });
  }
  const items = [...totals.values()].sort((a, b) => b.seconds - a.seconds).map(({ segment, seconds }) => {
    const item = element("li", `${segment.status === "ok" ? segment.label : segment.status} · ${clock(seconds)}`);
    item.prepend(paint(element("i"), model, segment));
    return item;
  });
  $("legend").replaceChildren(...items);
}

export function drawScores(model, prediction, range) {
  const detected = prediction.labels?.length ? prediction.labels.join("; ") : prediction.label;
  $("answer").textContent = { ok: detected, unsure: `Unsure. Best guess: ${prediction.label}`, silent: "Silent" }[prediction.status];
  const level = prediction.level_dbfs === null ? "" : `${prediction.level_dbfs.toFixed(0)} dBFS`;
  const facts = [`${clock(prediction.start_s)} to ${clock(prediction.end_s)}`, prediction.time?.replace("T", " "), level];
  $("when").textContent = facts.filter(Boolean).join(" · ");
  place($("marker"), range, prediction.start_s, prediction.end_s);

  const table = $("scores");
  table.replaceChildren();
  if (!prediction.scores.length) return;
  const columns = model.members.length > 1 ? ["ensemble", ...model.members] : ["score"];
  table.createTHead().insertRow().append(...["class", ...columns].map((name) => element("th", name)));
  const body = table.createTBody();
  for (const [label, ...scores] of prediction.scores) {
    const cells = scores.slice(0, columns.length).map((score) => {
      const cell = element("td", `${(100 * score).toFixed(0)} %`);
      cell.appendChild(element("i")).style.setProperty("--score", score);
      return cell;
    });
    body.insertRow().append(element("th", label), ...cells);
  }
}
