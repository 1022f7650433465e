// The styles, each shown on the user's own picture.
import { $, call, coalesced, get, imageOf, post } from "./api.js";
import { complain, dismiss, waiting } from "./messages.js";

const THUMBNAIL_PIXELS = 110_000;
const tiles = new Map();
let model, choose;

export const styleNamed = (name) => tiles.get(name)?.style;

export async function openGallery(chosen) {
  choose = chosen;
  await listStyles();
  $("add").onclick = () => $("painting").click();
  $("painting").onchange = ({ target }) => {
    addPaintings([...target.files]);
    target.value = "";
  };
}

export async function listStyles() {
  for (const style of await get("/styles")) addTile(style);
  paintTiles();
}

export function markChosen(name) {
  const { node, style } = tiles.get(name);
  node.querySelector("input").checked = true;
  $("style-title").textContent = style.title;
  $("credit").textContent = style.credit || (style.file ? "Your painting" : "");
}

export function showOn(source) {
  model = source;
  for (const tile of tiles.values()) tile.isStale = true;
  paintTiles();
}

export async function addPaintings(files) {
  dismiss();
  for (const file of files) {
    try {
      const style = await waiting(`Studying ${file.name}…`, post("/styles", { file }));
      addTile(style);
      choose(style.name);
      tiles.get(style.name).node.scrollIntoView({ block: "nearest", inline: "nearest" });
      paintTiles();
    } catch (error) {
      complain(error);
    }
  }
}

function addTile(style) {
  if (tiles.has(style.name)) return;
  const node = $("tile").content.firstElementChild.cloneNode(true),
    button = node.querySelector(".remove");
  node.querySelector(".title").textContent = style.title;
  node.title = style.credit || `${style.title} (${style.name})`;
  Object.assign(node.querySelector("input"), { value: style.name, onchange: () => choose(style.name) });
  if (style.kind === "painting") {
    Object.assign(button, { hidden: false, ariaLabel: `Remove ${style.title}`, onclick: () => removeTile(style) });
    $("add").after(node);
  } else {
    $("styles").append(node);
  }
  tiles.set(style.name, { node, style, isStale: true });
}

async function removeTile({ name, title }) {
  if (!confirm(`Forget the painting “${title}”?`)) return;
  await call(`/styles/${name}`, { method: "DELETE" }).catch((error) => error.status === 404 || Promise.reject(error));
  const { node } = tiles.get(name);
  if (node.querySelector("input").checked) choose(tiles.keys().next().value);
  tiles.delete(name);
  node.remove();
  $("add").focus();
}

// One at a time, so that a slider never waits behind them all.
const paintTiles = coalesced(async () => {
  for (const tile of tiles.values()) {
    if (!model || !tile.isStale) continue;
    const source = model,
      { width, height } = source.facts,
      scale = Math.sqrt(THUMBNAIL_PIXELS / (width * height));
    const size = `${Math.ceil(width * scale)}x${Math.ceil(height * scale)}`;
    tile.isStale = false;
    try {
      const image = await imageOf(await source.paint({ style: tile.style.name, size, preview: true }));
      tile.node.querySelector(".thumb").replaceChildren(image);
    } catch (error) {
      tile.node.querySelector(".thumb").replaceChildren();
      if (source === model && !error.status) return complain(error);
    }
  }
});
