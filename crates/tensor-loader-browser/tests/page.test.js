// The page, as a visitor uses it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import test from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { openTab } from "./chromium.js";
import { fixtures, moduleBytes } from "./support.js";

const NAME = "<img src=x>";
const LEN = 10 << 20;
const header = JSON.stringify({
  unread: { dtype: "U8", shape: [3, LEN], data_offsets: [0, 3 * LEN] },
  [NAME]: { dtype: "U8", shape: [LEN], data_offsets: [3 * LEN, 4 * LEN] },
});
const model = Buffer.concat([Buffer.alloc(8), Buffer.from(header), Buffer.alloc(3 * LEN, 1), Buffer.alloc(LEN, 7)]);
model.writeUInt32LE(header.length);

const page = (name) => readFileSync(new URL(`../page/${name}`, import.meta.url));
const SITE = {
  "/": ["text/html", page("index.html")],
  "/page.js": ["text/javascript", page("page.js")],
  "/tensor-loader.js": ["text/javascript", page("tensor-loader.js")],
  "/tensor_loader_browser.wasm": ["application/wasm", moduleBytes()],
  "/model.safetensors": ["application/octet-stream", model],
  "/without-version": ["application/octet-stream", model],
  "/without-ranges": ["application/octet-stream", model],
};

test("the page", { timeout: 300_000 }, async (t) => {
  let [served, version] = [0, 1];
  const server = createServer(({ url, headers }, response) => {
    if (!SITE[url]) return response.writeHead(404).end();
    const [type, whole] = SITE[url];
    const range = url === "/model.safetensors" && headers.range?.match(/(\d+)-(\d+)/);
    const body = range ? whole.subarray(Number(range[1]), Number(range[2]) + 1) : whole;
    served += range ? body.length : 0;
    const place = range ? { "Content-Range": `bytes ${range[0]}/${whole.length}` } : {};
    if (url !== "/without-version") response.setHeader("ETag", `"${version}"`);
    response.writeHead(range ? 206 : 200, { "Content-Type": type, "Content-Length": body.length, ...place }).end(body);
  });
  t.after(() => server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const site = `http://127.0.0.1:${server.address().port}`;
  const tab = await openTab();
  t.after(tab.close);

  const byId = (id) => `document.getElementById("${id}")`;
  const until = async (expression) => {
    while (!(await tab.evaluate(expression))) await sleep(20, null, { signal: t.signal });
  };
  /** Does something, and gives the status once that has settled. */
  const after = async (act) => {
    await tab.evaluate(`${byId("status")}.textContent = ""`);
    await act();
    await until(`/[^…]$/.test(${byId("status")}.textContent)`);
    return tab.evaluate(`${byId("status")}.textContent`);
  };
  const openUrl = (path) => after(() => tab.evaluate(`${byId("url")}.value = "${site}${path}"; ${byId("remote")}.requestSubmit()`));
  const streamRow = (row) => after(() => tab.evaluate(`document.querySelectorAll("td button")[${row}].click()`));
  const cells = (row) => tab.evaluate(`[...${byId("tensors")}.rows[${row}].cells].map((cell) => cell.textContent)`);
  await tab.visit(site);
  await until(`Boolean(${byId("remote")}?.onsubmit)`);

  await t.test("lists a remote model from its header, and fetches only the tensor that it streams", async () => {
    assert.equal(await openUrl("/model.safetensors"), "2 tensors, 0 skipped");
    assert.deepEqual(await cells(1), [NAME, "uint8", `${LEN}`, "10,485,760", "Stream"]);
    assert.ok(served < 200_000, `${served}`);
    assert.equal(await streamRow(1), `${NAME}: streamed ${LEN} bytes, which add up to ${7 * LEN}`);
    assert.ok(served < LEN + 200_000, `${served}`);
  });

  await t.test("lets a second stream take over from the first", async () => {
    const status = await after(() => tab.evaluate(`document.querySelectorAll("td button").forEach((button) => button.click())`));
    assert.equal(status, `${NAME}: streamed ${LEN} bytes, which add up to ${7 * LEN}`);
  });

  await t.test("notices that the file has changed", async () => {
    version += 1;
    assert.equal(await streamRow(0), "Error: the file has changed");
  });

  await t.test("says why a URL cannot be read", async () => {
    assert.equal(await openUrl("/missing"), "Error: the server answers HEAD with 404");
    assert.equal(await openUrl("/without-ranges"), "Error: the server answers a range with 200");
    assert.match(await openUrl("/without-version"), /^Error: the server shows neither ETag nor Last-Modified/);
  });

  await t.test("lists a local file and streams a tensor", async () => {
    assert.equal(await after(() => tab.choose(byId("file"), `${fixtures}/torch/mlp.pt`)), "6 tensors, 0 skipped");
    assert.deepEqual(await cells(0), ["model.embed.weight", "float32", "100 × 16", "6,400", "Stream"]);
    assert.match(await streamRow(0), /^model.embed.weight: streamed 6400 bytes/);
  });

  await t.test("lists a local folder", async () => {
    const expected = JSON.parse(readFileSync(`${fixtures}/gguf/split.expect.json`));
    const status = await after(() => tab.choose(byId("folder"), `${fixtures}/gguf/split`));
    assert.equal(status, `${Object.keys(expected.tensors).length} tensors, 0 skipped`);
  });
});
