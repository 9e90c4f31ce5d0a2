// The outfit, and the advice that follows it.

import { openCatalogue } from "./stylist-catalogue.js";
import { $, caption, complain, element, fill, latest, percent, picture, request, scaledDown } from "./stylist-parts.js";

const MEANING =
  "The chance that a stylist could have made this, going by the outfits that the model learnt from " +
  "and by the shop's rules. 50% is a toss-up.";
const SHOWN = 6;

let outfit = [];
let earlier = [];
let categories = [];
let basis = "";
let markChosen = () => {};
let uploads = 0;

const find = (id) => outfit.find((item) => item.item_id === id);
const isScored = (answer) => typeof answer?.score === "number";
const itemOf = (id) => find(id) ?? { item_id: id };
const spelled = (item) => (item.features ? { features: item.features, name: item.item_id, category: item.category } : item.item_id);
const add = (item) => find(item.item_id) || change([...outfit, item]);
const remove = (id) => change(outfit.filter((item) => item.item_id !== id));
const swap = (id, other) => find(id) && change([...new Set(outfit.map((item) => (item.item_id === id ? other : item)))]);

function change(items) {
  earlier.push(outfit);
  show(items);
}

function show(items) {
  outfit = items;
  // The address holds the catalogue pieces, so an outfit outlasts a reload and can be sent as a link.
  const link = new URLSearchParams(outfit.filter((item) => !item.features).map((item) => ["item", item.item_id]));
  history.replaceState(null, "", `#${link}`);
  markChosen(outfit.map((item) => item.item_id));
  $("empty").hidden = outfit.length > 0;
  $("clear").disabled = !outfit.length;
  $("undo").disabled = !earlier.length;
  advise();
}

function piece(item, why) {
  const id = item.item_id;
  const flag = why?.unfamiliar.includes(id) ? "Unlike our range" : id === why?.weakest && "Fits least";
  let category = caption(item.category);
  if (item.features && categories.length) {
    const options = categories.map((name) => new Option(name, name, false, name === item.category));
    category = element("select", { ariaLabel: `Category of ${id}` }, ...options);
    category.onchange = () => swap(id, { ...item, category: category.value });
  }
  return element(
    "li",
    { className: flag ? "piece weakest" : "piece" },
    picture(item),
    flag && element("span", { className: "flag" }, flag),
    element("button", { className: "corner", ariaLabel: `Remove ${id}`, onclick: () => remove(id) }, "×"),
    category,
    caption(id, "muted"),
  );
}

function showOutfit(why) {
  for (const { item_id, category } of why?.items ?? []) find(item_id).category = category;
  fill($("outfit"), outfit.map((item) => piece(item, why)));
  $("brief").textContent = outfit.length ? `· ${outfit.length}${isScored(why) ? ` · ${percent(why.score)}` : ""}` : "";
}

function showVerdict(why) {
  $("verdict").hidden = !outfit.length;
  $("score").textContent = isScored(why) ? percent(why.score) : "–";
  $("meter").value = why?.score ?? 0;
  $("meter").hidden = $("score").hidden = why?.score === null;
  $("meaning").textContent = why?.score === null ? basis : outfit.length > 1 ? MEANING : "Add a second piece to get a score.";
  const offers = why?.replacements.map(({ item_id, score }) => {
    const tile = offer({ item_id }, "Swap in", () => swap(why.weakest, { item_id }));
    if (score !== null) tile.firstChild.append(caption(percent(score)));
    return tile;
  });
  fill($("replacements"), offers ?? []);
  $("swap").hidden = !offers?.length;
  $("weakest").textContent = why?.weakest ? `Any of these in place of ${why.weakest} makes a better outfit.` : "";
}

function offer(item, verb, onclick) {
  const id = item.item_id;
  const why = element("button", { className: "corner", ariaLabel: `Why ${id}?`, title: "Why this piece?" }, "?");
  why.onclick = () => showSupport(id);
  const choose = element("button", { className: "tile", ariaLabel: `${verb} ${id}`, onclick }, picture(item), caption(id, "muted"));
  return element("div", { className: "piece" }, choose, outfit.length > 0 && $("context").checked && why);
}

function showSuggestions(rows) {
  $("suggesting").textContent = outfit.length ? "Goes well with it" : "Or start from a favourite";
  const strips = rows.filter((row) => row.items.length).map(({ category, items }) => {
    const offers = items.map(({ item_id }) => offer({ item_id, category }, "Add", () => add({ item_id, category })));
    return element("div", {}, category && element("h3", {}, category), element("div", { className: "strip" }, ...offers));
  });
  fill($("suggestions"), strips.length ? strips : [element("p", { className: "hint" }, "There is nothing more to add with these choices.")]);
}

