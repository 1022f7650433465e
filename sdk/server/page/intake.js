// The ways in which a file comes in: picked, dropped, pasted or a sample.
import { $, call } from "./api.js";
import { addPaintings } from "./gallery.js";

export async function openSample(name) {
  const picture = await (await call(`/page/samples/${name}`)).blob();
  return new File([picture], name);
}

export function takeFiles(openFile) {
  $("open").onclick = () => $("file").click();
  $("file").onchange = ({ target }) => {
    if (target.files.length) openFile(target.files[0]);
    target.value = "";
  };
  for (const button of document.querySelectorAll("[data-sample]")) {
    button.onclick = async () => openFile(await openSample(button.dataset.sample));
  }
  addEventListener("paste", ({ clipboardData: { files } }) => files.length && openFile(files[0]));
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    $("drop").hidden = false;
    $("drop").firstChild.textContent = $("gallery").contains(event.target)
      ? "Drop to add it as a style"
      : "Drop to paint it";
  });
  addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || ($("drop").hidden = true));
  addEventListener("drop", (event) => {
    const files = [...event.dataTransfer.files];
    event.preventDefault();
    $("drop").hidden = true;
    if ($("gallery").contains(event.target)) addPaintings(files);
    else if (files.length) openFile(files[0]);
  });
}
