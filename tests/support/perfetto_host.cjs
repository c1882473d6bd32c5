// Usage: node perfetto_host.cjs FOLDER < requests > replies
// FOLDER is a build of Perfetto's UI. Its engine expects to be a web worker, so it gets a context that looks like one.
const { readFileSync } = require("node:fs");
const { basename, join } = require("node:path");
const vm = require("node:vm");

const load = (name) => readFileSync(join(process.argv[2], basename(name)));

class LocalRequest {
  open(_method, url) {
    this.response = load(url);
  }
  send() {}
}

const worker = vm.createContext({
  console: new console.Console(process.stderr),
  crypto: globalThis.crypto,
  location: { href: "engine_bundle.js" },
  performance,
  setTimeout,
  TextDecoder,
  WorkerGlobalScope: Object,
  XMLHttpRequest: LocalRequest,
});
vm.runInContext("var self = globalThis", worker);
vm.runInContext(load("engine_bundle.js").toString(), worker);

const replies = [];
const channel = { postMessage: (reply) => replies.push(Buffer.from(reply)) };
worker.onmessage({ data: channel });
process.once("beforeExit", () => {
  const inWorker = vm.runInContext("Uint8Array", worker);
  channel.onmessage({ data: new inWorker(readFileSync(0)) });
  process.stdout.write(Buffer.concat(replies));
});
