// The chosen settings, under the API's names, and the controls that show them.
import { $ } from "./api.js";

const USUAL = { strength: 1, stroke: 1, texture: null, keep_color: false, mask: null };
const form = $("look"),
  percent = (share) => `${Math.round(100 * share)}%`;
let ownTexture = 0;

export const look = { style: null, ...USUAL };

export function label(slider, text) {
  slider.style.setProperty("--filled", percent((slider.value - slider.min) / (slider.max - slider.min)));
  slider.setAttribute("aria-valuetext", (slider.parentNode.querySelector(".value").textContent = text));
}

export function showLook(texture = ownTexture) {
  ownTexture = texture;
  const isNative = look.stroke === "native";
  $("strength").value = look.strength;
  $("stroke").value = isNative ? -1 : Math.log2(look.stroke);
  $("texture").value = look.texture ?? ownTexture;
  $("keep_color").checked = look.keep_color;
  form.elements.mask.value = look.mask ?? "";
  form.elements.mask[0].checked = !look.mask;
  label($("strength"), percent(look.strength));
  label($("stroke"), isNative ? "Native" : `${look.stroke}×`);
  label($("texture"), look.texture === null ? "Automatic" : percent(look.texture));
}

/** `changed` gets the settings that the user has changed. */
export function watchControls(changed) {
  form.oninput = ({ target }) => {
    if (target.name === "mask") changed({ mask: target.value || null });
    else if (target.id === "keep_color") changed({ keep_color: target.checked });
    else if (target.id === "stroke") changed({ stroke: Number((2 ** target.value).toFixed(2)) });
    else changed({ [target.id]: Number(target.value) });
  };
  form.onsubmit = (event) => event.preventDefault();
  $("reset").onclick = () => changed({ ...USUAL, alpha: null });
  $("boldness").oninput = () => label($("boldness"), percent($("boldness").value));
  $("boldness").oninput();
}
