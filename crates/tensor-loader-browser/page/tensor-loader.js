// Opens a model whose bytes arrive asynchronously. It runs in a browser and under Node.
//
// A file is `{ size, read }`, where `read(start, end)` promises those bytes as a Uint8Array.

/** A `File` or a `Blob`. */
export function localFile(blob) {
  return { size: blob.size, read: async (start, end) => new Uint8Array(await blob.slice(start, end).arrayBuffer()) };
}

/** A URL whose server answers requests for ranges. */
export async function remoteFile(url) {
  const head = await fetch(url, { method: "HEAD" });
  if (!head.ok) throw new Error(`the server answers with ${head.status}`);
  if (!head.headers.has("Content-Length")) throw new Error("the server does not tell the size of the file");
  const version = ({ headers }) => headers.get("Last-Modified") ?? headers.get("ETag");
  const read = async (start, end) => {
    // A browser's cache would let only one request for a URL go at a time.
    const response = await fetch(url, { headers: { Range: `bytes=${start}-${end - 1}` }, cache: "no-store" });
    if (response.status === 206 && version(response) === version(head)) return new Uint8Array(await response.arrayBuffer());
    await response.body?.cancel();
    throw new Error(response.status === 206 ? "the file has changed" : `the server answers a range with ${response.status}`);
  };
  return { size: Number(head.headers.get("Content-Length")), read };
}

export class Model {
  /** Each has a `name`, `dtype`, `shape`, `scheme` and a number of `bytes`, which is null without data. */
  tensors;
  /** What holds data but is no tensor, each with a `name` and a `reason`. */
  skipped;
  #exports;
  #files;
  #isStreaming = false;

  /** Opens the file or folder at `path`, among `files`, which is a Map by path. `module` is the compiled WebAssembly. */
  static async open(module, files, path) {
    const model = new Model();
    model.#exports = (await WebAssembly.instantiate(module)).exports;
    model.#files = files;
    const sizes = [...files].map(([name, file]) => [name, file.size]);
    const { tensors, skipped } = await model.#settled(model.#call("start_opening", encode([path, sizes])));
    return Object.assign(model, { tensors, skipped });
  }

  /** Yields `{ name, offset, bytes }`. The bytes are lent until the next one is asked for. */
  async *stream(names) {
    if (this.#isStreaming) throw new Error("another stream of this model is under way");
    this.#isStreaming = true;
    try {
      let { chunk } = await this.#settled(this.#call("start_streaming", encode(names)));
      while (chunk) {
        const { name, offset, address, length } = chunk;
        yield { name, offset, bytes: this.#memory(address, length) };
        ({ chunk } = await this.#settled(this.#call("advance")));
      }
    } finally {
      this.#isStreaming = false;
    }
  }

  /** Fetches what is needed, side by side, until the answer is something else. */
  async #settled(answer) {
    while (answer.needs) {
      const supply = async ([path, start, end], number) =>
        this.#call("supply", await this.#files.get(path).read(start, end), number);
      // All are awaited, so that none arrives during later work.
      const failure = (await Promise.allSettled(answer.needs.map(supply))).find(({ status }) => status === "rejected");
      if (failure) throw failure.reason;
      answer = this.#call("advance");
    }
    return answer;
  }

  #call(name, input = new Uint8Array(), ...numbers) {
    this.#memory(this.#exports.input(input.length), input.length).set(input);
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
