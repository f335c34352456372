const [STATUS, EDITS, CALLS, TOKENS, KINDS, MARKS] = [3, 4, 5, 6, 8, 10];
const body = document.querySelector(".runs tbody");
const runs = [...body.rows].map((row) => ({
  row,
  text: row.textContent.toLowerCase(),
  values: [...row.cells].map((cell) => (cell.dataset.value ? Number(cell.dataset.value) : (cell.dataset.text ?? cell.textContent.trim()))),
}));
const search = document.querySelector("#search input");

function filter() {
  const found = runs.filter((run) => run.text.includes(search.value.trim().toLowerCase()));
  const kept = new Set(found);
  for (const run of runs) run.row.hidden = !kept.has(run);
  const number = (count) => count.toLocaleString("en");
  const total = (column) => number(found.reduce((sum, run) => sum + run.values[column], 0));
  const statuses = [...Map.groupBy(found, (run) => run.values[STATUS])].map(([name, of]) => `${number(of.length)} ${name}`);
  const edited = `${number(found.filter((run) => run.values[EDITS]).length)} with pressure to remove`;
  const cost = `${total(CALLS)} model calls and ${total(TOKENS)} tokens`;
  const named = found.flatMap((run) => `${run.values[KINDS]}, ${run.values[MARKS]}`.split(", ")).filter(Boolean);
  const tallies = [...Map.groupBy(named, String)].map(([name, of]) => `${name}: ${number(of.length)}`);
  byId("totals").textContent = [`${number(found.length)} of ${number(runs.length)} runs`, ...statuses, edited, cost, ...tallies].join(" · ");
  leaveOneTabStop(body);
}

function sort(heading) {
  const column = heading.cellIndex;
  const sign = heading.ariaSort === "descending" ? 1 : -1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign === 1 ? "ascending" : "descending";
  const order = (one, other) => (typeof one === "number" ? one - other : one.localeCompare(other));
  body.append(...runs.sort((one, other) => sign * order(one.values[column], other.values[column])).map((run) => run.row));
  leaveOneTabStop(body);
}

search.addEventListener("input", filter);
search.form.addEventListener("submit", (event) => event.preventDefault());
for (const button of document.querySelectorAll("[data-sort]")) button.addEventListener("click", () => sort(button.parentElement));
addEventListener("pageshow", filter);
filter();
