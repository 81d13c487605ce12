const page = document.querySelector("#page"), dialog = document.querySelector("dialog");
const { query, mostBytes } = page.dataset;

// Talking to the server

function say(text) {
  if (!page.classList.contains("expired")) document.querySelector("#message").textContent = text;
}

function expire() {
  say("The server has stopped or restarted. Reload this page.");
  page.classList.add("expired");
  dialog.close();
}
addEventListener("connection_lost", expire);

// The browser's Back button can bring up a copy of the page that the server has forgotten.
if (performance.getEntriesByType("navigation")[0]?.type === "back_forward") location.reload();
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// Gives the server's answer as a Blob, or else null and a message.
async function ask(address, waiting, options) {
  const slow = setTimeout(say, 400, waiting);
  const response = await fetch(address, options).catch(() => null);
  clearTimeout(slow);
  if (!response || response.status === 404) expire();
  else say(response.ok ? "" : `That failed: ${response.statusText}.`);
  return response?.ok ? response.blob() : null;
}

async function upload(file) {
  if (!file) return;
  const readable = await file.slice(0, 1).arrayBuffer().catch(() => null);
  if (!readable) return say(`${file.name} cannot be opened. Is it a folder?`);
  // One byte over the limit is enough for the server to refuse the file in its own words.
  const body = file.slice(0, Number(mostBytes) + 1);
  const address = `table${query}&name=${encodeURIComponent(file.name)}`;
  await ask(address, "Sending the table…", { method: "POST", body });
}

document.querySelector("#chooser input").addEventListener("change", ({ target }) => {
  upload(target.files[0]);
  target.value = "";
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  upload(event.dataTransfer.files[0]);
});

// Left to itself, a link would save an error page as the file, or fail in silence.
for (const link of document.querySelectorAll("a[download]")) {
  link.addEventListener("click", async (event) => {
    event.preventDefault();
    const file = await ask(link.href, `Making ${link.download}, once the run has ended…`);
    if (!file) return;
    const href = URL.createObjectURL(file);
    Object.assign(document.createElement("a"), { href, download: link.download }).click();
    setTimeout(URL.revokeObjectURL, 60_000, href);
  });
}

document.querySelector("#show-python").addEventListener("click", async () => {
  const script = await ask(`run.py${query}`, "Making the script, once the run has ended…");
  if (!script) return;
  dialog.querySelector("pre").textContent = await script.text();
  dialog.showModal();
});

// What Bokeh's widgets lack for the keyboard and for screen readers

function keepFocus({ shadow_el }, fallback) {
  // Bokeh makes a button anew when its label changes, and when it is disabled.
  let focused = null;
  shadow_el.addEventListener("focusin", ({ target }) => (focused = target));
  for (const kind of ["focusin", "pointerdown"])
    addEventListener(kind, () => (focused = null), { capture: true });
  new MutationObserver(() => {
    if (!focused || document.activeElement !== document.body) return;
    (shadow_el.querySelector("button:enabled") ?? fallback).focus();
  }).observe(shadow_el, { childList: true, subtree: true });
}

addEventListener("document_ready", () => {
  const views = [...Bokeh.index.all_views()].filter((view) => view.shadow_el);
  const named = (name) => views.find((view) => view.model.name === name);
  const brush = named("brush").shadow_el.querySelector("select");
  brush.ariaLabel = "A click adds";
  for (const view of views) {
    const { type, title, label } = view.model;
    const find = (selector) => view.shadow_el.querySelector(selector);
    if (type === "Button") keepFocus(view, brush);
    if (type === "Checkbox") find("input").ariaLabel = label;
    if (type.endsWith("Slider")) find("[role=slider]").ariaLabel = title || "Epoch";
    if (type === "Spinner") {
      // These answer only to the mouse. In the box itself, the arrow keys do the same.
      Object.assign(find(".bk-spin-btn-up"), { ariaLabel: "Increase", tabIndex: -1 });
      Object.assign(find(".bk-spin-btn-down"), { ariaLabel: "Decrease", tabIndex: -1 });
    }
  }
  // The slider's own value is only a position among the epochs that were kept.
  const handle = named("slider").shadow_el.querySelector("[role=slider]");
  const epoch = named("epoch").model;
  const tell = () => (handle.ariaValueText = epoch.text.replace(/<.*?>/g, ""));
  epoch.properties.text.change.connect(tell);
  tell();
});
