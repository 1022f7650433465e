// Only the painted camera. It is transparent while no camera is on air, and outlasts a restart of the server.
import { socketTo } from "./api.js";
import { screenOn } from "./screen.js";

const canvas = document.querySelector("canvas"),
  show = screenOn(canvas);
Object.assign(canvas.style, { position: "fixed", inset: 0, width: "100%", height: "100%", objectFit: "contain" });

function connect() {
  const socket = socketTo(`/live/frames${location.search}`);
  socket.onmessage = ({ data }) => show(data);
  socket.onclose = () => {
    show(new Blob());
    setTimeout(connect, 1000);
  };
}

connect();
