// Opens a model whose bytes arrive asynchronously. It runs in a browser and under Node.
//
// A file is `{ size, read }`, where `read(start, into, signal)` promises to fill the Uint8Array `into`. These are
// used again and again, since large arrays would pile up long before they are collected.

async function fill(into, stream) {
  let filled = 0;
  for (let reader = stream.getReader(), part; (part = (await reader.read()).value); filled += part.length) {
    if (part.length > into.length - filled) throw new Error("more bytes came than were asked for");
    into.set(part, filled);
  }
  if (filled < into.length) throw new Error("fewer bytes came than were asked for");
}

/** A `File` or a `Blob`. */
export function localFile(blob) {
  return { size: blob.size, read: (start, into) => fill(into, blob.slice(start, start + into.length).stream()) };
}

/** A URL whose server answers requests for ranges. */
export async function remoteFile(url) {
  // A browser's cache would let only one request for a URL go at a time.
  const request = (options) =>
    fetch(url, { cache: "no-store", ...options }).catch((cause) => {
      throw options.signal?.aborted ? cause : new Error("the server cannot be reached, or does not allow this page (CORS)", { cause });
    });
  const version = ({ headers }) => `${headers.get("ETag") ?? ""}${headers.get("Last-Modified") ?? ""}`;
  const head = await request({ method: "HEAD" });
  if (!head.ok) throw new Error(`the server answers HEAD with ${head.status}`);
  if (!head.headers.has("Content-Length")) throw new Error("the server does not tell the size of the file");
  if (!version(head)) throw new Error("the server shows neither ETag nor Last-Modified, so a change of the file would go unnoticed");
  const read = async (start, into, signal) => {
    const response = await request({ headers: { Range: `bytes=${start}-${start + into.length - 1}` }, signal });
    if (response.status === 206 && version(response) === version(head)) return fill(into, response.body);
    await response.body?.cancel();
    throw new Error(response.status === 206 ? "the file has changed" : `the server answers a range with ${response.status}`);
  };
  return { size: Number(head.headers.get("Content-Length")), read };
}

/** How many reads are under way at a time. */
const LANES = 16;
const LONGEST_NEED = 4 << 20;

export class Model {
  /** Each has a `name`, `dtype`, `shape`, `scheme`, `valueShape` and a number of `bytes`, which is null without data. */
  tensors;
  /** What holds data but is no tensor, each with a `name` and a `reason`. */
  skipped;
  #exports;
  #files;
  #spare = [];
  #work = new AbortController();

  /** Opens the file or folder at `path`, among `files`, which is a Map by path. `module` is the compiled WebAssembly. */
  static async open(module, files, path) {
    const model = new Model();
    model.#exports = (await WebAssembly.instantiate(module)).exports;
    model.#files = files;
    const sizes = [...files].map(([name, file]) => [name, file.size]);
    const { tensors, skipped } = await model.#settled(model.#call("start_opening", encode([path, sizes])));
    return Object.assign(model, { tensors, skipped });
  }

  /** Yields `{ name, offset, bytes }`. The bytes are lent until the next one is asked for. An earlier stream is aborted. */
  async *stream(names) {
    this.#work.abort();
    const { signal } = (this.#work = new AbortController());
    let { chunk } = await this.#settled(this.#call("start_streaming", encode(names)));
    while (chunk) {
      signal.throwIfAborted();
      const { name, offset, address, length } = chunk;
      yield { name, offset, bytes: this.#memory(address, length) };
      signal.throwIfAborted();
      ({ chunk } = await this.#settled(this.#call("advance")));
    }
  }

  /** Fetches what is needed, side by side, until the answer is something else. */
  async #settled(answer) {
    const work = this.#work;
    while (answer.needs) {
      const needs = answer.needs.entries();
      const lane = async () => {
        for (const [number, [path, start, end]] of needs) {
          const buffer = this.#spare.pop() ?? new Uint8Array(LONGEST_NEED);
          const bytes = buffer.subarray(0, end - start);
          await this.#files.get(path).read(start, bytes, work.signal);
          // The number would now mean a need of later work.
          work.signal.throwIfAborted();
          this.#call("supply", bytes, number);
          this.#spare.push(buffer);
        }
      };
      await Promise.all(Array.from({ length: LANES }, lane)).catch((error) => work.abort(error));
      work.signal.throwIfAborted();
      answer = this.#call("advance");
    }
    return answer;
  }

  #call(name, input = new Uint8Array(), ...numbers) {
    const room = this.#exports.input(input.length);
    if (!room) throw new Error("WebAssembly has run out of memory");
    this.#memory(room, input.length).set(input);
    const rest = this.#memory(this.#exports[name](...numbers));
    const answer = JSON.parse(new TextDecoder().decode(rest.subarray(0, rest.indexOf(0))));
    if (answer.error) throw new Error(answer.error);
    return answer;
  }

  #memory(address, length) {
    // WebAssembly hands out addresses as signed numbers.
    return new Uint8Array(this.#exports.memory.buffer, address >>> 0, length);
  }
}

function encode(value) {
  return new TextEncoder().encode(JSON.stringify(value));
}