const pictures = (items) => element("span", { className: "lineup" }, ...items.map((item) => picture(item)));

function showLooks(looks) {
  const buttons = looks.map(({ items: ids, score }) => {
    const items = ids.map(itemOf);
    const chance = score === null ? "" : percent(score);
    const label = `Wear this look${chance && `, ${chance}`}: ${ids.join(", ")}`;
    const verdict = element("span", { className: "wear" }, element("b", {}, chance), "Wear this");
    const onclick = () => {
      change(items);
      $("studio").scrollTop = 0;
    };
    return element("button", { className: "look", ariaLabel: label, onclick }, pictures(items), verdict);
  });
  fill($("looks"), buttons);
  $("whole").hidden = !looks.length;
}

const advise = latest($("studio"), async (signal) => {
  const match = [...document.querySelectorAll(".match:checked")].map((box) => box.value);
  const question = { outfit: outfit.map(spelled), context: $("context").checked, match };
  const ask = (path, more) => request(path, { ...question, ...more }, signal);
  showOutfit();
  let why, suggested, whole;
  try {
    [why, suggested, whole] = await Promise.all([
      outfit.length > 1 ? ask("/explain", { top: SHOWN }) : undefined,
      ask("/suggest", { top: SHOWN }),
      outfit.length ? ask("/looks") : undefined,
    ]);
  } finally {
    // After a failure this takes away the advice, which was for another outfit.
    if (!signal.aborted) {
      showOutfit(why);
      showVerdict(why);
      showSuggestions(suggested?.categories ?? []);
      showLooks(whole?.looks ?? []);
      $("advice").hidden = !suggested;
    }
  }
});

const showSupport = latest($("why"), async (signal, id) => {
  const { outfits } = await request("/support", { outfit: outfit.map(spelled), suggestion: id }, signal);
  $("why-title").textContent = `Why ${id}?`;
  $("why-text").textContent = outfits.length
    ? "These known outfits have it together with pieces of yours."
    : "No known outfit has it together with a piece of yours. It is suggested for its look, and for what similar pieces were worn with.";
  $("known").replaceChildren(...outfits.map(({ items }) => pictures(items.map(itemOf))));
  $("why").showModal();
});

async function addPhotos(files) {
  if ($("upload").hidden) return complain("This model was trained without photos, so it cannot read them.");
  $("upload").textContent = "Reading…";
  const problems = [];
  for (const file of files) {
    try {
      const preview = await scaledDown(file);
      const { features, category } = await request("/embed", { item: { photo: preview.split(",")[1] } });
      add({ item_id: `Your photo ${++uploads}`, category, features, preview });
      view("studio");
    } catch (error) {
      problems.push(error.message);
    }
  }
  $("upload").textContent = "Add a photo";
  if (problems.length) complain(problems.join(" "));
}

function view(name) {
  document.body.dataset.view = name;
  for (const tab of document.querySelectorAll("nav button")) tab.ariaPressed = tab.dataset.view === name;
}

const linked = () => [...new Set(new URLSearchParams(location.hash.slice(1)).getAll("item"))].map(itemOf);

const start = latest(document.body, async (signal) => {
  const about = await request("/catalogue", null, signal);
  const name = about.origin === "real" ? about.name : `${about.name} (${about.origin})`;
  $("about").textContent = `${name} · ${about.items.toLocaleString()} pieces · ${about.outfits.toLocaleString()} known outfits`;
  $("upload").hidden = $("or-drop").hidden = !about.takes_photos;
  basis = about.basis;
  categories = about.attributes[0].values.map(({ value }) => value);
  const attributes = about.attributes.filter(({ values }) => values.length > 1);
  for (const { name } of attributes.filter(({ name }) => name !== "category")) {
    const box = element("input", { type: "checkbox", className: "match", value: name });
    $("options").append(element("label", {}, box, ` Same ${name.replaceAll("_", " ")}`));
  }
  markChosen = openCatalogue(attributes, (item) => (find(item.item_id) ? remove(item.item_id) : add(item)));
  show(linked());
  if (outfit.length) view("studio");
});

$("options").onchange = () => advise();
$("undo").onclick = () => show(earlier.pop());
$("clear").onclick = () => change([]);
$("dismiss").onclick = () => complain();
$("upload").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  addPhotos([...target.files]);
  target.value = ""; // so that the same file can be chosen again
};
$("skip").onclick = () => {
  view("studio");
  $("studio").focus();
};
for (const tab of document.querySelectorAll("nav button")) tab.onclick = () => view(tab.dataset.view);
window.onhashchange = () => change(linked());
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("board").classList.toggle("dropping", event.type === "dragover");
  if (event.type === "drop") addPhotos([...event.dataTransfer.files]);
};
start();
