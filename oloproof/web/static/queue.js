// The review queue. Content comes from the server or its collector, and only ever enters the page as text.
const WAIT_MS = 3000;
const PATIENCE_MS = 60000;
// A case must be on the screen this long before it takes an answer, so a double press answers once.
const DWELL_MS = 500;
// After a key that did nothing, shortcuts rest this long: someone may be typing a sentence.
const TYPING_MS = 1200;

const part = (id) => document.getElementById(id);
const queue = part("queue");
const note = part("note");
const choices = [...queue.querySelectorAll("[data-choice]")];
const shortcuts = [...queue.querySelectorAll("[aria-keyshortcuts]")];
let turn, timer;
let typingUntil = 0;
// N was pressed with no note field to take the text, so no key is a shortcut until Enter or Escape.
let isDictating = false;

// A note stays in this tab's storage until the workspace has it, so a failed save or a reload keeps it.
const draftName = (position) => `note:${queue.dataset.api}/${position}`;
note?.addEventListener("input", () => turn?.case && sessionStorage.setItem(draftName(turn.case.position), note.value));

class Refused extends Error {
  constructor(problem) {
    super(problem.error_description);
    this.code = problem.error;
  }
}

async function ask(url, options, ifUnreached) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  let reply, body;
  try {
    reply = await fetch(url, { redirect: "error", signal, ...options });
    body = await reply.json();
  } catch {
    throw new Error(ifUnreached);
  }
  if (!reply.ok) throw new Refused(body);
  return body;
}

async function tell(action, body = {}) {
  const headers = { "content-type": "application/json", "x-csrf-token": queue.dataset.csrf };
  const options = { method: "POST", headers, body: JSON.stringify(body) };
  try {
    return await ask(`${queue.dataset.api}/${action}`, options, "The server did not answer.");
  } catch (error) {
    if (error.code === "unauthorized") location.reload(); // which leads to signing in
    if (!["closed", "not_yours"].includes(error.code)) throw error;
    return { ...(await tell("turn")), lost: `That was not recorded. ${error.message}` };
  }
}

async function fetchCase({ url, ticket, exhibit }) {
  if (exhibit) return exhibit;
  if (!url) throw new Refused({ error: "erased", error_description: "Its content has been erased." });
  return ask(
    url,
    { headers: { authorization: `Bearer ${ticket}` }, credentials: "omit" },
    `Your browser cannot reach the collector at ${new URL(url).origin}. Check that ` +
      "“oloproof collect” is running for this workspace, and that you are on its network.",
  );
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function card({ title, entries }) {
  const made = element("article", "card padded part", element("h2", "", title));
  for (const [name, text] of entries) {
    if (name) made.append(element("h3", "", name));
    made.append(Object.assign(element("p", "text", text), { dir: "auto" }));
  }
  return made;
}

function fileCard([name, src]) {
  const shown = src.startsWith("data:image/") ? Object.assign(element("img", ""), { src, alt: name })
    : src.startsWith("data:audio/") ? Object.assign(element("audio", ""), { src, controls: true })
    : Object.assign(element("a", "", "Save the file"), { href: src.replace(/^[^,]*/, "data:application/pdf;base64"), download: name });
  return element("article", "card padded part", element("h2", "", name), shown);
}

function allow(...ids) {
  for (const button of [...choices, part("retry")]) button.disabled = !ids.includes(button.id);
  part("retry").hidden = !ids.includes("retry");
  part("undo").disabled = !turn?.last;
  queue.ariaBusy = false;
}

function showMessage(title, text) {
  part("case").hidden = true;
  part("message").hidden = false;
  part("message").querySelector("h2").textContent = title;
  part("message").querySelector("p").textContent = text;
  part("onward").hidden = !turn?.progress.closed;
}

function showCase({ question, given, output, second, sources, absent, files = [] }) {
  part("question").textContent = question ?? "No rubric is at hand. Ask your team what this criterion means.";
  part("absent").textContent = `Withheld or erased, though the judge may have read it: the ${absent.join(" and the ")}.`;
  part("absent").hidden = !absent.length;
  part("given").replaceChildren(...given.map(card), ...files.map(fileCard));
  part("output").replaceChildren(...[output, second].filter(Boolean).map(card));
  part("sources").replaceChildren(...sources.map(card));
  part("message").hidden = true;
  part("case").hidden = false;
  part("case").classList.add("arrived");
  scrollTo(0, 0);
}

const titleOf = (choice) => part(choice).dataset.title;

function showProgress(said) {
  const { size, labelled, skipped, closed } = turn.progress;
  const skips = skipped ? ` · ${skipped} skipped` : "";
  const last = turn.last ? `Your last answer: ${titleOf(turn.last.choice)}.` : "A skipped case counts as missing.";
  Object.assign(queue.querySelector("progress"), { max: size, value: labelled + skipped });
  part("count").textContent = `${labelled + skipped} of ${size} done · ${turn.yours} by you${skips}`;
  part("said").textContent = turn.lost ?? said ?? last;
  part("bar").hidden = closed;
}

function showRest() {
  const { size, labelled, skipped, closed } = turn.progress;
  if (closed) {
    const thanks = turn.yours ? ` You answered ${turn.yours}. Thank you.` : "";
    showMessage("The sample is closed", `${turn.lost ?? ""} ${labelled} of ${size} cases have a label.${thanks}`);
  } else {
    const left = size - labelled - skipped;
    const held = left === 1 ? "Another reviewer has the last case" : `Other reviewers have the last ${left} cases`;
    showMessage("Nothing is left for you", `${held}. You can leave; if one is abandoned, it will appear here.`);
    timer = setTimeout(() => step("turn"), WAIT_MS);
  }
  allow();
}

function confirmClosing(choice) {
  const dialog = part("closing");
  dialog.querySelector("span").textContent = titleOf(choice);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "close")));
}

