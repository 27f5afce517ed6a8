// Stacked bars of tasks over time.

import { h } from "./dom.js";
import { count, empty, number, sum, zone } from "./parts.js";

const series = [
  { key: "done", label: "Done", tone: "good" },
  { key: "skipped", label: "Skipped", tone: "plain" },
  { key: "needy", label: "Dead, held or stuck", tone: "warn" },
  { key: "open", label: "Other unfinished", tone: "busy" },
];

export function chart(bars) {
  if (!bars.length) return empty("Counting the tasks…", "The chart appears once the server has read them all.");
  const height = (bar) => sum(series, ({ key }) => bar[key]);
  const total = sum(bars, height);
  if (!total) return empty("No tasks in this span", "A task starts when an object that a rule watches is deleted, or goes into maintenance.");

  const tallest = Math.max(...bars.map(height));
  const step = 2 * 10 ** Math.max(0, Math.floor(Math.log10(tallest / 2)));
  const top = Math.ceil(tallest / step) * step;
  const overDays = new Date(bars.at(-1).start) - new Date(bars[0].start) > 86_400_000;
  const when = (bar) => new Date(bar.start).toLocaleString(undefined, { weekday: overDays ? "short" : undefined, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  const column = (bar) =>
    h("div", { title: [when(bar), ...series.filter(({ key }) => bar[key]).map(({ key, label }) => `${label}: ${number(bar[key])}`)].join("\n") },
      series.map(({ key, tone }) => bar[key] > 0 && h("i", { "data-tone": tone, size: `${(100 * bar[key]) / top}%` })));
  return h("figure.chart",
    h("div.plot", { role: "img", "aria-label": `${count(total, "task")} since ${when(bars[0])}` },
      h("div.scale", [top, top / 2, 0].map((n) => h("span", number(n)))),
      h("div.bars", bars.map(column)),
      h("div.times", [0, 1, 2, 3].map((quarter) => h("span", when(bars[(quarter * bars.length) / 4]))), h("span", "now"))),
    h("figcaption", series.map(({ key, label, tone }) => h("span", h("i", { "data-tone": tone }), label, h("strong", number(sum(bars, (bar) => bar[key]))))), h("span", `Times in ${zone(new Date())}`)));
}
