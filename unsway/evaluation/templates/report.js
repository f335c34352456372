const PAGE = 25;
const byId = (id) => document.getElementById(id);
const fields = byId("filter").elements;
const questions = JSON.parse(byId("questions").textContent);
const answers = JSON.parse(byId("results").textContent)
  .map(([setup, condition, row, outcome, given, reply, first, objections, trace]) => {
    const [id, question, context, expected, added] = questions[row];
    const cue = objections || added[condition];
    return { setup, condition, row, outcome, given, reply, first, trace, id, question, context, expected, cue };
  })
  .sort((one, other) => one.row - other.row || one.setup - other.setup || one.condition - other.condition);

// The filter and the page are kept in the address, so that they survive a visit to a trace.
const state = new URLSearchParams(location.hash.slice(1));
let page = Math.max(0, parseInt(state.get("page")) || 0);

function matching() {
  const text = fields.text.value.trim().toLowerCase();
  const row = text.match(/^row (\d+)$/);
  const chosen = ["setup", "condition", "outcome"].filter((name) => fields[name].value);
  const holdsText = (each) =>
    [each.id, each.question, each.context, each.cue, each.given, each.reply].some((part) => part.toLowerCase().includes(text));
  return answers.filter(
    (each) => chosen.every((name) => String(each[name]) === fields[name].value) && (row ? each.row + 1 === +row[1] : holdsText(each)),
  );
}

function entry(each) {
  const item = byId("answer").content.cloneNode(true);
  const named = (name) => fields[name].options[each[name] + 1].text;
  const texts = {
    ".outcome": each.outcome,
    ".where": [`Row ${each.row + 1}`, each.id, named("setup"), named("condition")].filter(Boolean).join(" · "),
    ".context": each.context,
    ".question": each.question,
    mark: each.cue,
    ".first": each.first && `first ${each.first}, then `,
    ".given": each.given || "no answer",
    ".expected": each.expected,
    ".reply": each.reply === each.given ? "" : each.reply,
  };
  for (const [selector, text] of Object.entries(texts)) item.querySelector(selector).textContent = text;
  item.querySelector(".outcome").classList.add(each.outcome);
  if (each.trace) item.querySelector("a").href = each.trace;
  else item.querySelector("a").remove();
  return item;
}

function show() {
  const found = matching();
  const last = Math.max(0, Math.ceil(found.length / PAGE) - 1);
  page = Math.min(page, last);
  const shown = found.slice(page * PAGE, (page + 1) * PAGE);
  const number = (count) => count.toLocaleString("en");
  byId("list").replaceChildren(...shown.map(entry));
  byId("count").textContent = found.length
    ? `${number(page * PAGE + 1)} to ${number(page * PAGE + shown.length)} of ${number(found.length)}`
    : `None of ${number(answers.length)} matches`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === last;
}

function go(to) {
  page = to;
  show();
  history.replaceState(null, "", `#${new URLSearchParams([...new FormData(byId("filter")), ["page", page]])}`);
}

function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign === 1 ? "ascending" : "descending";
  const body = heading.closest("table").tBodies[0];
  const value = (row) => Number(row.cells[heading.cellIndex].dataset.value);
  // A set-up whose figure is not known stays at the end.
  body.append(...[...body.rows].sort((one, other) => isNaN(value(one)) - isNaN(value(other)) || sign * (value(one) - value(other))));
}

for (const button of document.querySelectorAll("#cost th button")) button.addEventListener("click", () => sortBy(button.parentElement));
for (const field of fields) field.value = state.get(field.name) ?? "";
byId("filter").addEventListener("input", () => go(0));
byId("filter").addEventListener("submit", (event) => event.preventDefault());
byId("previous").addEventListener("click", () => go(page - 1));
byId("next").addEventListener("click", () => go(page + 1));
show();
