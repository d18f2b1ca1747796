// Numbers as text. A number and its unit are joined by a non-breaking space.

// A position in a recording, such as 1:05.5.
export function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  const whole = Math.floor(tenths / 10);
  const hours = Math.floor(whole / 3600);
  const minutes = Math.floor(whole / 60) % 60;
  const two = (number) => String(number).padStart(2, "0");
  const start = hours ? `${hours}:${two(minutes)}` : minutes;
  return `${start}:${two(whole % 60)}${tenths % 10 ? `.${tenths % 10}` : ""}`;
}

export function timeSpan({ start_s, end_s }) {
  return `${clock(start_s)} to ${clock(end_s)}`;
}

// A length of time, such as "1 min 5 s", which cannot be taken for a position.
export function duration(seconds) {
  if (seconds < 59.95) return `${Number(seconds.toFixed(seconds < 1 ? 2 : 1))}\u00a0s`;
  const whole = Math.round(seconds);
  const parts = [[Math.floor(whole / 3600), "h"], [Math.floor(whole / 60) % 60, "min"], [whole % 60, "s"]];
  return parts.filter(([count]) => count).map((part) => part.join("\u00a0")).join(" ");
}

export function percent(fraction) {
  return `${(100 * fraction).toFixed(0)}\u00a0%`;
}

export function counted(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")}\u00a0${count === 1 ? one : many}`;
}
