// The browser's camera, painted by the server and put on air for OBS.
import { $, element, query, socketTo } from "./api.js";
import { screenOn } from "./screen.js";

const IN_FLIGHT = 2; // one is painted while the next is on its way
const TROUBLES = {
  NotAllowedError: "The camera is blocked. Allow it for this page, beside the address bar, and try again.",
  NotFoundError: "No camera was found. Connect one and try again.",
  NotReadableError: "Another program has the camera. Close it there, in OBS too, and try again.",
};

export class Camera {
  canvas = element("canvas");
  video = element("video", { muted: true, playsInline: true });
  #encoder;
  #socket;
  #sentSize;
  #inFlight = 0;
  #isFresh = false;
  #lastFrame = 0;
  #show = screenOn(this.canvas);

  /** `on` has `look`, `refused`, `notices`, `resized` and `ended`. */
  constructor(on) {
    this.on = on;
  }

  get size() {
    return [this.video.videoWidth, this.video.videoHeight];
  }

  async open(deviceId) {
    if (!navigator.mediaDevices)
      throw new Error(
        "Browsers lend the camera only to localhost or HTTPS. Open this page on the server's own machine.",
      );
    const video = { width: 1280, height: 720, frameRate: 30, ...(deviceId && { deviceId: { exact: deviceId } }) };
    this.video.srcObject = await navigator.mediaDevices.getUserMedia({ video }).catch((error) => {
      throw new Error(TROUBLES[error.name] ?? `The camera cannot be opened: ${error.message}`);
    });
    [this.track] = this.video.srcObject.getVideoTracks();
    this.track.onended = () => this.on.ended("The camera was disconnected.");
    await this.video.play();
    this.rate = Math.max(1, Math.round(this.track.getSettings().frameRate || 30));
    this.#encoder = new Worker("/page/encoder.js");
    this.#encoder.postMessage({ rate: this.rate });
    this.#encoder.onmessage = ({ data }) => {
      if (data !== "tick") return this.#send(data);
      if (performance.now() - this.#lastFrame > 250) this.#offer(); // a hidden page is not told of frames
    };
    const follow = () =>
      this.video.requestVideoFrameCallback(() => {
        this.#lastFrame = performance.now();
        this.#offer();
        follow();
      });
    follow();
    return this;
  }

  /** Also after a change of size or of adapting, which a connection is opened with. */
  connect(look) {
    this.#disconnect();
    const size = this.size,
      camera = $("adapt").checked ? size.join("x") : null;
    const socket = (this.#socket = socketTo(`/frames?${query({ live: true, camera, fps: this.rate })}`));
    [this.#inFlight, this.#sentSize] = [0, size];
    socket.onopen = () => this.change({ alpha: null, ...look });
    socket.onclose = ({ reason }) =>
      this.on.ended(reason || "The connection to Impasto was lost. Is `impasto serve` still running?");
    socket.onmessage = ({ data }) => this.#hear(data);
    this.video.onresize = () => String(size) !== String(this.size) && this.on.resized();
  }

  change(settings) {
    this.#send(JSON.stringify(settings));
  }

  /** The present frame as it is, at the camera's full size. */
  still() {
    const [width, height] = this.size,
      canvas = element("canvas", { width, height }),
      pen = canvas.getContext("2d");
    if ($("mirror").checked) pen.setTransform(-1, 0, 0, 1, width, 0);
    pen.drawImage(this.video, 0, 0);
    return new Promise((resolve) =>
      canvas.toBlob((jpeg) => resolve(new File([jpeg], "camera.jpg")), "image/jpeg", 0.97),
    );
  }

  close() {
    this.#disconnect();
    this.#encoder?.terminate();
    this.track?.stop();
  }

  #disconnect() {
    if (this.#socket) Object.assign(this.#socket, { onclose: null, onmessage: null }).close();
  }

  #send(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(message);
  }

  #offer() {
    this.#isFresh = true;
    this.#capture();
  }

  async #capture() {
    if (!this.#isFresh || this.#inFlight >= IN_FLIGHT || this.#socket?.readyState !== WebSocket.OPEN) return;
    this.#isFresh = false;
    this.#inFlight++;
    const frame = await createImageBitmap(this.video).catch(() => void this.#inFlight--);
    if (frame) this.#encoder.postMessage({ frame, size: this.#sentSize, mirror: $("mirror").checked }, [frame]);
  }

  #hear(data) {
    const said = data instanceof Blob ? { painted: data } : JSON.parse(data);
    if (said.painted) this.#show(said.painted);
    if (said.size) this.#sentSize = said.size;
    if (said.refused ?? said.error) this.on.refused(said.refused ?? said.error);
    if (said.look) this.on.look(said.look);
    if (said.notices) this.on.notices(said.notices);
    if (said.painted ?? said.skipped ?? said.error) {
      this.#inFlight = Math.max(0, this.#inFlight - 1);
      this.#capture();
    }
  }
}
