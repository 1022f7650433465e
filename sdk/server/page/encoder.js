// A worker, since a hidden page's own timers and encoders are slowed, and a streamer's page is mostly hidden.

const canvas = new OffscreenCanvas(1, 1),
  pen = canvas.getContext("2d", { alpha: false, willReadFrequently: true });

onmessage = async ({ data: { rate, frame, size, mirror } }) => {
  if (rate) return setInterval(() => postMessage("tick"), 1000 / rate);
  const [width, height] = size;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  pen.imageSmoothingQuality = frame.width > 2 * width ? "medium" : "low";
  pen.setTransform(mirror ? -1 : 1, 0, 0, 1, mirror ? width : 0, 0);
  pen.drawImage(frame, 0, 0, width, height);
  frame.close();
  const jpeg = await canvas.convertToBlob({ type: "image/jpeg", quality: 0.88 });
  postMessage(await jpeg.arrayBuffer());
};
