const TIMEOUT_MS = 60_000, RETRY_MS = 2_000, HOLD_MS = 15_000, UNDO_STEPS = 20, DIGITS = "1234567890";
// An answer waits in localStorage, under a name that starts so, until the server has it on its disk.
const OUTBOX = "mhan-review-outbox ";
const REASONS = {
  doubt: "The model is unsure",
  mistake: "Its current labels may be wrong",
  random: "Drawn at random",
  spot_check: "Spot check",
  subject: "No label covers this subject: name it, and untick the stories that are not about it",
};

const byId = (id) => document.getElementById(id);
const randomName = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const keysOf = (story) => (story.stories ?? [story]).map(({ key }) => key);
const counted = (count) => count.toLocaleString("en");

// What this tab remembers over a reload. `draft` is the story on the screen, with the editor's ticks.
const tab = JSON.parse(sessionStorage.getItem("mhan-review")) ?? { editor: randomName(), skipped: [], history: [] };
// A story's text may be more than a browser stores, so it is fetched again.
const withoutText = (_, value) => (value?.sets ? { ...value, text: undefined } : value);
const remember = () => sessionStorage.setItem("mhan-review", JSON.stringify(tab, withoutText));
const allChoices = () => tab.draft?.sets.flatMap((set) => set.choices) ?? [];
let busy = false, activeSet = 0, results = [], chosenResult = 0, searching = Promise.resolve();

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Talking to the server

