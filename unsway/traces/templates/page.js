const byId = (id) => document.getElementById(id);
const inspector = byId("inspector");
const withAllDigits = (key, value, parsed) => (typeof value === "number" && parsed ? JSON.rawJSON(parsed.source) : value);
const ITEMS = "[data-open], [data-run]";
let shown = { run: "", open: "" };
let scrolledAtHome = 0;

// The open run and panel are kept in the address, so that the browser's Back works.
function go(change) {
  location.hash = new URLSearchParams({ ...shown, ...change });
  show();
}

async function show() {
  const address = location.hash;
  const state = new URLSearchParams(address.slice(1));
  const run = byId(state.get("run"))?.type === "application/zlib" ? state.get("run") : "";
  const html = run && run !== shown.run ? await unpacked(byId(run).textContent) : "";
  if (address !== location.hash) return;
  if (run !== shown.run) showRun(html);
  const open = byId(state.get("open"))?.content ? state.get("open") : "";
  if (open !== shown.open) showPanel(open);
  shown = { run, open };
}

function unpacked(text) {
  const bytes = new Blob([Uint8Array.from(atob(text), (each) => each.charCodeAt(0))]);
  return new Response(bytes.stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

function showRun(html) {
  if (!shown.run) scrolledAtHome = scrollY;
  byId("opened").lastElementChild.innerHTML = html; // its texts were escaped when it was made
  byId("opened").hidden = !html;
  byId("home").hidden = Boolean(html);
  byId("opened").querySelectorAll("[data-roving]").forEach(leaveOneTabStop);
  if (!html) byId("home").querySelector(`[data-run="${shown.run}"]`)?.focus();
  scrollTo(0, html ? 0 : scrolledAtHome);
}

function showPanel(id) {
  if (!id) return inspector.close();
  byId("inspected").replaceChildren(byId(id).content.cloneNode(true));
  for (const data of inspector.querySelectorAll(".json")) data.textContent = JSON.stringify(JSON.parse(data.textContent, withAllDigits), null, 1);
  if (!inspector.open) inspector.showModal();
  byId("close").focus();
  inspector.scrollTop = 0;
}

// A grid is one tab stop, and the arrow keys move within it.
function leaveOneTabStop(grid) {
  const items = [...grid.querySelectorAll(ITEMS)];
  const stop = items.find((item) => item === document.activeElement) ?? items.find((item) => !item.closest("[data-row]").hidden);
  for (const item of items) item.tabIndex = item === stop ? 0 : -1;
}

function move(item, down, right) {
  const grid = item.closest("[data-roving]");
  const rows = [...grid.querySelectorAll("[data-row]:not([hidden])")].map((row) => [...row.querySelectorAll(ITEMS)]).filter((row) => row.length);
  const place = rows.findIndex((row) => row.includes(item));
  const row = rows[place + down] ?? rows[place];
  row[Math.max(0, Math.min(rows[place].indexOf(item) + right, row.length - 1))].focus();
  leaveOneTabStop(grid);
}

function outlineHeard(event) {
  document.querySelectorAll(".cell.heard").forEach((cell) => cell.classList.remove("heard"));
  const heard = event.target.closest?.("[data-heard]")?.dataset.heard;
  for (const id of heard ? heard.split(" ") : []) byId(`${id}-cell`).classList.add("heard");
}

document.addEventListener("click", (event) => {
  const { open, run, jump } = event.target.closest(`${ITEMS}, [data-jump]`)?.dataset ?? {};
  const onBackdrop = event.target === inspector && event.clientX < inspector.getBoundingClientRect().left;
  if (open) go({ open });
  else if (run !== undefined) go({ run, open: "" });
  else if (jump) byId(jump).focus();
  else if (event.target.id === "back") history.back();
  else if (onBackdrop || event.target.id === "close") go({ open: "" });
});
inspector.addEventListener("cancel", () => go({ open: "" }));
document.addEventListener("keydown", (event) => {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (step && !event.altKey && event.target.matches(`[data-roving] :is(${ITEMS})`)) move(event.target, ...step);
  else if (event.target.matches("g[data-open]") && ["Enter", " "].includes(event.key)) go({ open: event.target.dataset.open });
  else return;
  event.preventDefault();
});
document.addEventListener("mouseover", outlineHeard);
document.addEventListener("focusin", outlineHeard);
addEventListener("hashchange", show);
document.querySelectorAll("[data-roving]").forEach(leaveOneTabStop);
show();
