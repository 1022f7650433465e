// The command line that gives what the page shows.
import { $, element, save } from "./api.js";

function quoted(word, isWindows) {
  if (/^[\w./:+-]+$/.test(word)) return word;
  // No quoting makes these safe in both cmd.exe and PowerShell.
  return isWindows ? `"${word.replace(/["“”„$`%!]/g, "_")}"` : `'${word.replaceAll("'", "'\\''")}'`;
}

const asPath = (name) => (name.startsWith("-") ? `./${name}` : name);

export function outputName(name, style, extension, inStudio = false) {
  const stem = (text) => text.replace(/\.[^.]*$/, "");
  const parts = [stem(name).slice(0, 80), stem(style.file ?? style.name).slice(0, 60), ...(inStudio ? ["studio"] : [])];
  return `${parts.join("-").replaceAll("%", "_")}.${extension}`;
}

/** The files that it reads are offered for saving, since a sample or a pasted picture is in no folder. */
export function showCommand({ command, file, look, style, engine, flags = [], output }, setup) {
  const options = {
    "--engine": engine ?? setup.engine,
    "--style": style.file ? asPath(style.file) : style.kind === "preset" ? style.name : null,
    "--strength": look.strength === 1 ? null : look.strength,
    "--stroke": look.stroke === 1 ? null : look.stroke,
    "--texture": look.texture,
    "--alpha": look.alpha,
    "--boldness": look.boldness,
    "--mask": look.mask,
    "--mask-model": look.mask && setup.mask_model,
  };
  const words = ["impasto", command, ...(file ? [asPath(file.name)] : [])];
  words.push(
    ...Object.entries(options)
      .filter(([, value]) => value != null)
      .flat(),
  );
  words.push(...(look.keep_color ? ["--keep-color"] : []), ...flags, ...(output ? ["-o", asPath(output)] : []));
  const unbroken = words.map((word) => element("span", {}, quoted(String(word), setup.windows)));
  $("command").replaceChildren(...unbroken.flatMap((word) => [" ", word]).slice(1));

  const links = [
    [file, file?.name],
    [`/styles/${style.name}`, style.file],
  ]
    .filter(([, name]) => name)
    .map(([source, name]) => {
      const onclick = (event) => (event.preventDefault(), save(source, name));
      return element("a", { href: "#", title: "Save a copy", onclick }, name);
    });
  const named = links.flatMap((link, index) => (index ? [" and ", link] : [link]));
  $("needs").replaceChildren(...(links.length ? ["Run it in the folder that holds ", ...named, "."] : []));
}

for (const button of document.querySelectorAll(".copy button")) {
  button.onclick = async () => {
    getSelection().selectAllChildren(button.previousSibling);
    // Only a secure page has the newer way.
    await (navigator.clipboard?.writeText(button.previousSibling.textContent) ?? document.execCommand("copy"));
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}
