"use strict";

const byId = (id) => document.getElementById(id);
const facts = JSON.parse(byId("facts").textContent);
const now = Date.parse(facts.generatedAt);

/** Make an element. A string among its children becomes text, never markup. */
function make(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  element.append(...children.flat().filter(Boolean));
  return element;
}

function button(spec, action, ...children) {
  return Object.assign(make(spec, ...children), { type: "button", onclick: action });
}

// The model. The namespaces come depth first, so the last one seen at each depth is an ancestor.

const all = facts.namespaces;
const line = [];
for (const entry of all) {
  line[entry.depth] = entry;
  entry.above = line[entry.depth - 1];
  entry.children = [];
  entry.above?.children.push(entry);
  entry.size = 0;
  entry.latest = entry.lastActivity;
  entry.fullest = entry.budgets?.reduce((most, each) => (most?.percent >= each.percent ? most : each), undefined);
  const words = [
    entry.name,
    ...(entry.owners ?? []).map(ownerName),
    ...entry.profiles,
    ...Object.entries(entry.labels).map((pair) => pair.join("=")),
    ...entry.attention.map((each) => facts.concerns[each.kind]),
  ];
  entry.words = words.join("\n").toLowerCase();
}
for (const { above, size, latest } of [...all].reverse()) {
  if (!above) continue;
  above.size += size + 1;
  if (latest > above.latest) above.latest = latest;
}
const tops = all.filter((entry) => !entry.above);

const concernOf = (entry, kind) => entry.attention.find((each) => each.kind === kind);

function ancestors(entry) {
  const found = [];
  for (let above = entry.above; above; above = above.above) found.unshift(above);
  return found;
}

// Wording

const NUMBERS = new Intl.NumberFormat("en");
const RELATIVE = new Intl.RelativeTimeFormat("en");
const DATES = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short", timeZone: "UTC" });
const RESOURCES = { cpu: "CPU", memory: "Memory", storage: "Storage", pods: "Pods", persistentvolumeclaims: "Volumes" };
const KINDS = { Namespace: "namespace", HierarchicalResourceQuota: "quota", NamespacePolicy: "policy" };
const UNITS = [
  ["year", 365 * 86400],
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];

const counted = (count, noun) => `${NUMBERS.format(count)} ${noun}${count === 1 ? "" : "s"}`;
const dated = (time) => `${DATES.format(Date.parse(time))} UTC`;
const amount = (text) => (/^\d+m$/.test(text) ? String(parseInt(text, 10) / 1000) : text);
const usage = (budget) => `${amount(budget.used ?? "?")} of ${amount(budget.hard)}`;

function ownerName(owner) {
  return owner.namespace ? `${owner.namespace}/${owner.name}` : owner.name;
}

function resourceName(resource) {
  const [, prefix, rest] = resource.match(/^(requests\.|limits\.)?(.*)$/s);
  return Object.hasOwn(RESOURCES, rest) ? RESOURCES[rest] + (prefix === "limits." ? " limits" : "") : resource;
}

function ownUse(entry) {
  const uses = Object.entries(entry.uses).map(([resource, used]) => `${amount(used)} ${resourceName(resource)}`);
  return uses.join(", ");
}

/** Say a time as seen from when the report was made. */
function relative(time) {
  const seconds = (Date.parse(time) - now) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= 2 * size) ?? [];
  return unit ? RELATIVE.format(Math.round(seconds / size), unit) : seconds > 1 ? "in a moment" : "just now";
}

function reason(entry, kind) {
  if (kind === "overBudget") return `${resourceName(entry.fullest.resource)}: ${usage(entry.fullest)}`;
  if (kind === "idle") return `Last active ${relative(entry.latest)}`;
  if (kind !== "expiring") return concernOf(entry, kind).detail;
  return `${Date.parse(entry.expiresAt) > now ? "Expires" : "Was due"} ${relative(entry.expiresAt)}`;
}

// Pieces that several views share

const toneOf = (budget) => (budget.percent > 100 ? ".overBudget" : budget.percent >= 90 ? ".nearBudget" : "");
const badges = (entry) => entry.attention.map(({ kind }) => make(`span.badge.${kind}`, facts.concerns[kind]));
const linkTo = (entry) => button("button.link", () => reveal(entry), entry.name);
const pair = (label, value) => make("div.pair", make("span", label), make("span", value));

