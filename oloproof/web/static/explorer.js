// The case explorer: a list of cases beside the open one. Users' text only ever enters as text.
"use strict";
(() => {
  const PAGE = 50, PRINTED = 5000, FILTERS = ["show", "slice", "search", "sort"];
  const root = document.getElementById("explorer");
  const part = (name) => document.getElementById(`explorer-${name}`);
  const [list, detail, count, more, searchBox] = ["list", "detail", "count", "more", "search"].map(part);
  const data = JSON.parse(part("data").textContent);
  const offline = "subsets" in data, isGrid = root.classList.contains("grid");
  const oneAtATime = () => isGrid || matchMedia("(max-width: 60rem)").matches;

  // Where the cases come from: this file, or the server that sent the page.

  const rowsById = offline && new Map(data.rows.map((row, place) => [row[0], place]));
  const texts = [];
  const whole = (numbers = []) => numbers.map((n) => ({ ...data.shared[n], children: whole(data.shared[n].children) }));
  const textOf = (numbers = []) =>
    numbers.map((n) => data.shared[n]).map((p) => `${p.kind === "step" ? p.title : ""}\n${p.text?.join("") ?? ""}\n${textOf(p.children)}`).join("");

  function selected(query) {
    let places = [...data.rows.keys()];
    const ordering = data.orderings[query.sort.replace(/^-/, "")];
    if (ordering) places = [...new Set([...(query.sort[0] === "-" ? ordering.toReversed() : ordering), ...places])];
    for (const key of [query.show, query.slice].filter(Boolean)) {
      const members = new Set(data.subsets[key]);
      places = places.filter((place) => members.has(place));
    }
    for (const word of query.search.toLowerCase().split(/\s+/).filter(Boolean)) {
      places = places.filter((place) =>
        (texts[place] ??= `${data.rows[place][0]}\n${textOf(data.panels[place])}`.toLowerCase()).includes(word));
    }
    return places;
  }

  function fromFile(query, start = 0, size = PAGE) {
    const places = selected(query), place = query.case ? rowsById.get(query.case) : places[0];
    return {
      matching: places.length,
      rows: places.slice(start, start + size).map((one) => data.rows[one]),
      opened: place === undefined ? null : { row: data.rows[place], panels: whole(data.panels[place]) },
    };
  }

  async function fromServer(query, only, start = 0) {
    const reply = await fetch(`?${parameters({ ...query, only, start })}`, { redirect: "error" }).catch(() => null);
    if (!reply) throw new Error("The server did not answer. Check that it is running, and reload the page.");
    if (!reply.ok) throw new Error(`The server refused the request (${reply.status}). Reload the page to see why.`);
    return reply.json();
  }

  const load = async (only, start) => (offline ? fromFile(query, start) : fromServer(query, only, start));

  // The address holds the whole state, so that Back, reload and a copied link all work.

  const parameters = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  const address = (values) => `${offline ? "#" : "?"}${parameters(values)}`;

  function parsed(text = offline ? location.hash : location.search) {
    const given = new URLSearchParams(text.slice(1));
    return Object.fromEntries([...FILTERS, "case"].map((name) => [name, given.get(name) ?? ""]));
  }

  let query = parsed(), matching = 0;
  const turns = { rows: 0, case: 0 };

  function go(changes, { replace = false } = {}) {
    const next = { ...query, ...changes };
    // A notebook's sandboxed frame has no address of its own to change.
    if (location.protocol !== "about:") history[replace ? "replaceState" : "pushState"](null, "", address(next));
    return show(next);
  }

  // Drawing

  function make(tag, className, ...children) {
    const element = document.createElement(tag);
    if (className) element.className = className;
    for (const child of children) if (child) element.append(child);
    return element;
  }

  const badges = (tags = []) => tags.map(([tone, words]) => make("span", `badge ${tone}`, words));
  const line = (className, text) => text && Object.assign(make("span", `line ${className}`, text), { dir: "auto" });

  function drawRow([id, name, input, figures, runs]) {
    const link = make("a", "case");
    link.href = address({ ...query, case: id });
    link.dataset.id = id;
    const title = make("b", "", name || id), [[tags, output], [, before] = []] = runs;
    if (isGrid) {
      const cells = runs.map(([own, text], column) => {
        const cell = make("span", `cell ${own[0][0]}`, make("span", "tags", ...badges(own)), line("", text));
        cell.dataset.title = part("head").children[column + 1].textContent;
        return cell;
      });
      link.append(make("span", "", title, line("quiet", input)), ...cells);
    } else {
      const said = before && before !== output && before.length + output.length < 70 ? `${before} → ${output}` : output;
      const foot = make("span", "foot quiet", line("", said), /latency|cost/.test(query.sort) && make("span", "figures", figures));
      link.append(make("span", "tags", title, ...badges(tags)), line("", input), foot);
    }
    return link;
  }

  function drawMedia(src, name) {
    if (src.startsWith("data:image/")) return Object.assign(make("img"), { src, alt: name });
    if (src.startsWith("data:audio/")) return Object.assign(make("audio"), { src, controls: true });
    return Object.assign(make("a", "", "Save the file"), { href: src, download: name });
  }

  function drawPanel({ title, kind = "", tone = "", facts, tags, text, media, children = [], folded }) {
    const folds = folded !== undefined, panel = make(folds ? "details" : "div", `panel ${kind} ${tone}`);
    if (folds) panel.open = !folded;
    if (title || facts) {
      const words = [title && make("b", "", title), facts && make("span", "", facts), ...badges(tags)];
      panel.append(make(folds ? "summary" : "div", "heading", ...words));
    }
    if (text?.length) {
      const body = make("pre", "", ...text.map((stretch, place) => (place % 2 && stretch ? make("mark", "", stretch) : stretch)));
      body.dir = "auto";
      panel.append(body);
    }
    if (media) panel.append(drawMedia(media, title ?? "An image of the case"));
    for (const child of children) panel.append(drawPanel(child));
    return panel;
  }

  function drawCase(opened) {
    detail.hidden = !opened;
    root.classList.toggle("reading", Boolean(opened && query.case));
    if (!opened) return;
    const [id, name, , , runs] = opened.row;
    detail.dataset.id = id;
    part("title").replaceChildren(make("h3", "", name || id), ...(isGrid ? [] : badges(runs[0][0])));
    part("panels").replaceChildren(...(opened.panels ?? []).map(drawPanel));
    detail.scrollTop = 0;
  }

  const rowOf = (id) => [...list.children].find((row) => row.dataset.id === id);

  function markOpenRow() {
    const current = rowOf(query.case || detail.dataset.id) ?? list.firstElementChild;
    for (const row of list.children) {
      row.ariaCurrent = row.dataset.id === detail.dataset.id ? "true" : null;
      row.tabIndex = row === current ? 0 : -1; // Tab leaves the list, and the arrows move within it
    }
  }

  function drawRows(answer, { add = false } = {}) {
    matching = answer.matching;
    if (!add) list.replaceChildren();
    for (const row of answer.rows) list.append(drawRow(row));
    const [shown, all] = [list.children.length, matching].map((n) => n.toLocaleString("en"));
    count.textContent = matching ? `Showing ${shown} of ${all}.` : "No case matches.";
    more.hidden = list.children.length >= matching;
    markOpenRow();
  }

  function drawControls() {
    if (searchBox.value !== query.search) searchBox.value = query.search;
    for (const select of root.querySelectorAll("select")) {
      select.value = query[select.name];
      if (select.selectedIndex < 0) select.value = "";
    }
    for (const chip of root.querySelectorAll(".chip")) chip.ariaPressed = String(chip.value === query.show);
  }

  async function guarded(work) {
    root.ariaBusy = "true";
    try {
      await work();
      part("problem").hidden = true;
    } catch (error) {
      Object.assign(part("problem"), { hidden: false, textContent: error.message });
    }
    root.ariaBusy = null;
  }

  // An answer that a later request has overtaken is dropped.
  function show(next, refilter = FILTERS.some((name) => next[name] !== query[name])) {
    const left = query.case;
    query = next;
    drawControls();
    const mine = { case: ++turns.case, rows: refilter ? ++turns.rows : null };
    return guarded(async () => {
      const wanted = refilter || !query.case;
      const answer = await load(wanted ? "page" : "case");
      if (mine.case === turns.case) drawCase(answer.opened);
      if (mine.rows === turns.rows) {
        drawRows(answer);
        list.parentElement.scrollTop = 0;
      }
      markOpenRow();
      if (!oneAtATime() || mine.case !== turns.case) return;
      if (query.case) {
        detail.focus({ preventScroll: true });
        detail.scrollIntoView();
      } else if (left && !refilter) rowOf(left)?.focus();
    });
  }

  const showMore = () => guarded(async () => {
    const [turn, start] = [turns.rows, list.children.length], answer = await load("rows", start);
    if (turn === turns.rows && start === list.children.length) drawRows(answer, { add: true });
  });

  async function step(by) {
    const open = oneAtATime() && !query.case ? null : rowOf(query.case || detail.dataset.id);
    if (by > 0 && open === list.lastElementChild && !more.hidden) await showMore();
    const row = open ? (by > 0 ? open.nextElementSibling : open.previousElementSibling) : list.firstElementChild;
    if (!row) return;
    if (!oneAtATime()) row.focus();
    go({ case: row.dataset.id }, { replace: Boolean(query.case) });
  }

  // Mouse and keyboard

  document.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    const link = event.target.closest("a"), chip = event.target.closest(".chip");
    if (chip) return go({ show: chip.value, case: "" });
    if (link?.matches(".case")) go({ case: link.dataset.id });
    else if (offline && link?.getAttribute("href").startsWith("#")) {
      root.scrollIntoView();
      go(parsed(link.getAttribute("href")));
    } else return;
    event.preventDefault();
  });
  root.addEventListener("change", ({ target }) => target.matches("select") && go({ [target.name]: target.value, case: "" }));
  let typing;
  searchBox.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => go({ search: searchBox.value, case: "" }, { replace: Boolean(query.search) }), 120);
  });
  more.addEventListener("click", showMore);
  // In a report on a phone, an endless list would hide what follows it.
  new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && !(offline && oneAtATime()) && showMore()).observe(more);
  part("back").addEventListener("click", () => go({ case: "" }));
  part("previous").addEventListener("click", () => step(-1));
  part("next").addEventListener("click", () => step(1));
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { key, target } = event, inList = list.contains(target);
    if (target === searchBox && (key === "ArrowDown" || key === "Enter")) list.firstElementChild?.focus();
    else if (target.matches("input, select, textarea")) return;
    else if (key === "/") searchBox.focus();
    else if (inList && oneAtATime() && /^Arrow(Up|Down)$/.test(key)) (key === "ArrowUp" ? target.previousElementSibling : target.nextElementSibling)?.focus();
    else if (key === "j" || (inList && key === "ArrowDown")) step(1);
    else if (key === "k" || (inList && key === "ArrowUp")) step(-1);
    else if (key === "Escape" && query.case && oneAtATime()) go({ case: "" });
    else return;
    event.preventDefault();
  });
  addEventListener("popstate", () => show(parsed()));

  const first = offline ? fromFile(query) : data;
  drawControls();
  drawCase(first.opened);
  drawRows(first);
  if (query.case && !oneAtATime()) rowOf(query.case)?.scrollIntoView({ block: "nearest" });

  if (offline) {
    addEventListener("beforeprint", () => drawRows(fromFile(query, 0, PRINTED)));
    addEventListener("afterprint", () => drawRows(fromFile(query)));
    if (Object.values(query).some(Boolean)) root.scrollIntoView();
  } else if (!root.dataset.live) fromServer({}, "index").catch(() => null); // the first search then need not wait
})();
