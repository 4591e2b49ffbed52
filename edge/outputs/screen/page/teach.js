// Collecting good boards, the download to train on, and golden samples.

import { address, box, coalesced, get, post } from "./box.js";
import { confirm, pick } from "./dialogs.js";
import { $, el, fill, refill, segments, stack } from "./dom.js";
import { number, t } from "./language.js";
import { inspect } from "./part.js";
import { refine } from "./refine.js";
import { unlocked } from "./unlock.js";

let chosen = "current";
let sides = [];
const mark = segments($("#teach-set"), (value) => {
  chosen = value;
  render();
});

// Read at the tap: by the time that a question is answered, the line may have selected another.
const chosenProduct = () => (chosen === "new" ? null : box.state.product);
// A box with no model always collects.
const canStop = () => box.state.collecting && box.state.product !== null;
const goHome = () => $("nav button:not([hidden])").click();

const render = coalesced(async () => {
  const { product, collecting, collecting_new, can_trigger } = box.state;
  if (collecting || !product) chosen = collecting_new ? "new" : "current";
  mark(chosen);
  const [current, fresh] = $("#teach-set").children;
  refill(current, product, () => el("span.name", {}, el("bdi", {}, product)));
  current.hidden = !product;
  current.disabled = collecting && chosen === "new";
  fresh.disabled = collecting && chosen === "current";
  refill($("#collect"), canStop(), () => t(canStop() ? "teach.stop" : "teach.start"));
  $("#sample").hidden = chosen === "new" || !can_trigger;
  $("#sample").disabled = collecting;
  $("#refine").hidden = chosen === "new";
  $("#move").hidden = chosen !== "new" || !product;

  const { counts, limit, ...set } = await get("teaching", { product: chosenProduct() });
  sides = set.sides;
  const figure = (label) => stack(t(`teach.${label}`), number(counts[label]));
  fill($("#collected"), stack(t("teach.good", { limit }), number(counts.good)));
  fill($("#corrected"), ["false_alarm", "missed", "defect"].map(figure));
  const isEmpty = !Object.values(counts).some(Boolean);
  $("#download").href = address("teaching/download", { product: chosenProduct() });
  $("#download").ariaDisabled = $("#discard").disabled = $("#move").disabled = isEmpty;
  $("#refine").disabled = !product; // with every correction undone, it restores the trained model
});

$("#collect").onclick = async () => {
  const on = !canStop();
  if (box.state.product) await post("teaching/collect", { product: chosenProduct(), on });
  if (on) goHome();
};

$("#download").onclick = async (event) => {
  if (sides.length < 2) return;
  event.preventDefault();
  const product = chosenProduct();
  const side = await pick(t("teach.download"), ["", ...sides], null, (one) => one || t("teach.all_sides"));
  if (side !== null) el("a", { href: address("teaching/download", { product, side }), download: "" }).click();
};

$("#discard").onclick = async () => {
  const product = chosenProduct();
  const question = t("teach.discard_help", { name: product ?? $("#teach-set [value=new]").textContent });
  if (!(await confirm(t("teach.discard"), question, t("delete")))) return;
  await unlocked(() => post("teaching/discard", { product }));
  await render();
};

$("#refine").onclick = () => {
  const product = chosenProduct();
  return unlocked(() => refine(product));
};

$("#move").onclick = async () => {
  const product = await pick(t("teach.move"), box.state.products);
  if (product !== null) await unlocked(() => post("teaching/move", { product }));
  await render();
};

$("#sample").onclick = async () => {
  const sample = await pick(t("sample.which"), ["good", "bad"], null, (quality) => t(`sample.${quality}`));
  if (sample === null) return;
  goHome();
  await inspect({ sample });
};

export const teach = { render };
