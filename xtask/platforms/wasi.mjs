// Runs a WASI program under Node, with the whole file system: `node wasi.mjs PROGRAM ARGUMENT…`.

import { readFileSync, realpathSync } from "node:fs";
import { WASI } from "node:wasi";

const [ENOENT, ENOSYS] = [44, 52];

const args = process.argv.slice(2);
const wasi = new WASI({ version: "preview1", args, env: process.env, preopens: { "/": "/" }, returnOnExit: true });
const memoryFrom = (address) => Buffer.from(instance.exports.memory.buffer, address >>> 0);
const setErrno = (code) => memoryFrom(instance.exports.errno.value).writeInt32LE(code);

// Rust's standard library calls these, which Debian 12's wasi-libc is too old to have.
const env = {
  realpath(path) {
    const text = memoryFrom(path);
    try {
      const real = Buffer.from(`${realpathSync(text.subarray(0, text.indexOf(0)))}\0`);
      const address = instance.exports.malloc(real.length);
      real.copy(memoryFrom(address));
      return address;
    } catch {
      setErrno(ENOENT);
      return 0;
    }
  },
  fchmod() {
    setErrno(ENOSYS);
    return -1;
  },
  pthread_join: () => ENOSYS,
  pthread_detach: () => ENOSYS,
};

const { instance } = await WebAssembly.instantiate(readFileSync(args[0]), { ...wasi.getImportObject(), env });
process.exitCode = wasi.start(instance);
