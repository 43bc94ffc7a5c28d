// A model that is larger than WebAssembly's memory, and has a tensor that is so too. Its bytes are made as they are read.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import test from "node:test";

import { Model } from "../page/tensor-loader.js";
import { digests, moduleBytes } from "./support.js";

const SHAPES = { embedding: [262_144, 8_704], first: [16_384, 8_192], second: [16_384, 8_192], norm: [8_192] };
// A prime, so that an offset which has lost its upper bits meets other bytes.
const PERIOD = 4_194_319;
const pattern = createHash("shake128", { outputLength: PERIOD }).update("seed").digest();

/** The data from `start` to `end`, in parts. */
function* data(start, end) {
  while (start < end) {
    const part = pattern.subarray(start % PERIOD).subarray(0, end - start);
    yield part;
    start += part.length;
  }
}

test("5 GB stream through less than 200 MB", async (t) => {
  let size = 0;
  const describe = ([name, shape]) =>
    [name, { dtype: "BF16", shape, data_offsets: [size, (size += shape.reduce((bytes, len) => bytes * len, 2))] }];
  const header = Object.fromEntries(Object.entries(SHAPES).map(describe));
  const head = Buffer.from(`--------${JSON.stringify(header)}`);
  head.writeBigUInt64LE(BigInt(head.length - 8));
  const read = async (start, into) => {
    const end = start + into.length;
    const parts = [head.subarray(start, end), ...data(Math.max(start - head.length, 0), end - head.length)];
    parts.reduce((filled, part) => filled + part.copy(into, filled), 0);
  };

  const files = new Map([["model.safetensors", { size: head.length + size, read }]]);
  const model = await Model.open(await WebAssembly.compile(moduleBytes()), files, "model.safetensors");
  const start = performance.now();
  const found = await digests(model);
  const [seconds, megabytes] = [(performance.now() - start) / 1e3, process.resourceUsage().maxRSS * 1024e-6];
  t.diagnostic(`${size} bytes in ${seconds.toFixed(1)} s, with at most ${megabytes.toFixed(0)} MB`);

  for (const [name, { data_offsets: offsets }] of Object.entries(header)) {
    const hash = createHash("sha256");
    for (const part of data(...offsets)) hash.update(part);
    assert.equal(found.get(name), hash.digest("hex"), name);
  }
  assert.ok(size > 5e9 && model.tensors[0].bytes > 2 ** 32);
  assert.ok(megabytes < 200, `${megabytes} MB`);
});
