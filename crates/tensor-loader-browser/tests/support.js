import { createHash } from "node:crypto";
import { readFileSync, readdirSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";

export const fixtures = fileURLToPath(new URL("../../../fixtures", import.meta.url));

/** `cargo xtask platforms wasm` builds the module, and names it here. */
export const moduleBytes = () => readFileSync(process.env.TENSOR_LOADER_WASM);

/** The files at or below `path` within `folder`. */
export function filesAt(folder, path) {
  const place = `${folder}/${path}`;
  if (statSync(place).isDirectory()) return readdirSync(place).flatMap((name) => filesAt(folder, `${path}/${name}`));
  const bytes = readFileSync(place);
  return [[path, { size: bytes.length, read: async (start, into) => bytes.copy(into, 0, start) }]];
}

/** The SHA-256 of each tensor that has data, by name. Throws if a chunk is not where the one before it ended. */
export async function digests(model) {
  const names = model.tensors.filter(({ bytes }) => bytes !== null).map(({ name }) => name);
  const tensors = new Map(names.map((name) => [name, { hash: createHash("sha256"), end: 0 }]));
  for await (const { name, offset, bytes } of model.stream(names)) {
    const tensor = tensors.get(name);
    if (offset !== tensor.end) throw new Error(`${name} goes on at ${offset}, not ${tensor.end}`);
    tensor.hash.update(bytes);
    tensor.end += bytes.length;
  }
  return new Map([...tensors].map(([name, { hash }]) => [name, hash.digest("hex")]));
}
