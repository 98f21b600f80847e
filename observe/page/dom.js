// Strings become text nodes here and nowhere markup, which keeps names from files harmless.
export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

export const byId = (id) => document.getElementById(id);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const count = (n) => n.toLocaleString("en");

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const rate = (perSecond) => `${short.format(perSecond)}/s`;

export function duration(ns) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]].find(([size]) => ns >= size) ?? [];
  return size ? `${Number((ns / size).toPrecision(3))} ${unit}` : "–";
}

export function showState(node, state) {
  node.dataset.state = state;
  if (node.textContent !== state) node.textContent = state;
}

// poll calls step for as long as the page is open, but not while it is hidden: then nobody watches.
export async function poll(step, failed) {
  for (;;) {
    try {
      await (document.hidden ? sleep(200) : step());
    } catch {
      failed();
      await sleep(1000);
    }
  }
}

export async function get(name) {
  const url = new URL(name, location.href);
  url.username = url.password = ""; // fetch refuses a URL that has them
  const response = await fetch(url, { signal: AbortSignal.timeout(30000) });
  if (!response.ok) throw new Error(response.statusText);
  return response;
}
