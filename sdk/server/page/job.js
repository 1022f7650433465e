// A studio picture or a video, from asking for it to its result.
import { $, call, element, get, imageOf, post, remove } from "./api.js";

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** A busy moment, or a network that drops out, must not cost a long job. */
async function patiently(ask) {
  for (let tries = 1; ; tries++) {
    try {
      return await ask();
    } catch (error) {
      if (error.status === 404 || tries === 30) throw error;
      await pause(1000);
    }
  }
}

export class Job {
  isDone = false;
  #closed = false;
  #keeper;

  constructor(source, fields) {
    Object.assign(this, { source, fields, isVideo: source.facts.kind === "video" });
  }

  /** Ends when the job does, or is closed. `changed` is called whenever `content` has more to show. */
  async run(changed) {
    this.#say("Starting…");
    let report = await this.source.use((upload) => post("/jobs", { upload, ...this.fields }));
    let previews = 0,
      first;
    this.path = `/jobs/${report.id}`;
    if (this.#closed) this.close();
    while (!this.#closed && report.state !== "done") {
      if (report.state === "failed") throw new Error(report.error);
      if (report.done) first ??= { done: report.done, time: performance.now() };
      this.#say(this.#describe(report, first), report);
      if (report.previews > previews) {
        previews = report.previews;
        this.content = await imageOf(await patiently(() => call(`${this.path}/preview`)));
        changed();
      }
      await pause(300);
      if (!this.#closed) report = await patiently(() => get(this.path));
    }
    if (this.#closed) return;
    this.result = `${this.path}/result`;
    this.content = this.isVideo
      ? element("video", { src: this.result, controls: true, autoplay: true, muted: true, loop: true, playsInline: true })
      : await imageOf(await patiently(() => call(this.result)));
    Object.assign(this, { isDone: true, notices: report.notices });
    this.#say(this.isVideo ? "The video is ready." : "The studio painting is ready.");
    if (!this.#closed) this.#keeper = setInterval(() => get(this.path).catch(() => {}), 300_000);
    changed();
  }

  close() {
    this.#closed = true;
    clearInterval(this.#keeper);
    if (this.path) remove(this.path);
  }

  #describe({ state, done, total }, first) {
    if (state === "waiting") return "Waiting for another job…";
    if (!(done && total)) return "Getting ready…";
    const seconds = (performance.now() - first.time) / 1000,
      left = (seconds * (total - done)) / (done - first.done);
    const rest = left < 90 ? `${Math.ceil(left)} s` : `${Math.round(left / 60)} min`;
    return `${Math.floor((100 * done) / total)}%${seconds > 2 && Number.isFinite(left) ? `, about ${rest} left` : ""}`;
  }

  #say(text, { done = 0, total = 0 } = {}) {
    if (this.#closed) return;
    $("job-text").textContent = text;
    $("progress").value = total ? done / total : 0;
  }
}
