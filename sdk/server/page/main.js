// What the page is showing, and what each control does about it.
import { $, call, coalesced, get, imageOf, query, save } from "./api.js";
import { Camera } from "./camera.js";
import { outputName, showCommand } from "./command.js";
import { addPaintings, listStyles, markChosen, openGallery, showOn, styleNamed } from "./gallery.js";
import { openSample, takeFiles } from "./intake.js";
import { Job } from "./job.js";
import { label, look, showLook, watchControls } from "./look.js";
import { complain, dismiss, tell, waiting } from "./messages.js";
import { Source } from "./source.js";
import * as stage from "./stage.js";

let setup = await get("/page/setup");
let source, camera, job;
let cameraStill; // for the thumbnails
let showsJob = false;
let opening, sharpening; // each can be aborted
let original = {}; // what the "before" layer holds
const told = new Set();

// Showing

function describe() {
  const style = styleNamed(look.style),
    isRunning = Boolean(job && !job.isDone);
  markChosen(look.style);
  showLook(style.texture);
  document.body.dataset.kind = camera ? "camera" : (source?.facts.kind ?? "picture");
  $("camera").setAttribute("aria-pressed", Boolean(camera));
  $("offer").hidden = isRunning;
  $("job").hidden = !job || (job.isDone && showsJob);
  $("cancel").hidden = $("progress").hidden = !isRunning;
  $("show").hidden = isRunning;
  if (camera) {
    const flags = [...($("mirror").checked ? ["--mirror"] : []), ...($("adapt").checked ? [] : ["--no-adapt"])];
    showCommand({ command: "webcam", look, style, flags }, setup);
  } else if (source) {
    const { kind, width, height, seconds, name } = source.facts,
      isVideo = kind === "video";
    const isResult = showsJob && job.isDone,
      inStudio = showsJob && !isVideo;
    const output = outputName(name, style, isVideo ? "mp4" : stillFormat(), inStudio);
    const engine = inStudio ? setup.studio : null;
    showCommand(
      { command: "stylize", file: source.file, look: showsJob ? job.fields : look, style, engine, output },
      setup,
    );
    $("facts").textContent = `${width} × ${height}`;
    const [quick, finished] = isVideo ? ["this frame", "the video"] : ["at full size", "the studio painting"];
    $("download").textContent = `Download ${isResult ? finished : quick}`;
    $("download").className = isResult ? "main" : "";
    $("download").disabled = inStudio && !isResult;
    $("begin").className = isResult ? "" : "main";
    $("timeline").hidden = isResult;
    if (isVideo) label($("start"), `${clock(source.start)} / ${clock(seconds)}`);
  }
}

const clock = (seconds) => `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(1).padStart(4, "0")}`;
const stillFormat = () => (source.facts.transparent ? "png" : "jpg");

function describeDownloads() {
  const once = (bytes) => `The first use downloads ${(bytes / 1e6).toFixed(bytes < 1e6 ? 1 : 0)} MB.`;
  $("people-hint").hidden = !setup.people_download;
  $("people-hint").textContent = `Person and Background need a model. ${once(setup.people_download)}`;
  $("studio-hint").textContent = setup.studio_download ? once(setup.studio_download) : "";
}

async function checkDownloads() {
  setup = await get("/page/setup");
  describeDownloads();
}

function tellOnce(notices) {
  const fresh = notices.filter((notice) => !told.has(notice) && !notice.startsWith("Downloading"));
  fresh.forEach((notice) => told.add(notice));
  if (fresh.length) tell(fresh.join(" "));
}

/** Paints both layers, as far as they are out of date. */
async function paintLayers(preview, signal) {
  const shown = source,
    asked = { ...look },
    wanted = { source, start: source.start, preview };
  const isCurrent = original.source === source && original.start === source.start && (preview || !original.preview);
  const fetched = async (settings) => {
    const response = await shown.paint({ ...settings, preview }, signal);
    if (preview) tellOnce(JSON.parse(response.headers.get("Impasto-Notices") ?? "[]"));
    return imageOf(response);
  };
  const [after, before] = await Promise.all([
    showsJob && job.content ? null : fetched(asked),
    isCurrent ? null : fetched({ strength: 0 }),
  ]);
  if (shown !== source || camera || signal?.aborted) return;
  if (original.source !== shown) stage.hang(shown.facts.width, shown.facts.height, true);
  if (before) {
    stage.show("before", before);
    original = wanted;
  }
  if (after && !(showsJob && job.content)) stage.show("after", after);
  if (asked.mask && setup.people_download) checkDownloads();
}

