import { byId, el, joined, rate } from "./dom.js";

const height = 50, across = 36, down = 14;

// drawGraph puts each stage one column to the right of all that feed it. They come before it in the list.
export function drawGraph(stages) {
  const places = new Map(), rows = [];
  for (const stage of stages) {
    const inputs = (stage.Inputs ?? []).map((name) => places.get(name)).filter(Boolean);
    const column = Math.max(-1, ...inputs.map((input) => input.column)) + 1;
    const row = Math.max(rows[column] ?? 0, inputs[0]?.row ?? 0);
    rows[column] = row + 1;
    places.set(stage.Name, { stage, inputs, column, row });
  }
  const graph = byId("graph");
  const width = Math.max(110, Math.min(220, Math.floor((graph.parentNode.clientWidth + 8) / rows.length) - across));
  const left = (place) => place.column * (width + across), top = (place) => place.row * (height + down);
  const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const edges = svg("svg"), nodes = [];
  for (const place of places.values()) {
    const { stage } = place;
    const node = el("div", stage.Device.startsWith("cuda") ? "node gpu" : "node",
      el("b", "", stage.Name), el("span", "quiet", joined(rate(stage.rate), stage.Device)));
    node.title = stage.Name;
    Object.assign(node.style, { left: `${left(place)}px`, top: `${top(place)}px`, width: `${width}px`, height: `${height}px` });
    nodes.push(node);
    for (const input of place.inputs) {
      const x = left(place) - 2, y = top(place) + height / 2, bend = x - across / 2, from = top(input) + height / 2;
      edges.appendChild(svg("path")).setAttribute("d",
        `M${left(input) + width} ${from}H${x + 2 - across}C${bend} ${from} ${bend} ${y} ${x - 5} ${y}H${x}m-5 -4l5 4l-5 4`);
    }
  }
  graph.style.width = `${Math.max(0, rows.length * (width + across) - across)}px`;
  graph.style.height = `${Math.max(1, ...rows) * (height + down) - down}px`;
  graph.replaceChildren(edges, ...nodes);
}
