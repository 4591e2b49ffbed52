// Collecting good boards, and the download to train on.

import { address, box, coalesced, get, post } from "./box.js";
import { confirm } from "./dialogs.js";
import { $, fill, segments, stack } from "./dom.js";
import { number, t } from "./language.js";
import { unlocked } from "./unlock.js";

let chosen = "current";
const mark = segments($("#teach-set"), (value) => {
  chosen = value;
  render();
});

const render = coalesced(async () => {
  const { product, collecting, collecting_new } = box.state;
  if (collecting || !product) chosen = collecting_new ? "new" : "current";
  mark(chosen);
  const [current, fresh] = $("#teach-set").children;
  fill(current, product).hidden = !product;
  current.disabled = collecting && chosen === "new";
  fresh.disabled = collecting && chosen === "current";
  fill($("#collect"), t(collecting ? "teach.stop" : "teach.start")).disabled = !product;

  const { counts, limit } = await get(`teaching/${chosen}`);
  const figure = (label) => stack(t(`teach.${label}`), number(counts[label]));
  fill($("#collected"), stack(t("teach.good", { limit }), number(counts.good)));
  fill($("#corrected"), figure("false_alarm"), figure("missed"));
  const isEmpty = !Object.values(counts).some(Boolean);
  $("#download").href = address(`teaching/${chosen}/download`);
  $("#download").ariaDisabled = $("#discard").disabled = isEmpty;
});

$("#collect").onclick = async () => {
  const on = !box.state.collecting;
  await post(`teaching/${chosen}/collect`, { on });
  if (on) $("nav [data-view=operator]").click();
};

$("#discard").onclick = async () => {
  if (!(await confirm(t("teach.discard"), t("teach.discard_help"), t("delete")))) return;
  await unlocked(() => post(`teaching/${chosen}/discard`));
  await render();
};

export const teach = { render };
