// Showing a stream of JPEG frames, of which only the newest matters.
import { coalesced } from "./api.js";

/** Gives the function that takes each frame. An empty one clears the canvas. */
export function screenOn(canvas) {
  const pen = canvas.getContext("2d");
  let newest,
    count = 0;
  const draw = coalesced(async () => {
    if (!newest.size) return pen.clearRect(0, 0, canvas.width, canvas.height);
    const frame = await createImageBitmap(newest),
      { width, height } = frame;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    pen.drawImage(frame, 0, 0);
    frame.close();
    canvas.dataset.frames = ++count;
  });
  return (jpeg) => {
    newest = jpeg;
    draw();
  };
}
