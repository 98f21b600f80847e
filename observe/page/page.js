import { byId, count, duration, el, get, joined, poll, rate, showState, sleep } from "./dom.js";
import { drawGraph } from "./graph.js";
import { showSources } from "./wall.js";

let history = []; // the states of the last two seconds, which rates are taken over

// growth returns how much a figure of an entry has grown in each nanosecond of the run's own clock.
function growth(now, list, entry, figure) {
  const earlier = history.find((state) => state.Elapsed < now.Elapsed && state[list]?.some((e) => e.Name === entry.Name));
  if (!earlier) return list === "Stages" && now.Elapsed ? entry[figure] / now.Elapsed : 0;
  const before = earlier[list].find((e) => e.Name === entry.Name);
  return Math.max(0, entry[figure] - before[figure]) / (now.Elapsed - earlier.Elapsed);
}

function bar(share) {
  const node = el("span", "bar");
  node.style.setProperty("--share", `${100 * share}%`);
  return node;
}

function stageRow(stage) {
  const details = joined(
    stage.Device || (stage.Kind !== stage.Name && stage.Kind),
    stage.DeviceReason,
    ...Object.entries(stage.Times).filter(([, ns]) => ns && stage.Out).map(([phase, ns]) => `${phase} ${duration(ns / stage.Out)}`),
    ...Object.entries(stage.Counters).filter(([, n]) => n).map(([name, n]) => `${name} ${count(n)}`),
    stage.Retries && `retries ${count(stage.Retries)}`,
    ...Object.values(stage.Notes));
  const cell = (...children) => el("td", "", ...children);
  const loss = (n, className) => el("td", n ? className : "quiet", count(n));
  return el("tr", "",
    cell(el("b", "", stage.Name), el("div", "quiet", details)),
    cell(rate(stage.rate)),
    cell(count(stage.Out) + (stage.Total ? ` of ${count(stage.Total)}` : "")),
    cell(duration(stage.P50)),
    cell(duration(stage.P99)),
    cell(`${Math.round(100 * stage.busy)}%`, bar(stage.busy)),
    stage.Capacity ? cell(`${count(stage.Queued)} of ${count(stage.Capacity)}`, bar(stage.Queued / stage.Capacity)) : cell("–"),
    loss(stage.Filtered, ""), loss(stage.Dropped, "warn"), loss(stage.Errors, "bad"));
}

function clock(ns) {
  const s = Math.floor(ns / 1e9), two = (n) => String(n % 60).padStart(2, "0");
  return `${Math.floor(s / 3600)}:${two(Math.floor(s / 60))}:${two(s)}`;
}

async function update() {
  const now = await (await get("state")).json();
  const stages = now.Stages ?? [], sources = now.Sources ?? [];
  for (const stage of stages) {
    stage.rate = 1e9 * growth(now, "Stages", stage, "Out");
    stage.busy = Math.min(1, growth(now, "Stages", stage, "Busy") / stage.Lanes);
  }
  for (const source of sources) source.rate = 1e9 * growth(now, "Sources", source, "Items");
  history = [...history.slice(-3), now];

  document.title = joined(now.Name, "Penstock");
  byId("name").textContent = now.Name || "Penstock";
  showState(byId("state"), now.State);
  byId("elapsed").textContent = clock(now.Elapsed);
  Object.assign(byId("error"), { hidden: !now.Error, textContent: now.Error });
  byId("stages").replaceChildren(...stages.map(stageRow));
  drawGraph(stages);
  showSources(sources);
  await sleep(500);
}

poll(update, () => showState(byId("state"), "disconnected"));
