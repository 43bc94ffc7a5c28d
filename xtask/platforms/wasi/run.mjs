// Runs a WASI program under Node, with the whole file system: `node run.mjs PROGRAM ARGUMENT…`.

import { readFileSync, realpathSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { WASI } from "node:wasi";

// With them, Node 20 crashes if garbage is collected during a call of WASI.
setFlagsFromString("--no-turbo-fast-api-calls");

const args = process.argv.slice(2);
const wasi = new WASI({ version: "preview1", args, env: process.env, preopens: { "/": "/" }, returnOnExit: true });
const memoryFrom = (address) => Buffer.from(instance.exports.memory.buffer, address >>> 0);

// For `libc.rs`.
const runner = {
  resolve(path, out) {
    const text = memoryFrom(path);
    try {
      return memoryFrom(out).write(`${realpathSync.native(text.subarray(0, text.indexOf(0)))}\0`);
    } catch {
      return 0;
    }
  },
};

const { instance } = await WebAssembly.instantiate(readFileSync(args[0]), { ...wasi.getImportObject(), runner });
process.exitCode = wasi.start(instance);
