// One tab of headless Chromium, driven through the DevTools protocol.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";

const FLAGS = ["headless", "disable-gpu", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync"];

export async function openTab() {
  const profile = mkdtempSync(`${tmpdir()}/chromium-`);
  const flags = [...FLAGS, "remote-debugging-pipe", `user-data-dir=${profile}`, "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  // Chromium does not start as root with its sandbox.
  if (process.getuid?.() === 0) flags.push("no-sandbox");
  const stdio = ["ignore", "ignore", "ignore", "pipe", "pipe"];
  const browser = spawn(process.env.CHROMIUM ?? "chromium", flags.map((flag) => `--${flag}`), { stdio });
  const closed = once(browser, "close");

  const waiting = [];
  let unread = "";
  browser.stdio[4].setEncoding("utf8").on("data", (text) => {
    const messages = (unread + text).split("\0");
    unread = messages.pop();
    messages.map((message) => JSON.parse(message)).forEach((answer) => waiting[answer.id]?.(answer));
  });
  const send = async (method, params, sessionId) => {
    browser.stdio[3].write(`${JSON.stringify({ id: waiting.length, method, params, sessionId })}\0`);
    const ended = closed.then(() => ({ error: { message: "Chromium has ended" } }));
    const { result, error } = await Promise.race([new Promise((resolve) => waiting.push(resolve)), ended]);
    if (error || result.exceptionDetails) throw new Error(error?.message ?? result.result.description);
    return result;
  };

  const { targetId } = await send("Target.createTarget", { url: "about:blank" });
  const { sessionId } = await send("Target.attachToTarget", { targetId, flatten: true });
  const run = async (expression, returnByValue) => (await send("Runtime.evaluate", { expression, returnByValue }, sessionId)).result;
  return {
    visit: (url) => send("Page.navigate", { url }, sessionId),
    evaluate: async (expression) => (await run(expression, true)).value,
    choose: async (input, path) => send("DOM.setFileInputFiles", { files: [path], objectId: (await run(input)).objectId }, sessionId),
    close: async () => {
      await send("Browser.close").catch(() => {});
      await closed;
      rmSync(profile, { recursive: true, maxRetries: 5 });
    },
  };
}