/** The figures always stand beside it, so a screen reader skips it. */
function meter(budget) {
  const fill = make("span");
  fill.style.width = `${budget.percent > 100 ? 10000 / Math.max(budget.percent, 105) : (budget.percent ?? 0)}%`;
  return make(`span.meter${toneOf(budget)}`, fill);
}

function budgetItem(budget) {
  const label = resourceName(budget.resource) + (budget.scope ? ` (${budget.scope})` : "");
  return make(`li${toneOf(budget)}`, pair(label, usage(budget)), meter(budget));
}

function ownerItem(owner, entry) {
  const origin = owner.from === entry.name ? "" : `, from ${owner.from}`;
  return make("li", make("bdi", ownerName(owner)), make("small", owner.kind + origin));
}

function changeText(change, entry) {
  const isOwn = change.kind === "Namespace" && change.name === entry.name;
  const object = isOwn ? "" : ` ${KINDS[change.kind] ?? change.kind} “${change.name}”`;
  return [`${change.action.replace("SetAside", "Set aside")}${object} by `, make("bdi", change.who)];
}

// What needs attention

const URGENCY = {
  overBudget: (entry) => -entry.fullest.percent,
  halted: (entry) => entry.depth,
  expiring: (entry) => Date.parse(entry.expiresAt),
  idle: (entry) => Date.parse(entry.latest),
};
const CARD_ITEMS = 3;

function card(kind, entries) {
  const first = entries.sort((a, b) => URGENCY[kind](a) - URGENCY[kind](b)).slice(0, CARD_ITEMS);
  const item = (entry) =>
    make("li", linkTo(entry), make("p", reason(entry, kind)), kind === "overBudget" && meter(entry.fullest));
  const more = entries.length - first.length;
  return make(
    `article.card.${entries.length ? kind : "clear"}`,
    make("h3", make("span.number", NUMBERS.format(entries.length)), " ", facts.concerns[kind]),
    make("ul", first.map(item)),
    more && button("button.link.more", () => showOnly(kind), `and ${NUMBERS.format(more)} more`),
  );
}

function drawOverview() {
  const flagged = all.filter((entry) => entry.attention.length);
  const total = counted(all.length, "namespace");
  const verdict = flagged.length
    ? [
        make("strong", `${NUMBERS.format(flagged.length)} of ${total}`),
        ` need${flagged.length === 1 ? "s" : ""} attention.`,
      ]
    : [make("strong", "Nothing needs attention"), ` in ${total}.`];
  byId("lead").append(
    ...verdict,
    facts.unseen.length ? " Some facts are missing, as the end of this page says." : "",
  );
  for (const [kind, title] of Object.entries(facts.concerns)) {
    const entries = flagged.filter((entry) => concernOf(entry, kind));
    if (entries.length) byId("filter").append(new Option(title, kind));
    if (kind in URGENCY) {
      byId("cards").append(card(kind, entries));
    } else if (entries.length) {
      const count = make("strong", NUMBERS.format(entries.length));
      byId("lesser-cards").append(button(`button.${kind}`, () => showOnly(kind), count, ` ${title}`));
    }
  }
  Object.assign(byId("generated"), { dateTime: facts.generatedAt, textContent: dated(facts.generatedAt) });
  byId("idle-days").textContent = counted(facts.idleDays, "day");
  byId("gaps").hidden = !facts.unseen.length;
  byId("gap-list").append(...facts.unseen.map((gap) => make("li", gap)));
}

// One namespace

function part(title, items, list = "ul") {
  if (items === undefined) return make("section", make("h4", title), make("p.muted", "Could not be read"));
  return items.length ? make("section", make("h4", title), make(list, items)) : null;
}

function budgetParts(entry) {
  const own = (covers) => entry.budgets?.filter((each) => each.covers === covers).map(budgetItem);
  const shared = ancestors(entry)
    .reverse()
    .map((above) => {
      return part(
        `Shares the budget of ${above.name}`,
        (above.budgets ?? []).filter((each) => each.covers === "subtree").map(budgetItem),
      );
    });
  return [
    part("Budget, with everything below it", own("subtree")),
    part("Budget of this namespace alone", own("namespace") ?? []),
    part(
      "Uses by itself",
      Object.entries(entry.uses).map(([resource, used]) => make("li", pair(resourceName(resource), amount(used)))),
    ),
    ...shared,
  ];
}

