// The list of cases: search, filter and paging. Text only ever enters the page as text.
"use strict";
const PAGE = 25;
const [data, search, filter, list, count, more] =
  ["entries", "search", "filter", "list", "count", "more"].map((id) => document.getElementById(id));
const entries = JSON.parse(data.textContent);
let found = entries;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function block(title, text, verdicts = []) {
  const lines = verdicts.map(([tone, words]) => make("p", `judged small ${tone}`, words));
  return make("div", "", make("h4", "", title), make("pre", "", text), ...lines);
}

function drawn(entry, open) {
  const tags = entry.tags.map(([tone, words]) => make("span", `badge ${tone}`, words));
  const preview = make("span", "preview quiet", (entry.given[0]?.[1] ?? "").slice(0, 200).replaceAll("\n", " · "));
  const given = entry.given.map(([title, text]) => block(title, text));
  const sides = entry.sides.map((side) => block(side.title, side.output, side.verdicts));
  const element = make(
    "details", "case",
    make("summary", "", make("b", "", entry.id), ...tags, preview),
    make("div", "columns", ...given),
    make("div", "columns", ...sides),
  );
  element.open = open;
  return element;
}

function showMore() {
  const start = list.children.length;
  list.append(...found.slice(start, start + PAGE).map((entry, at) => drawn(entry, start + at < 2)));
  const [shown, all] = [list.children.length, found.length].map((n) => n.toLocaleString("en"));
  count.textContent = found.length ? `Showing ${shown} of ${all}.` : "No case matches.";
  list.hidden = !found.length;
  more.hidden = list.children.length === found.length;
}

function searchable(entry) {
  const sides = entry.sides.flatMap((side) => [side.output, ...side.verdicts.map((v) => v[1])]);
  return [entry.id, ...entry.given.map((pair) => pair[1]), ...sides].join("\n").toLowerCase();
}

function refresh() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  found = entries.filter(
    (entry) =>
      (!filter.value || entry.tags.some((tag) => tag[1] === filter.value)) &&
      words.every((word) => (entry.text ??= searchable(entry)).includes(word)),
  );
  list.replaceChildren();
  showMore();
}

const tallies = new Map();
for (const [, words] of entries.flatMap((entry) => entry.tags)) {
  tallies.set(words, (tallies.get(words) ?? 0) + 1);
}
for (const [words, n] of tallies) filter.add(new Option(`${words} (${n})`, words));
search.addEventListener("input", refresh);
filter.addEventListener("change", refresh);
more.addEventListener("click", showMore);
refresh();
