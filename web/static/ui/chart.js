import { h, svg } from "./dom.js";
import { dateTime, number } from "./format.js";

const [WIDTH, HEIGHT] = [1000, 100];

/**
 * The tree's size over time, as steps. The labels are HTML, so that the drawing can stretch.
 * @param {{time: number, size: bigint}[]} points Oldest first; at least two.
 */
export function growthChart(points) {
  const [first, last] = [points[0], points[points.length - 1]];
  const times = points.map(({ time }) => time);
  const [start, end] = [Math.min(...times), Math.max(...times)];
  const x = (/** @type {number} */ time) => (WIDTH * (time - start)) / (end - start || 1);
  const y = (/** @type {bigint} */ size) =>
    HEIGHT - (HEIGHT * Number(size - first.size)) / (Number(last.size - first.size) || 1);
  const line = `M0 ${HEIGHT}${points.map(({ time, size }) => `H${x(time)}V${y(size)}`).join("")}H${WIDTH}`;
  const label = `The log grew from ${first.size} to ${last.size} entries`;
  const labels = (/** @type {string} */ axis, /** @type {string[]} */ ...texts) =>
    h(
      "div",
      { class: axis },
      texts.map((text) => h("span", {}, text)),
    );
  return h(
    "figure",
    { class: "chart" },
    labels("sizes", number(last.size), number(first.size)),
    svg(
      "svg",
      {
        viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": label,
      },
      svg("path", { class: "area", d: `${line}V${HEIGHT}z` }),
      svg("path", { class: "line", d: line }),
    ),
    labels("times", dateTime(start), dateTime(end)),
  );
}
