const element = (id) => document.getElementById(id);
const [form, answer, problem, status, labelSet] = ["query", "answer", "problem", "status", "label-set"].map(element);
const WRONG_TOKEN = "That token is wrong.";
const PATIENCE_SECONDS = 60;
const RETRY_SECONDS = 3;
// The code of a language that was not recognised. A label set without a name may be called after it.
const UNDETERMINED = "und";

// The same request will fail again until the user changes something.
class Refusal extends Error {}

// Paths are relative, so the page also works under a proxy's prefix.
async function call(path, body, request = new AbortController()) {
  const token = element("token").value.trim();
  // The server's token is ASCII, and a header could not carry every other character.
  if (/[^!-~]/.test(token)) throw new Refusal(WRONG_TOKEN);
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${token}` };
  const late = new Error(`The server gave no answer in ${PATIENCE_SECONDS} seconds. Try again, or try a shorter text.`);
  const timer = setTimeout(() => request.abort(late), 1000 * PATIENCE_SECONDS);
  let response, text;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal: request.signal });
    text = await response.text();
  } catch {
    throw request.signal.reason ?? new Error("The server cannot be reached. Check that it is still running, and try again.");
  } finally {
    clearTimeout(timer);
  }
  if (response.ok) return text;
  if (response.status === 401) {
    element("token-field").hidden = false;
    throw new Refusal(token ? WRONG_TOKEN : "This server needs its token.");
  }
  const isOurs = response.headers.get("Content-Type") === "application/json";
  throw new Error((isOurs && JSON.parse(text).detail) || `The server answered ${response.status}.`);
}

// The browser knows the languages' names. It gives none for a code that is unknown or malformed.
function languageName(code, inLanguage = "en") {
  try {
    return new Intl.DisplayNames(inLanguage, { type: "language", fallback: "none" }).of(new Intl.Locale(code).language);
  } catch {
    return undefined;
  }
}

const letters = [..."abcdefghijklmnopqrstuvwxyz"];
const worldLanguages = letters
  .flatMap((first) => letters.map((second) => first + second))
  .filter((code) => languageName(code) && Intl.getCanonicalLocales(code)[0] === code);
let modelLanguages = [];
const offeredLanguages = () => [...new Set([...modelLanguages, ...worldLanguages])];

// A language may be typed as a code, or by its name in English, in itself or in the browser's language.
function chosenLanguage() {
  const typed = element("lang").value.trim();
  if (!typed) return null;
  const spellings = (code) => [code, ...["en", code, navigator.language].map((lang) => languageName(code, lang))];
  const isTyped = (name) => name?.toLowerCase() === typed.toLowerCase();
  const code = offeredLanguages().find((code) => spellings(code).some(isTyped));
  if (code || languageName(typed.replace("_", "-"))) return code ?? typed;
  throw new Refusal(`“${typed}” is not a language. Pick one from the list, or leave the field empty to detect it.`);
}

function offerChoices(model) {
  const labelSets = Object.entries(model.label_sets).map(([name, { labels, names }]) => {
    // A vocabulary's labels are ids, which say little.
    const some = `${labels.slice(0, 3).join(", ")}${labels.length > 3 ? ", …" : ""}`;
    const count = `${labels.length.toLocaleString("en")} label${labels.length === 1 ? "" : "s"}`;
    const text = `${name === UNDETERMINED ? "default" : name}: ${names ? count : some}`;
    return new Option(text, name, false, name === labelSet.value);
  });
  labelSet.replaceChildren(labelSet.options[0], ...labelSets);
  modelLanguages = Object.keys(model.languages).filter((code) => code !== UNDETERMINED);
  const languages = offeredLanguages().map((code) => new Option(code, languageName(code) ?? code));
  element("languages").replaceChildren(...languages);
}

let retry, loadingProblem;
// It keeps trying while the network or the server is down, and leaves any answer and its problems alone.
async function loadChoices() {
  clearTimeout(retry);
  let message = "";
  try {
    offerChoices(JSON.parse(await call("v1/model")));
  } catch (error) {
    message = error.message;
    clearTimeout(retry);
    if (!(error instanceof Refusal)) retry = setTimeout(loadChoices, 1000 * RETRY_SECONDS);
  }
  if (!latest && ["", loadingProblem].includes(problem.textContent)) problem.textContent = message;
  loadingProblem = message;
}

let latest;
// An answer belongs to the question as it was sent, so any change takes it away.
function forgetAnswer() {
  latest?.abort();
  latest = undefined;
  answer.replaceChildren();
  problem.textContent = status.textContent = "";
}

async function explain() {
  forgetAnswer();
  const request = (latest = new AbortController());
  status.textContent = "Working…";
  if (labelSet.length === 1) loadChoices();
  try {
    const documents = [{ title: element("title").value || null, text: element("text").value, lang: chosenLanguage() }];
    // The server has escaped the text, and the page's policy would run no script in it.
    answer.innerHTML = await call("cards", { documents, label_set: labelSet.value || null }, request);
  } catch (error) {
    if (request !== latest) return;
    problem.textContent = error.message;
  }
  status.textContent = "";
  // On a phone, the form fills the screen.
  const result = problem.textContent ? problem : answer;
  result.scrollIntoView({ block: "nearest" });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  explain();
});
form.addEventListener("input", forgetAnswer);
labelSet.addEventListener("change", () => element("text").value && form.requestSubmit());
element("token").addEventListener("change", loadChoices);
element("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
loadChoices();
