const element = (id) => document.getElementById(id);
const [form, answer, problem, labelSet] = ["query", "answer", "problem", "label-set"].map(element);

// Paths are relative, so the page also works under a proxy's prefix.
async function call(path, body) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${element("token").value}` };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  if (response.ok) return response;
  if (response.status === 401) {
    element("token-field").hidden = false;
    throw new Error("This server needs its token.");
  }
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.detail ?? `The server answered ${response.status}.`);
}

async function reporting(task) {
  problem.textContent = "";
  try {
    await task();
  } catch (error) {
    answer.replaceChildren();
    problem.textContent = error.message;
  }
}

async function offerChoices() {
  const model = await (await call("v1/model")).json();
  const labelSets = Object.entries(model.label_sets).map(([name, { labels }]) => {
    return new Option(`${name}: ${labels.slice(0, 3).join(", ")}${labels.length > 3 ? ", …" : ""}`, name);
  });
  labelSet.replaceChildren(labelSet.options[0], ...labelSets);
  element("languages").replaceChildren(...Object.keys(model.languages).map((lang) => new Option(lang)));
}

async function explain() {
  const documents = [{ text: element("text").value, lang: element("lang").value || null }];
  const response = await call("cards", { documents, label_set: labelSet.value || null });
  // The server has escaped the text, and the page's policy would run no script in it.
  answer.innerHTML = await response.text();
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (element("explain").disabled) return;
  answer.ariaBusy = element("explain").disabled = true;
  await reporting(explain);
  answer.ariaBusy = element("explain").disabled = false;
});
labelSet.addEventListener("change", () => element("text").value && form.requestSubmit());
element("token").addEventListener("change", () => reporting(offerChoices));
element("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
reporting(offerChoices);
