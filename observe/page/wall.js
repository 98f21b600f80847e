import { byId, count, duration, el, get, joined, poll, rate, showState } from "./dom.js";

const tiles = new Map();
const order = new Intl.Collator("en", { numeric: true }).compare;
let sources = [], pictures = [], after = 0;

export function showSources(latest) {
  sources = latest;
  arrange();
}

function newTile() {
  const tile = { canvas: el("canvas", ""), title: el("b", ""), state: el("span", "state"), facts: el("span", "quiet"), detail: el("span", "quiet") };
  tile.figure = el("figure", "", tile.canvas, el("figcaption", "", tile.title, tile.state, tile.facts, tile.detail));
  return tile;
}

// arrange gives a tile to each picture, and to each source of a hub that has none.
function arrange() {
  const places = new Set(pictures.map((p) => p.Stage)).size;
  const wanted = new Map(pictures.map((picture) => [picture.ID, {
    picture,
    source: sources.find((s) => s.Name === picture.Source),
    title: joined(places > 1 && picture.Stage, picture.Source) || picture.Stage,
  }]));
  for (const source of sources) {
    if (!pictures.some((p) => p.Source === source.Name)) wanted.set(source.Name, { source, title: source.Name });
  }
  for (const key of tiles.keys()) {
    if (!wanted.has(key)) tiles.delete(key);
  }
  const figures = [...wanted].sort(([, a], [, b]) => order(a.title, b.title)).map(([key, { picture, source, title }]) => {
    if (!tiles.has(key)) tiles.set(key, newTile());
    const tile = tiles.get(key), flowing = !source || source.State === "running";
    tile.title.textContent = tile.title.title = title;
    tile.canvas.title = picture?.Layout ?? "";
    showState(tile.state, tile.figure.dataset.state = source?.State ?? "");
    tile.facts.textContent = joined(picture?.Name, source ? rate(source.rate) : picture.Layout,
      flowing && picture?.Latency > 0 && `latency ${duration(picture.Latency)}`, source?.Dropped && `${count(source.Dropped)} dropped`);
    tile.detail.textContent = source?.Detail ?? "";
    return tile.figure;
  });
  const wall = byId("wall");
  wall.classList.toggle("pictured", pictures.length > 0);
  wall.style.setProperty("--columns", figures.length <= 4 ? figures.length : Math.ceil(Math.sqrt(figures.length * 2)));
  if (figures.length !== wall.children.length || figures.some((figure, i) => figure !== wall.children[i])) wall.replaceChildren(...figures);
}

async function fetchPictures() {
  const form = await (await get(`pictures?after=${after}`)).formData();
  pictures = JSON.parse(form.get("list"));
  after = Math.max(0, ...pictures.map((p) => p.Number));
  // Captions otherwise follow the state, since nobody can read figures that change with every picture.
  if (pictures.some((p) => !tiles.has(p.ID))) arrange();
  await Promise.all(pictures.filter((p) => form.has(p.ID)).map(async (p) => {
    const bitmap = await createImageBitmap(form.get(p.ID));
    const { canvas } = tiles.get(p.ID);
    Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
    canvas.getContext("bitmaprenderer").transferFromImageBitmap(bitmap);
    canvas.dataset.number = p.Number;
  }));
}

poll(fetchPictures, () => { after = 0; });