function details(entry) {
  const times = Object.entries({
    "Restorable until": entry.setAsideUntil,
    Expires: entry.expiresAt,
    "Last active": entry.lastActivity,
    "Last active below": entry.latest > entry.lastActivity && entry.latest,
    Created: entry.createdAt,
  });
  const path = ancestors(entry)
    .slice(-4)
    .flatMap((above) => [linkTo(above), " / "]);
  const owners = entry.owners?.map((owner) => ownerItem(owner, entry));
  const change = (each) =>
    make("li", changeText(each, entry), each.change && make("small", each.change), make("small", dated(each.time)));
  return [
    make("p.path", path),
    Object.assign(make("h3", entry.name), { id: "chosen" }),
    make("p.badges", badges(entry)),
    part(
      "Problems",
      entry.problems.map((each) => make("li", each.message, make("small", each.reason))),
    ),
    part("Owners", owners?.length === 0 ? [make("li.muted", "Nobody has been appointed")] : owners),
    ...budgetParts(entry),
    part(
      "Profiles",
      entry.profiles.map((name) => make("span.badge", name)),
      "p.badges",
    ),
    part(
      "Dates",
      times.filter(([, time]) => time).map(([label, time]) => make("li", pair(label, dated(time)))),
    ),
    part("Recent history", entry.history?.map(change), "ol.timeline"),
    part(
      "Labels",
      Object.entries(entry.labels).map(([key, value]) => make("li", value || "(empty)", make("small", key))),
    ),
  ].filter(Boolean);
}

const hasSidePane = () => getComputedStyle(byId("details")).display !== "none";

function showDetails({ open }) {
  const [used, unused] = (hasSidePane() ? ["details", "sheet-body"] : ["sheet-body", "details"]).map(byId);
  unused.replaceChildren();
  used.replaceChildren(...(chosen ? details(chosen) : []));
  if (hasSidePane()) byId("sheet").close();
  else if (open) byId("sheet").showModal();
}

// The tree. Only the rows near the screen exist, and the chosen one, so that it can keep the focus.

const MARGIN_ROWS = 40;
const FIRST_ROWS = 40;
const tree = byId("tree");
const elements = new Map();
let rows = [];
let chosen = all[0];
let matches = null; // While searching or filtering: what was found.
let kept = null; // The same, with their ancestors.
let unfolded = new Set();
let unfoldedBeforeSearch = null;

const childrenOf = (entry) => (kept ? entry.children.filter((child) => kept.has(child)) : entry.children);

/** Start with as many whole levels as are easy to take in. */
function unfoldFirstLevels() {
  let shown = tops.length;
  for (let level = tops; level.length;) {
    const next = level.flatMap((entry) => entry.children);
    if ((shown += next.length) > FIRST_ROWS && level.length > 1) return;
    for (const entry of level) unfolded.add(entry);
    level = next;
  }
}

function layOut() {
  const placed = (entries) =>
    entries.map((entry, index) => ({ entry, position: index + 1, siblings: entries.length })).reverse();
  rows = [];
  for (const pending = placed(tops.filter((top) => !kept || kept.has(top))); pending.length;) {
    const row = pending.pop();
    row.entry.index = rows.push(row) - 1;
    if (unfolded.has(row.entry)) for (const child of placed(childrenOf(row.entry))) pending.push(child);
  }
  while (chosen && !isListed(chosen)) chosen = chosen.above;
  chosen ??= rows[0]?.entry;
  byId("nothing").hidden = rows.length > 0;
  byId("nothing").textContent = all.length ? "No namespace matches." : "There is no namespace to show.";
  tree.style.height = `calc(${rows.length} * var(--row))`;
  paint();
  showDetails({ open: false });
}

const isListed = (entry) => rows[entry.index]?.entry === entry;

