// The module reads from each fixture what Python does.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import test from "node:test";

import { Model } from "../page/tensor-loader.js";
import { digests, filesAt, fixtures, moduleBytes } from "./support.js";

const module = await WebAssembly.compile(moduleBytes());

function* cases(...folders) {
  for (const folder of folders) {
    for (const file of readdirSync(`${fixtures}/${folder}`).filter((file) => file.endsWith(".expect.json"))) {
      yield [`${folder}/${file.replace(".expect.json", "")}`, JSON.parse(readFileSync(`${fixtures}/${folder}/${file}`))];
    }
  }
}

const open = (path) => Model.open(module, new Map(filesAt(fixtures, path)), path);

test("every format gives its producer's bytes", async () => {
  let compared = 0;
  for (const [path, expected] of cases("torch", "numpy", "ct2", "gguf", "split", "onnx", "keras", "tensorflow", "jax")) {
    if (expected.error || !expected.tensors) continue;
    if (Object.values(expected.tensors).some(({ shape }) => Math.max(...shape) >= 2 ** 32)) {
      await assert.rejects(open(path), /too large for a 32-bit machine/);
      continue;
    }
    const model = await open(path);
    const found = await digests(model).catch((error) => assert.fail(`${path}: ${error.message}`));
    for (const [name, { dtype, shape, sha256 }] of Object.entries(expected.tensors)) {
      const tensor = model.tensors.find((tensor) => tensor.name === name);
      assert.deepEqual([tensor?.dtype, tensor?.shape, found.get(name) ?? null], [dtype, shape, sha256], `${path}: ${name}`);
      compared += 1;
    }
  }
  assert.ok(compared > 1000);
});

test("a damaged file gives an error, not a trap", async () => {
  for (const name of ["cut-zip.pt", "altered.npz", "view-wraps.pt", "wraps.npy", "shard-gone"]) {
    await assert.rejects(open(`broken/${name}`).then(digests), { name: "Error", message: new RegExp(`^broken/${name}`) });
  }
});
