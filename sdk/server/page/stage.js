// Where the picture hangs: fitted or at 100%, with a divider between before and after.
import { $ } from "./api.js";

const view = $("view"),
  divider = $("divider");
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const isPressed = (id) => $(id).getAttribute("aria-pressed") === "true";
let size = [3, 2],
  shown = size,
  centre = [0.5, 0.5],
  split = 30;

export const isZoomed = () => isPressed("zoom");

export function show(layer, content) {
  if ($(layer).firstChild !== content) $(layer).replaceChildren(content);
  const plays = Boolean($("after").firstChild?.controls);
  if (plays !== $("compare").disabled) {
    $("compare").disabled = $("zoom").disabled = plays;
    arrange();
  }
}

/** For a new picture of this size in pixels. */
export function hang(width, height, comparing) {
  [size, centre] = [
    [width, height],
    [0.5, 0.5],
  ];
  $("compare").setAttribute("aria-pressed", comparing);
  $("zoom").setAttribute("aria-pressed", false);
  $("wall").style.setProperty("--aspect", width / height);
  arrange();
}

function arrange() {
  const room = [$("wall").clientWidth, $("wall").clientHeight],
    plays = $("compare").disabled;
  const zoomed = isZoomed() && !plays;
  const scale = zoomed ? 1 / devicePixelRatio : Math.min(room[0] / size[0], room[1] / size[1]);
  shown = size.map((length) => (zoomed ? length * scale : Math.round(length * scale)));
  [
    ["width", "left"],
    ["height", "top"],
  ].forEach(([length, edge], axis) => {
    const seen = Math.min(shown[axis], room[axis]),
      half = seen / shown[axis] / 2;
    centre[axis] = clamp(centre[axis], half, 1 - half);
    view.style[length] = `${seen}px`;
    view.style.setProperty(`--${length}`, `${shown[axis]}px`);
    view.style.setProperty(`--${edge}`, `${Math.round((half - centre[axis]) * shown[axis])}px`);
  });
  view.style.setProperty("--split", `${split}%`);
  view.classList.toggle("zoomed", zoomed);
  view.classList.toggle("comparing", isPressed("compare") && !plays);
  view.tabIndex = zoomed ? 0 : -1;
  divider.setAttribute("aria-valuenow", Math.round(split));
}

function pan(right, down) {
  centre = [centre[0] + right / shown[0], centre[1] + down / shown[1]];
  arrange();
}

function moveDivider(percent) {
  split = clamp(percent, 0, 100);
  arrange();
}

function onDrag(target, move) {
  target.onpointerdown = (last) => {
    if (last.target.controls) return;
    last.stopPropagation();
    target.setPointerCapture(last.pointerId);
    target.onpointermove = (event) => {
      move(event, last);
      last = event;
    };
  };
  target.onlostpointercapture = () => (target.onpointermove = null);
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

onDrag(view, (event, last) => pan(last.clientX - event.clientX, last.clientY - event.clientY));
onDrag(divider, (event) => {
  const box = view.getBoundingClientRect();
  moveDivider((100 * (event.clientX - box.left)) / box.width);
});
view.onkeydown = (event) => {
  const [right, down] = ARROWS[event.key] ?? { Home: [-20, 0], End: [20, 0] }[event.key] ?? [];
  if (right === undefined || event.target.controls) return;
  event.preventDefault();
  if (event.target === divider) moveDivider(split + 5 * (right - down));
  else pan(80 * right, 80 * down);
};
view.addEventListener(
  "wheel",
  (event) => {
    if (!isZoomed() || event.ctrlKey) return;
    event.preventDefault();
    pan(event.deltaX, event.deltaY);
  },
  { passive: false },
);
for (const id of ["compare", "zoom"]) {
  $(id).addEventListener("click", () => {
    $(id).setAttribute("aria-pressed", !isPressed(id));
    arrange();
  });
}
new ResizeObserver(arrange).observe($("wall"));