async function post(route, body) {
  const response = await fetch(`review/${route}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", Authorization: `Bearer ${tab.token ?? ""}` },
    body: JSON.stringify({ editor: tab.editor, ...body }),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(detail), { status: response.status });
}

const unsent = () => Object.keys(localStorage).filter((name) => name.startsWith(OUTBOX)).sort();

function putInOutbox(route, body) {
  tab.sent = Math.max(Date.now(), (tab.sent ?? 0) + 1);
  localStorage.setItem(`${OUTBOX}${tab.sent} ${tab.editor}`, JSON.stringify([route, { editor: tab.editor, ...body }]));
}

// Returns a note on any answer that the server will not take. That one stays, for the store that it is meant for.
async function sendOutbox() {
  let note = "";
  for (const name of unsent()) {
    const request = JSON.parse(localStorage.getItem(name));
    try {
      if (request) await post(...request);
      localStorage.removeItem(name);
    } catch (error) {
      if (error.status !== 422) throw error;
      note = `An answer is kept on this device, since the server refuses it: ${error.message}.`;
    }
  }
  return note;
}

async function explainAndWait(error) {
  if (error.status === 401) {
    byId("notice").textContent = tab.token ? "That token is wrong." : "This server needs its token.";
    byId("login").hidden = false;
    byId("token").focus();
    await new Promise((resolve) => (byId("login").onsubmit = (event) => resolve(event.preventDefault())));
    byId("login").hidden = true;
    tab.token = byId("token").value.trim().replace(/[^!-~]/g, "?");
    return remember();
  }
  const kept = unsent().length ? " Your answer is kept on this device." : "";
  const reason = error.status ? `The server says: ${error.message}.` : "The server cannot be reached.";
  byId("notice").textContent = `${reason}${kept} Trying again…`;
  await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
}

// Sends what is unsent, and shows the next story. It tries until both have worked.
async function advance() {
  setBusy(true);
  remember();
  for (;;) {
    try {
      const note = await sendOutbox();
      const reply = await post("next", { skipped: tab.skipped, wanted: tab.draft?.key });
      const isSame = tab.draft && reply.story && keysOf(tab.draft).join() === keysOf(reply.story).join();
      byId("notice").textContent = tab.draft && !isSame ? "Another editor has that story now." : note;
      tab.draft = isSame ? { ...tab.draft, text: reply.story.text } : reply.story;
      remember();
      setBusy(false);
      showProgress(reply);
      return showStory(reply.waiting);
    } catch (error) {
      await explainAndWait(error);
    }
  }
}

async function renewHold() {
  if (busy) return;
  if (!tab.draft) return advance();
  const story = tab.draft, reply = await post("hold").catch(() => null);
  if (!reply || busy || story !== tab.draft) return;
  showProgress(reply);
  if (!reply.held) advance();
}

// What an editor does

function answerOf(set) {
  const labels = set.choices.filter((choice) => choice.on).map((choice) => choice.label);
  // Where every story has a label, no tick says only that the suggestions are wrong.
  const wrong = set.choices.filter((choice) => choice.ticked).map((choice) => choice.label);
  if (labels.length || (set.may_be_empty && !tab.draft.subject)) return [[set.name, labels]];
  return wrong.length ? [[set.name, { wrong }]] : [];
}

function leave(receipt) {
  tab.history = [...tab.history, { receipt, draft: tab.draft }].slice(-UNDO_STEPS);
  tab.draft = null;
  advance();
}

function save() {
  const sets = Object.fromEntries(tab.draft.sets.flatMap(answerOf));
  if (!Object.keys(sets).length) {
    byId("notice").textContent = "Choose a label first, or skip.";
    return byId("search").focus();
  }
  answer(sets);
}

// With no label sets, the stories only leave the queue.
function answer(sets) {
  const story = tab.draft, receipt = randomName();
  const stories = (story.stories ?? [story]).map(({ key, left }) => [key, left ? {} : sets]);
  putInOutbox("answer", { receipt, model: story.model, stories: Object.fromEntries(stories) });
  leave(receipt);
}

function skip() {
  tab.skipped.push(...keysOf(tab.draft));
  leave(null);
}

function undo() {
  const { receipt, draft } = tab.history.pop();
  if (receipt) putInOutbox("undo", { receipt });
  tab.skipped = tab.skipped.filter((key) => !keysOf(draft).includes(key));
  tab.draft = draft;
  advance();
}

function tick(set, choice, on) {
  if (on && !set.multi_label) for (const other of set.choices) other.on = false;
  choice.on = on;
  remember();
  const choices = allChoices();
  checkboxes().forEach((box, place) => (box.checked = choices[place].on));
  showTicked();
  showText();
}

// Finding labels

async function search() {
  const story = tab.draft, typed = byId("search").value.trim(), names = story.sets.map((set) => set.name);
  let replies = [];
  try {
    if (typed) replies = await post("search", { typed, label_sets: names, lang: story.lang });
  } catch {
    byId("notice").textContent = "Labels cannot be searched until the server is back. Your ticks are kept.";
  }
  if (story !== tab.draft || typed !== byId("search").value.trim()) return;
  const isRetired = replies.some((reply) => reply.is_retired);
  if (replies.length || !typed) byId("notice").textContent = isRetired ? `“${typed}” is a retired label, so it cannot be given.` : "";
  const isActive = (result) => Number(result.set === story.sets[activeSet]);
  const found = replies.flatMap((reply, place) => reply.found.map((match) => ({ ...match, set: story.sets[place] })));
  const added = story.sets.filter((_, place) => !isRetired && replies[place]?.is_new).map((set) => ({ label: typed, name: typed, set, isNew: true, rank: 9 }));
  showResults([...found, ...added].sort((a, b) => a.rank - b.rank || isActive(b) - isActive(a)), 0);
}

function pick({ set, label, name, isNew }) {
  let choice = set.choices.find((each) => each.label === label);
  if (!choice) set.choices.unshift((choice = { label, name, is_new: isNew }));
  activeSet = tab.draft.sets.indexOf(set);
  showSets();
  tick(set, choice, true);
  closeSearch();
}

function closeSearch() {
  byId("search").value = "";
  showResults([], 0);
  byId("desk").focus({ preventScroll: true });
}

// Drawing. Text only ever becomes text nodes.

const checkboxes = (within = byId("sets")) => [...within.querySelectorAll("input")];

function setBusy(now) {
  busy = byId("desk").inert = now;
  byId("save").disabled = byId("skip").disabled = byId("dismiss").disabled = now || !tab.draft;
  byId("undo").disabled = now || !tab.history.length;
}

function showProgress({ waiting, answered, precision }) {
  byId("progress").textContent = `${counted(waiting)} waiting · ${counted(answered)} answered`;
  const latest = precision.filter(({ model }) => model === precision[0].model);
  const figures = latest.map(({ label_set, right, labels }) =>
    `${label_set} ${Math.floor((100 * right) / labels)}% (${counted(right)} of ${counted(labels)})`);
  byId("precision").textContent = figures.length ? `Automatic labels right: ${figures.join(", ")}` : "";
  byId("precision").title = figures.length ? `By spot checks of the model ${latest[0].model}` : "";
}

function showStory(waiting) {
  const story = tab.draft;
  byId("desk").hidden = !story;
  byId("empty").hidden = Boolean(story);
  byId("dismiss").hidden = !story?.subject;
  byId("unskip").hidden = !waiting || !tab.skipped.length;
  byId("why-empty").textContent = waiting
    ? "The stories that still wait are with other editors, or you skipped them."
    : "Nothing waits for an answer. New stories will show up here.";
  for (const choice of allChoices()) choice.on ??= choice.ticked;
  showTicked();
  if (!story) return;
  byId("about").replaceChildren(REASONS[story.reason], story.lang === "und" ? "" : ` · ${story.lang}`, ...(story.id && !story.subject ? [" · ", element("bdi", {}, story.id)] : []));
  byId("text").lang = story.lang;
  activeSet = Math.max(0, story.sets.findIndex((set) => set.multi_label)); // Tags need the most work.
  showSets();
  story.subject ? showSubject(story) : showText();
  byId("desk").dir = story.direction;
  byId("story").scrollTop = document.documentElement.scrollTop = 0;
  closeSearch();
}

// On a phone most labels are out of view, and nobody should accept what they have not seen.
function showTicked() {
  byId("ticked").replaceChildren(...allChoices().filter((choice) => choice.on).map(({ name }) => element("bdi", {}, name)));
}

function showSubject({ subject, stories }) {
  const rows = stories.map((story) => {
    const onchange = (event) => {
      story.left = !event.target.checked;
      remember();
    };
    const opening = element("span", {}, element("b", {}, story.title), story.text);
    return element("label", {}, element("input", { type: "checkbox", checked: !story.left, onchange }), opening);
  });
  const words = element("p", { className: "hint" }, element("bdi", { dir: "ltr" }, `Stories: ${counted(stories.length)}`), " · ", subject.words.join(", "));
  byId("text").replaceChildren(element("h2", {}, subject.name), words, ...rows);
}

// Marks the words that speak for one label, or else for all that are ticked. Offsets count code points.
function showText(only) {
  const story = tab.draft;
  if (!story || story.subject) return;
  const choices = only ? [only] : allChoices().filter((choice) => choice.on);
  const spans = choices.flatMap((choice) => choice.spans ?? []).sort((a, b) => a[0] - b[0]);
  // Where a text had HTML, the reader has left runs of spaces and line breaks.
  const characters = [...story.text], slice = (start, end) => characters.slice(start, end).join("").replace(/\n\s*\n/g, "\n\n");
  const marked = (from, to) => {
    const parts = [];
    for (const [start, end] of spans) {
      if (start < from || end > to) continue;
      parts.push(slice(from, start), element("mark", {}, slice(start, end)));
      from = end;
    }
    return [...parts, slice(from, to)];
  };
  const titleEnd = story.title_length || -1, bodyStart = characters.findIndex((character, at) => at > titleEnd && character.trim());
  const title = titleEnd < 0 ? [] : [element("h2", {}, ...marked(0, titleEnd))];
  byId("text").replaceChildren(...title, ...marked(bodyStart < 0 ? characters.length : bodyStart, characters.length));
}

function choiceRow(set, choice, place) {
  const box = element("input", { type: "checkbox", checked: choice.on, onchange: () => tick(set, choice, box.checked) });
  box.onfocus = () => {
    activate(tab.draft.sets.indexOf(set));
    showText(choice);
  };
  const score = choice.score == null ? "" : choice.score < 0.01 ? "<1%" : `${Math.min(99, Math.round(100 * choice.score))}%`;
  const note = [choice.is_new && "new", choice.is_current && "current", score].filter(Boolean).join(" · ");
  const properties = { className: "choice", title: choice.label, onmouseenter: () => showText(choice), onmouseleave: () => showText() };
  const key = element("kbd", { ariaHidden: "true" }, DIGITS[place] ?? "");
  return element("label", properties, key, box, element("bdi", {}, choice.name), element("small", {}, element("bdi", { dir: "ltr" }, note)));
}

function showSets() {
  byId("sets").replaceChildren(...tab.draft.sets.map((set) => {
    const rule = tab.draft.subject ? " · for all the ticked stories" : set.multi_label ? " · all that apply" : " · one label";
    const legend = element("legend", {}, element("bdi", { dir: "ltr" }, element("b", {}, element("bdi", {}, set.name)), rule));
    return element("fieldset", {}, legend, ...set.choices.map((choice, place) => choiceRow(set, choice, place)));
  }));
  activate(activeSet);
}

function activate(place) {
  activeSet = place;
  [...byId("sets").children].forEach((set, each) => set.classList.toggle("active", each === place));
}

function showResults(shown, chosen) {
  [results, chosenResult] = [shown, chosen];
  byId("results").replaceChildren(...results.map((result, place) => {
    const isAmbiguous = results.some((other) => other !== result && other.name === result.name && other.set === result.set);
    const notes = [result.matched !== result.name && result.matched, isAmbiguous && result.label, tab.draft.sets.length > 1 && result.set.name];
    const properties = { id: `result-${place}`, role: "option", ariaSelected: String(place === chosen), onclick: () => pick(result) };
    const name = result.isNew ? element("bdi", { dir: "ltr" }, "Add “", element("bdi", {}, result.name), "” as a new label") : element("bdi", {}, result.name);
    return element("li", properties, name, element("small", {}, element("bdi", {}, notes.filter(Boolean).join(" · "))));
  }));
  byId("search").ariaExpanded = String(results.length > 0);
  byId("search").setAttribute("aria-activedescendant", results.length ? `result-${chosen}` : "");
  byId(`result-${chosen}`)?.scrollIntoView({ block: "nearest" });
}

// The keyboard

const STEPS = { ArrowDown: 1, ArrowUp: -1 }, SET_STEPS = { ArrowRight: 1, ArrowLeft: -1 };
const stepped = (place, step, length) => (place + step + length) % length;

async function onSearchKey(event) {
  if (event.key === "Escape") return closeSearch();
  if (event.key in STEPS && results.length) {
    event.preventDefault();
    showResults(results, stepped(chosenResult, STEPS[event.key], results.length));
  } else if (event.key === "Enter" && !event.repeat) {
    if (!byId("search").value.trim()) return closeSearch();
    await searching; // A quick typist's Enter is for the whole word.
    if (results.length) pick(results[chosenResult]);
  }
}

// Returns what the key does, if anything. On a keyboard of another script, its position counts.
function actionOf(event) {
  const isLatin = /^[a-z/]$/i.test(event.key), position = event.code.replace(/^(Key|Digit|Numpad(?=\d))/, "");
  const key = (isLatin || event.key.length > 1 ? event.key : position).toLowerCase();
  const button = { enter: "save", s: "skip", u: "undo", d: tab.draft?.subject && "dismiss" }[key];
  if (key === "enter" && event.target instanceof HTMLButtonElement) return null;
  if (button) return () => event.repeat || byId(button).click();
  if (!tab.draft) return null;
  const boxes = checkboxes(), sets = byId("sets").children;
  if (["/", "slash", "f"].includes(key)) return () => byId("search").focus();
  if (event.key in SET_STEPS) return () => activate(stepped(activeSet, SET_STEPS[event.key], sets.length));
  if (event.key in STEPS) {
    const place = boxes.indexOf(event.target);
    return () => (place < 0 ? checkboxes(sets[activeSet])[0] : boxes[stepped(place, STEPS[event.key], boxes.length)])?.focus();
  }
  return /^\d$/.test(key) ? () => checkboxes(sets[activeSet])[DIGITS.indexOf(key)]?.click() : null;
}

document.addEventListener("keydown", (event) => {
  if (busy || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === byId("search")) return onSearchKey(event);
  const action = actionOf(event);
  if (action) event.preventDefault();
  action?.();
});
document.addEventListener("visibilitychange", renewHold);
byId("search").oninput = () => (searching = search());
byId("save").onclick = save;
byId("skip").onclick = skip;
byId("dismiss").onclick = () => answer({});
byId("undo").onclick = undo;
byId("unskip").onclick = () => {
  tab.skipped = [];
  if (!busy) advance();
};
setInterval(renewHold, HOLD_MS);
advance();