const paintPreview = coalesced(async () => {
  if (camera || !source) return;
  try {
    await waiting("Painting…", paintLayers(true));
    sharpen();
  } catch (error) {
    complain(error);
    if (error.message.startsWith("Cannot download") && look.mask) {
      $("people-hint").textContent = "The model did not download. Try again, or start Impasto with --mask-model.";
      change({ mask: null });
    }
  }
});

/** At 100%, the full picture follows once the sliders rest. */
function sharpen() {
  sharpening?.abort();
  if (camera || !stage.isZoomed()) return;
  const { signal } = (sharpening = new AbortController());
  setTimeout(() => signal.aborted || waiting("Painting at full size…", paintLayers(false, signal)), 200);
}

function change(settings) {
  Object.assign(look, settings);
  showsJob = false;
  sharpening?.abort();
  if (camera) camera.change(settings);
  else paintPreview();
  describe();
}

// Photos and videos

const mayDropJob = () =>
  !job ||
  job.isSaved ||
  confirm(job.isDone ? "Leave this painting without downloading it?" : "Stop the painting that is under way?");

async function openFile(file) {
  if (file.name.endsWith(".style")) return addPaintings([file]);
  if (file.size > setup.limits.video_bytes) {
    return tell(
      `${file.name} is over the limit of ${setup.limits.video_bytes / 1e9} GB. Paint it with \`impasto stylize\`.`,
      true,
    );
  }
  if (!mayDropJob()) return;
  opening?.abort();
  opening = new AbortController();
  const opened = await waiting(`Opening ${file.name}…`, new Source(file).send(opening.signal));
  dismiss();
  told.clear();
  closeJob();
  closeCamera();
  source?.close();
  source = opened;
  const { seconds, fps, notices } = source.facts;
  Object.assign($("start"), { max: Math.max(0, seconds - 1 / (fps || 1)), step: fps ? 1 / fps : 1, value: 0 });
  tellOnce(notices);
  change({});
  showOn(source);
}

async function download() {
  const style = styleNamed(look.style),
    { name } = source.facts;
  if (showsJob && job.isDone) {
    job.isSaved = true;
    return save(job.result, outputName(name, style, job.fields.format, !job.isVideo));
  }
  const format = stillFormat(),
    painted = source.paint({ ...look, format }).then((response) => response.blob());
  save(await waiting("Painting at full size…", painted), outputName(name, style, format));
}

// Jobs

async function beginJob() {
  const isVideo = source.facts.kind === "video";
  const own = isVideo ? { format: "mp4" } : { format: stillFormat(), boldness: Number($("boldness").value) };
  closeJob();
  dismiss();
  const begun = (job = new Job(source, { ...look, ...own }));
  showsJob = true;
  describe();
  $("cancel").focus({ preventScroll: true });
  try {
    await begun.run(() => begun === job && showJob());
    if (begun !== job) return;
    tellOnce(begun.notices);
    checkDownloads();
    if (document.activeElement === document.body || document.activeElement === $("cancel"))
      $(showsJob ? "download" : "show").focus({ preventScroll: true });
  } catch (error) {
    if (begun !== job) return;
    const isOffline = !isVideo && error.message.startsWith("Cannot download");
    tell(error.message + (isOffline ? " Name that file with `impasto serve --studio`." : ""), true);
    closeJob();
    change({});
  }
}

function showJob() {
  if (showsJob && !camera) stage.show("after", job.content);
  describe();
}

function closeJob() {
  job?.close();
  [job, showsJob] = [null, false];
}

// The camera

