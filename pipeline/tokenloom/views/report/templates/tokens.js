// The table of tokens. All rows are kept as arrays, and only one page of them is in the document.
"use strict";
const PAGE = 50;
const [ID, TEXT, KIND, SCRIPT, COUNT, GROUP, DOCUMENTS, SUSPECT] = Array(8).keys();
const BASES = { [COUNT]: 8, [DOCUMENTS]: 9 };
const NUMBERS = [ID, COUNT, DOCUMENTS];
const CHOICES = { kind: KIND, script: SCRIPT, group: GROUP, suspect: SUSPECT };
const part = (name) => document.getElementById(`tokens-${name}`);
const marks = JSON.parse(part("table").dataset.marks);
const headings = [...part("table").tHead.rows[0].cells];
const whole = (number) => number.toLocaleString("en");
let all = [], sorted = [], shown = [], start = 0, column = SUSPECT, falling = false;

async function load() {
  const chosen = part("list").selectedOptions[0];
  part("table").ariaBusy = "true";
  const binary = atob(chosen.dataset.rows), bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const text = await new Response(stream).text();
  if (!chosen.selected) return;
  all = text.split("\n").map((line) => line.split("\t"));
  for (const row of all) for (const at of NUMBERS) row[at] = row[at] ? Number(row[at]) : -1;
  for (const [name, at] of Object.entries(CHOICES)) {
    const values = new Set(), select = part(name), before = select.value;
    for (const row of all) if (row[at]) values.add(row[at]);
    select.length = 1;
    for (const value of [...values].sort()) select.add(new Option(value, value));
    select.value = values.has(before) ? before : "";
  }
  part("legend").textContent = chosen.dataset.legend;
  sort();
  part("table").ariaBusy = "false";
}

function sort() {
  const sign = falling ? -1 : 1, at = column;
  if (at === SUSPECT) sorted = falling ? all.toReversed() : all; // as they were written
  else sorted = all.toSorted((a, b) => (a[at] < b[at] ? -sign : a[at] > b[at] ? sign : a[ID] - b[ID]));
  headings.forEach((heading, place) => {
    heading.ariaSort = place !== at ? null : falling ? "descending" : "ascending";
  });
  filter();
}

function filter() {
  const typed = part("text").value.replaceAll(" ", "␣");
  let matches = (text) => text.includes(typed);
  try {
    if (part("regex").checked) matches = RegExp.prototype.test.bind(new RegExp(typed, "u"));
  } catch {
    shown = [];
    show(0);
    part("status").textContent = "That is not a regular expression.";
    return;
  }
  const wanted = Object.entries(CHOICES).map(([name, at]) => [at, part(name).value]).filter((each) => each[1]);
  shown = sorted.filter((row) => matches(row[TEXT]) && wanted.every(([at, value]) => row[at] === value));
  show(0);
}

function show(first) {
  start = first;
  const body = part("table").tBodies[0], rows = shown.slice(start, start + PAGE);
  body.replaceChildren();
  for (const row of rows) {
    const line = body.insertRow();
    for (let at = ID; at <= SUSPECT; at++) {
      let text = row[at];
      if (at in BASES) text = text < 0 ? "" : (marks[row[BASES[at]]] ?? "") + whole(text);
      line.insertCell().appendChild(document.createElement("bdi")).textContent = text;
    }
  }
  part("status").textContent = rows.length
    ? `${whole(start + 1)} to ${whole(start + rows.length)} of ${whole(shown.length)}`
    : "No token matches.";
  part("previous").disabled = start === 0;
  part("next").disabled = start + PAGE >= shown.length;
}

headings.forEach((heading, at) => {
  heading.firstElementChild.onclick = () => {
    falling = at === column && !falling;
    column = at;
    sort();
  };
});
for (const name of ["text", "regex", ...Object.keys(CHOICES)]) part(name).oninput = filter;
part("list").onchange = load;
part("previous").onclick = () => show(start - PAGE);
part("next").onclick = () => show(start + PAGE);
load();