function rowElement(entry) {
  const { fullest } = entry;
  const owners = entry.owners?.map(ownerName).join(", ");
  const percent = fullest && (fullest.percent === null ? "?" : `${fullest.percent}%`);
  const size = entry.size && make("span.below", NUMBERS.format(entry.size));
  const use = fullest
    ? [meter(fullest), make("span.percent", percent), make("span.resource", resourceName(fullest.resource))]
    : make("span.own-use", ownUse(entry));
  const element = make(
    "div.row",
    make("span.title", make("span.twist"), make("span.name", entry.name), size, badges(entry)),
    make("span.owners", owners),
    make(`span.use${fullest ? toneOf(fullest) : ""}`, use),
    make("span.active", relative(entry.latest)),
  );
  const spoken = [
    entry.name,
    ...entry.attention.map(({ kind }) => facts.concerns[kind]),
    owners && `owned by ${owners}`,
    fullest && `${resourceName(fullest.resource)} ${usage(fullest)}`,
  ];
  element.setAttribute("role", "treeitem");
  element.setAttribute("aria-label", spoken.filter(Boolean).join(", "));
  element.setAttribute("aria-level", entry.depth + 1);
  element.style.setProperty("--depth", entry.depth);
  element.onclick = (event) => {
    const folds = event.target.matches(".twist") && element.hasAttribute("aria-expanded");
    choose(entry, { open: !folds });
    if (folds) fold(entry);
  };
  return element;
}

function paint() {
  const box = tree.getBoundingClientRect();
  const rowAt = (y) => Math.floor(((y - box.top) * rows.length) / (box.height || 1));
  const near = rows.slice(Math.max(0, rowAt(0) - MARGIN_ROWS), Math.max(0, rowAt(innerHeight)) + MARGIN_ROWS);
  const wanted = new Set(near.map((row) => row.entry));
  if (chosen) wanted.add(chosen);
  for (const [entry, element] of elements) {
    if (!wanted.has(entry)) {
      element.remove();
      elements.delete(entry);
    }
  }
  // Rows that stay are not moved, since that would take the focus from them.
  let next = null;
  for (const entry of [...wanted].sort((a, b) => b.index - a.index)) {
    if (!elements.has(entry)) elements.set(entry, tree.insertBefore(rowElement(entry), next));
    next = elements.get(entry);
    next.style.top = `calc(${entry.index} * var(--row))`;
    next.tabIndex = entry === chosen ? 0 : -1;
    next.classList.toggle("context", Boolean(matches) && !matches.has(entry));
    next.setAttribute("aria-selected", entry === chosen);
    next.setAttribute("aria-posinset", rows[entry.index].position);
    next.setAttribute("aria-setsize", rows[entry.index].siblings);
    if (childrenOf(entry).length) next.setAttribute("aria-expanded", unfolded.has(entry));
    else next.removeAttribute("aria-expanded");
  }
}

function choose(entry, { open = false } = {}) {
  if (!entry) return;
  chosen = entry;
  paint();
  elements.get(entry).focus({ preventScroll: true });
  elements.get(entry).scrollIntoView({ block: "nearest" });
  showDetails({ open });
}

function fold(entry) {
  if (!unfolded.delete(entry)) unfolded.add(entry);
  layOut();
}

function reveal(entry) {
  byId("sheet").close();
  if (kept && !kept.has(entry)) {
    byId("search").value = byId("filter").value = "";
    search();
  }
  for (const above of ancestors(entry)) unfolded.add(above);
  layOut();
  choose(entry, { open: true });
  if (hasSidePane()) elements.get(entry).scrollIntoView({ block: "center" });
}

function search() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const kind = byId("filter").value;
  if (words.length || kind) {
    matches = new Set(
      all.filter((entry) => (!kind || concernOf(entry, kind)) && words.every((word) => entry.words.includes(word))),
    );
    kept = new Set();
    for (let entry of matches) for (; entry && !kept.has(entry); entry = entry.above) kept.add(entry);
    unfoldedBeforeSearch ??= unfolded;
    unfolded = new Set(kept);
    [chosen] = matches;
  } else {
    unfolded = unfoldedBeforeSearch ?? unfolded;
    matches = kept = unfoldedBeforeSearch = null;
  }
  const total = counted(all.length, "namespace");
  byId("count").textContent = matches ? `Found ${NUMBERS.format(matches.size)} of ${total}` : total;
  layOut();
}

