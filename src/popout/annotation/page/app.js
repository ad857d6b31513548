// Ties the list, the viewport, the strokes and the server together.

import { ask, pause, SaveQueue } from "./api.js";
import { ImageList } from "./list.js";
import { Raster } from "./raster.js";
import { Viewport } from "./viewport.js";

const $ = (id) => document.getElementById(id);
const isOn = (id) => $(id).ariaPressed === "true";
const INKS = { erase: 0, object: 1, background: 2 };

const { name, images } = await ask("images");
for (const image of images) Object.assign(image, { done: [], undone: [], edits: 0 });
const list = new ImageList($("list"), images, open);
let raster = null; // of the current image, once it has loaded
let tool, stroke, lastActive = 0, masking = false, maskWanted = false, ranking = false;

const saves = new SaveQueue(
  (state, cause) => {
    $("saved").dataset.state = state;
    $("saved").textContent = { saving: "Saving…", saved: "Saved", failed: "Not saved, retrying" }[state];
    if (state !== "saving") complain(cause);
  },
  (image, answer) => {
    image.isStale ||= answer.before !== image.revision; // another tab has drawn here
    Object.assign(image, { revision: answer.revision, drawn: answer.drawn });
    refresh();
    if (image !== list.current || saves.pendingFor(image).length) return;
    if (image.isStale) loadStrokes(image).catch((error) => complain(error.message));
    showMask();
  },
);

const view = new Viewport($("stage"), $("sheet"), {
  start(point, event) {
    const ink = event.button === 2 ? INKS.background : event.button === 5 ? INKS.erase : INKS[tool];
    const radius = Math.max($("brush").value * (ink ? 0.5 : 1.5) / view.scale, 0.75);
    stroke = raster && { ink, radius, point };
    this.move(point);
  },
  move(point) {
    lastActive = Date.now();
    if (!stroke) return;
    raster.paint(stroke.point, point, stroke.radius, stroke.ink);
    stroke.point = point;
  },
  end() {
    const edit = stroke && raster.finish();
    stroke = null;
    if (!edit?.redo.length) return;
    list.current.done.push(edit);
    list.current.undone = [];
    save(edit.redo);
  },
  cancel() {
    if (stroke) raster.apply(raster.finish().undo);
    stroke = null;
  },
});

function save(runs) {
  list.current.edits++;
  saves.add(list.current, runs);
  refresh();
}

function replay(from, to, direction) {
  const edit = raster && list.current[from].pop();
  if (!edit) return;
  list.current[to].push(edit);
  raster.apply(edit[direction]);
  save(edit[direction]);
}

function complain(cause) {
  $("problem").hidden = !cause;
  $("problem").textContent = cause ?? "";
}

function refresh() {
  const drawn = images.filter((image) => image.drawn).length;
  Object.assign($("bar"), { max: images.length, value: drawn });
  $("progress").textContent = `${drawn} of ${images.length} scribbled`;
  $("undo").disabled = !list.current.done.length;
  $("redo").disabled = !list.current.undone.length;
  $("previous").disabled = !list.neighbour(-1);
  $("next").disabled = !list.neighbour(1);
  list.render();
}

async function open(image) {
  if (!image) return;
  view.pen.end();
  raster = null;
  lastActive = Date.now();
  list.select(image);
  history.replaceState(null, "", `#${image.key}`);
  $("name").textContent = image.name;
  $("verdict").textContent = "Loading…";
  $("sheet").hidden = true;
  $("mask").removeAttribute("src");
  complain();
  refresh();
  try {
    await loadStrokes(image);
    if (image !== list.current) return;
    showLayers();
    await $("photo").decode();
    view.show(raster.width, raster.height);
    $("sheet").hidden = false;
    await showMask();
    if (image === list.current) await ask("prepare", [image, list.neighbour(1) ?? image].map((each) => each.key));
  } catch (error) {
    if (image === list.current) complain(error.message);
  }
}