// Only the workspace knows which answer is the last, since other reviewers are answering too.
async function save(answer) {
  try {
    return await tell("answers", { ...answer, may_close: false });
  } catch (error) {
    if (error.code !== "would_close") throw error;
  }
  if (await confirmClosing(answer.choice)) return tell("answers", answer);
  return { ...(await tell("turn")), lost: "That was not saved, and the sample is still open." };
}

async function step(action, body, said) {
  clearTimeout(timer);
  queue.ariaBusy = true;
  for (const button of [...choices, ...shortcuts]) button.disabled = true;
  part("case").classList.remove("arrived");
  if (note) note.disabled = true;
  let trouble = action === "turn" ? "The queue cannot be opened" : "That may not have been saved";
  // Until the workspace replies it is not known which answer is the last, so there is none to undo.
  turn = undefined;
  try {
    turn = await (action === "answers" ? save(body) : tell(action, body));
    trouble = "This case cannot be shown";
    if (action === "answers" && !turn.lost) sessionStorage.removeItem(draftName(body.position));
    if (note) note.value = turn.case ? (sessionStorage.getItem(draftName(turn.case.position)) ?? turn.case.note) : "";
    showProgress(said);
    if (!turn.case) return showRest();
    showCase(await fetchCase(turn.case));
    await new Promise((resolve) => setTimeout(resolve, DWELL_MS));
    if (note) note.disabled = false;
    allow(...choices.map((button) => button.id));
  } catch (error) {
    const erased = error.code === "erased";
    showMessage(trouble, error.message + (erased ? " Skip it to go on." : ""));
    allow(erased ? "skip" : "retry");
  }
}

for (const button of choices) {
  button.onclick = () => step("answers", { position: turn.case.position, choice: button.id, note: note?.value ?? "" });
}
part("undo").onclick = () =>
  step("undo", { position: turn.last.position }, `Undone: you had answered ${titleOf(turn.last.choice)}.`);
// A page's Content-Security-Policy names the collector, and an owner may have changed that since.
part("retry").onclick = () => location.reload();
// After a click, Space should scroll the next case, and not press the same button again.
part("bar").addEventListener("click", (event) => {
  event.target.closest("button")?.blur();
  dictate(false);
});

function dictate(isOn) {
  isDictating = isOn;
  typingUntil = 0;
  part("paused").hidden = !isOn;
}

function press(event, key) {
  const isTyping = performance.now() < typingUntil;
  const button = shortcuts.find((one) => one.ariaKeyShortcuts.toLowerCase() === key && !one.disabled);
  if (key === "n" && !isTyping) {
    event.preventDefault();
    if (note && !note.disabled) note.focus();
    else dictate(true);
  } else if (button && !isTyping) {
    button.click();
  } else if (isTyping || key !== " ") {
    typingUntil = performance.now() + TYPING_MS;
  }
}

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const ends = ["enter", "escape"].includes(key) && !event.isComposing;
  if (part("closing").open || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === note) {
    if (ends) note.blur();
  } else if (ends) {
    dictate(false);
  } else if (!isDictating && key.length === 1) {
    press(event, key);
  }
});

step("turn");
