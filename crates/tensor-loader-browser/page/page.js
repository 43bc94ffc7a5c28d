import { Model, localFile, remoteFile } from "./tensor-loader.js";

const module = WebAssembly.compileStreaming(fetch("tensor_loader_browser.wasm"));
const element = (id) => document.getElementById(id);
let latest;

/** Shows what `work` reports, unless other work has begun since. */
async function show(work) {
  const own = (latest = Symbol());
  const report = (text) => own === latest && Boolean((element("status").textContent = text));
  await work(report).catch((error) => report(`Error: ${error.message}`));
}

function open(getFiles, path) {
  return show(async (report) => {
    report("Opening…");
    element("tensors").replaceChildren();
    const model = await Model.open(await module, new Map(await getFiles()), path);
    if (!report(`${model.tensors.length} tensors, ${model.skipped.length} skipped`)) return;
    for (const { name, dtype, scheme, valueShape, bytes } of model.tensors) {
      const button = Object.assign(document.createElement("button"), { textContent: "Stream", disabled: bytes === null });
      button.onclick = () => show((report) => stream(model, name, report));
      addRow(name, scheme ?? dtype, valueShape.join(" × "), bytes?.toLocaleString("en") ?? "none", button);
    }
    model.skipped.forEach(({ name, reason }) => addRow(name, "skipped", reason));
  });
}

/** Names come from the file, so they are added as text. */
function addRow(...cells) {
  const row = element("tensors").appendChild(document.createElement("tr"));
  cells.forEach((cell) => row.insertCell().append(cell));
}

/** A runtime would call `device.queue.writeBuffer(buffer, offset, bytes)` for each chunk. This sums them. */
async function stream(model, name, report) {
  let [count, sum] = [0, 0];
  report(`${name}: 0 bytes…`);
  for await (const { bytes } of model.stream([name])) {
    for (let at = 0; at < bytes.length; at++) sum += bytes[at];
    count += bytes.length;
    if (!report(`${name}: ${count} bytes…`)) return;
  }
  report(`${name}: streamed ${count} bytes, which add up to ${sum}`);
}

element("file").onchange = ({ target: { files: [file] } }) => file && open(() => [[file.name, localFile(file)]], file.name);

element("folder").onchange = ({ target: { files } }) =>
  open(() => [...files].map((file) => [file.webkitRelativePath, localFile(file)]), files[0]?.webkitRelativePath.split("/")[0] ?? "");

element("remote").onsubmit = (event) => {
  event.preventDefault();
  const url = new URL(element("url").value);
  const name = url.pathname.split("/").pop() || "model";
  open(async () => [[name, await remoteFile(url)]], name);
};