function showOnly(kind) {
  byId("search").value = "";
  byId("filter").value = kind;
  search();
  byId("tree-title").scrollIntoView();
  choose(chosen);
}

let typed = { text: "", at: 0 };

/** Letters that are typed in quick succession lead to the next name that starts with them. */
function typeAhead(letter, at) {
  typed = { text: (at - typed.at < 700 ? typed.text : "") + letter.toLowerCase(), at };
  const from = chosen.index + (typed.text.length === 1 ? 1 : 0);
  choose([...rows.slice(from), ...rows.slice(0, from)].find((row) => row.entry.name.startsWith(typed.text))?.entry);
}

const step = (count) => choose(rows[Math.max(0, Math.min(rows.length - 1, chosen.index + count))].entry);
const isOpen = () => unfolded.has(chosen) && childrenOf(chosen).length > 0;
const KEYS = {
  ArrowDown: () => step(1),
  ArrowUp: () => step(-1),
  PageDown: () => step(10),
  PageUp: () => step(-10),
  Home: () => step(-Infinity),
  End: () => step(Infinity),
  ArrowRight: () => (isOpen() ? step(1) : childrenOf(chosen).length && fold(chosen)),
  ArrowLeft: () => (isOpen() ? fold(chosen) : choose(chosen.above)),
  Enter: () => (hasSidePane() ? byId("details").focus() : showDetails({ open: true })),
};

tree.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (Object.hasOwn(KEYS, event.key)) KEYS[event.key]();
  else if (/^[\w-]$/.test(event.key)) typeAhead(event.key, event.timeStamp);
  else return;
  event.preventDefault();
};

// On paper nothing folds, so every namespace gets a row of a table. It is built only when it is needed.

function printedRow(entry) {
  const name = Object.assign(make("th", entry.name, make("p.badges", badges(entry))), { scope: "row" });
  name.style.setProperty("--depth", entry.depth);
  const notes = [
    ...entry.problems.map((each) => each.message),
    entry.setAsideUntil
      ? `Restorable until ${dated(entry.setAsideUntil)}`
      : entry.expiresAt && `Expires ${dated(entry.expiresAt)}`,
    entry.profiles.length && `Profiles: ${entry.profiles.join(", ")}`,
    `Last active ${relative(entry.latest)}`,
  ];
  return make(
    "tr",
    name,
    make("td", entry.owners?.map(ownerName).join(", ") ?? "Could not be read"),
    make("td", make("ul", entry.budgets?.map(budgetItem)), ownUse(entry) && make("small", `Uses ${ownUse(entry)}`)),
    make(
      "td",
      notes.filter(Boolean).map((note) => make("p", note)),
      entry.history
        ?.slice(0, 2)
        .map((change) => make("small", changeText(change, entry), `, ${relative(change.time)}`)),
    ),
  );
}

addEventListener("beforeprint", () => {
  const head = make(
    "thead",
    make(
      "tr",
      ["Namespace", "Owners", "Budget", "Notes"].map((title) => make("th", title)),
    ),
  );
  const body = make("tbody");
  for (const entry of all) if (!kept || kept.has(entry)) body.append(printedRow(entry));
  const title = Object.assign(make("h2", kept ? byId("count").textContent : "Every namespace"), {
    id: "printed-title",
  });
  byId("printed").replaceChildren(title, make("table", head, body));
});
addEventListener("afterprint", () => byId("printed").replaceChildren());

byId("search").oninput = byId("filter").onchange = search;
byId("search").onkeydown = (event) => {
  if (event.key !== "ArrowDown" && event.key !== "Enter") return;
  event.preventDefault();
  choose(chosen);
};
byId("unfold").onclick = () => {
  unfolded = new Set(all);
  layOut();
};
byId("fold").onclick = () => {
  unfolded = new Set();
  layOut();
};
byId("details").onkeydown = (event) => (event.key === "Escape" ? choose(chosen) : undefined);
byId("close").onclick = () => byId("sheet").close();
byId("sheet").onclick = (event) => (event.target === byId("sheet") ? byId("sheet").close() : undefined);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  byId("search").focus();
});
addEventListener("scroll", paint, { passive: true });
addEventListener("resize", paint);
matchMedia("(max-width: 70rem)").onchange = () => showDetails({ open: false });

drawOverview();
unfoldFirstLevels();
search();