async function openCamera(deviceId) {
  closeCamera();
  const opened = new Camera({
    look: followLook,
    refused: (text) => tell(text, true),
    notices: tellOnce,
    resized: connectCamera,
    ended: (text) => {
      tell(text, true);
      leaveCamera();
    },
  });
  $("camera").disabled = true;
  try {
    camera = await waiting("Waiting for the camera…", opened.open(deviceId));
  } catch (error) {
    opened.close();
    leaveCamera();
    throw error;
  } finally {
    $("camera").disabled = false;
  }
  dismiss();
  [showsJob, original] = [false, {}];
  stage.show("after", camera.canvas);
  stage.show("before", camera.video);
  connectCamera();
  const devices = (await navigator.mediaDevices.enumerateDevices()).filter(({ kind }) => kind === "videoinput");
  $("device").replaceChildren(...devices.map((device) => new Option(device.label, device.deviceId)));
  Object.assign($("device"), { hidden: devices.length < 2, value: opened.track.getSettings().deviceId });
  await new Promise((resolve) => setTimeout(resolve, 1000)); // for it to find its exposure
  if (opened !== camera) return;
  const still = await new Source(await opened.still()).send();
  if (opened === camera) showOn((cameraStill = still));
  else still.close();
}

function connectCamera() {
  stage.hang(...camera.size, false);
  camera.video.classList.toggle("mirrored", $("mirror").checked);
  camera.connect(look);
  describe();
}

/** A script has changed the live settings. */
async function followLook(settings) {
  if (!styleNamed(settings.style)) await listStyles();
  Object.assign(look, settings, styleNamed(settings.style) ? {} : { style: look.style });
  describe();
}

function closeCamera() {
  camera?.close();
  cameraStill?.close();
  camera = cameraStill = null;
}

function leaveCamera() {
  closeCamera();
  change({});
  if (source) showOn(source);
}

async function snapshot() {
  const body = new FormData(),
    name = outputName(`snapshot-${new Date().toLocaleString("sv").replace(/\D/g, "")}`, styleNamed(look.style), "jpg");
  for (const [field, value] of [...query(look), ["image", await camera.still()]]) body.append(field, value);
  save(await (await call("/paint", { method: "POST", body })).blob(), name);
}

let framesBefore = 0;
setInterval(() => {
  const frames = Number(camera?.canvas.dataset.frames ?? 0),
    { width, height } = camera?.canvas ?? {};
  $("pace").textContent = frames > framesBefore ? `${frames - framesBefore} fps, ${width} × ${height}` : "";
  framesBefore = frames;
}, 1000);

// Wiring

look.style = setup.style;
await openGallery((style) => change({ style }));
watchControls(change);
describe();
describeDownloads();
history.replaceState(null, "", "/"); // a token has done its work, and should not be on show
$("obs").textContent = `${location.origin}/obs${setup.token ? `?${query({ token: setup.token })}` : ""}`;

takeFiles(openFile);
$("start").oninput = ({ target }) => {
  source.start = Number(Number(target.value).toFixed(4));
  sharpening?.abort();
  paintPreview();
  describe();
};
$("start").onchange = () => showOn(source);
$("zoom").addEventListener("click", sharpen);
$("download").onclick = download;
$("begin").onclick = beginJob;
$("cancel").onclick = () => {
  closeJob();
  change({});
  $("begin").focus({ preventScroll: true });
};
$("show").onclick = () => {
  for (const name of Object.keys(look)) look[name] = job.fields[name] ?? null;
  if (!styleNamed(look.style)) look.style = setup.style;
  showsJob = true;
  showJob();
  $("download").focus({ preventScroll: true });
};
$("camera").onclick = () => (camera ? leaveCamera() : openCamera());
$("device").onchange = ({ target }) => openCamera(target.value);
$("adapt").onchange = connectCamera;
$("mirror").onchange = () => {
  camera.video.classList.toggle("mirrored", $("mirror").checked);
  describe();
};
$("snapshot").onclick = snapshot;

addEventListener("beforeunload", (event) => job && !job.isSaved && event.preventDefault());
addEventListener("pagehide", () => {
  closeJob();
  closeCamera();
  source?.close();
});
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

const sample = await openSample(document.querySelector("[data-sample]").dataset.sample);
if (!opening && !camera) await openFile(sample);