async function loadStrokes(image) {
  const edits = image.edits, pending = saves.pendingFor(image);
  const state = await ask(`images/${image.key}`);
  if (image !== list.current || image.edits !== edits || stroke) return;
  Object.assign(image, { revision: state.revision, hasDepth: state.hasDepth, isStale: false });
  image.drawn = state.runs.length > 0;
  raster = new Raster($("strokes"), state.width, state.height);
  raster.apply([...state.runs, ...pending.flatMap((edit) => edit.runs)]);
  refresh();
}

function showLayers() {
  const image = list.current;
  $("show-depth").disabled = !image.hasDepth;
  const source = `api/images/${image.key}/${isOn("show-depth") && image.hasDepth ? "depth" : "photo"}`;
  if ($("photo").getAttribute("src") !== source) $("photo").src = source;
  $("mask").hidden = !isOn("show-mask") || !$("mask").hasAttribute("src");
}

// One request at a time: strokes made meanwhile are all answered by the next.
async function showMask() {
  maskWanted = true;
  if (masking) return;
  masking = true;
  while (maskWanted) {
    maskWanted = false;
    const image = list.current;
    $("verdict").textContent = "Finding the mask…";
    try {
      const { picture, isGuess, confidence } = await ask(`images/${image.key}/mask`);
      image.confidence = confidence;
      if (image !== list.current) continue;
      Object.assign($("mask"), { src: picture, className: isGuess ? "guess" : "" });
      $("verdict").textContent = isGuess
        ? "Detector's guess, no strokes yet"
        : `Mask from your strokes, confidence ${confidence.toFixed(2)}`;
      showLayers();
      refresh();
    } catch (error) {
      $("verdict").textContent = "No mask";
      if (image === list.current) complain(error.message);
    }
  }
  masking = false;
}

// Confidences are found only while the user is idle, so that they never delay a mask.
async function rank() {
  const wanted = () => $("order").value === "confidence";
  list.order(wanted());
  refresh();
  if (ranking) return;
  ranking = true;
  try {
    for (let left = images.length; left && wanted();) {
      $("ranking").textContent = `Ranking: ${left} to go`;
      while (Date.now() - lastActive < 2000) await pause(250);
      const answer = await ask("rank", {});
      left = answer.left;
      for (const image of images) image.confidence = answer.confidences[image.key] ?? image.confidence;
      list.order(wanted());
      refresh();
    }
  } catch (error) {
    complain(error.message);
  }
  $("ranking").textContent = "";
  ranking = false;
}

function choose(chosen) {
  tool = chosen;
  for (const id in INKS) $(id).ariaPressed = id === tool;
}

function toggle(id) {
  $(id).ariaPressed = !isOn(id);
  showLayers();
}

for (const id in INKS) $(id).onclick = () => choose(id);
for (const id of ["show-mask", "show-depth"]) $(id).onclick = () => toggle(id);
$("undo").onclick = () => replay("done", "undone", "undo");
$("redo").onclick = () => replay("undone", "done", "redo");
$("previous").onclick = () => open(list.neighbour(-1));
$("next").onclick = () => open(list.neighbour(1));
$("fit").onclick = () => view.fit();
$("order").onchange = () => {
  $("order").blur();
  rank();
};

const KEYS = {
  " ": () => $("stage").classList.add("panning"),
  "+": () => view.zoom(1.25),
  "=": () => view.zoom(1.25),
  "-": () => view.zoom(0.8),
  "[": () => $("brush").stepDown(2),
  "]": () => $("brush").stepUp(2),
};
for (const button of document.querySelectorAll("[data-keys]")) {
  for (const key of button.dataset.keys.split(" ")) KEYS[key] = () => button.click();
}
onkeydown = (event) => {
  const key = event.key.length > 1 ? event.key : event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
  const isBrowsers = event.altKey || ((event.ctrlKey || event.metaKey) && !"zZy".includes(key));
  if (!KEYS[key] || isBrowsers || view.isDrawing) return;
  event.preventDefault();
  KEYS[key]();
};
onkeyup = onblur = () => $("stage").classList.remove("panning");

document.title = `${name} · popout`;
$("set").textContent = name;
choose("object");
open(images.find((image) => `#${image.key}` === location.hash) ?? images.find((image) => !image.drawn) ?? images[0]);
