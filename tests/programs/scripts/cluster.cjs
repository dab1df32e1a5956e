// usage: cluster.cjs SECONDS. Two workers serve HTTP on loopback, and the primary loads them.
// A line with the mark "@name" makes that call of a chain, as in chains.cjs.
const cluster = require("node:cluster");
const http = require("node:http");

const WORKERS = 2;
const CLIENTS = 4;
const now = () => Number(process.hrtime.bigint());

function leaf() /* @leaf */ {
  let total = 0; // @leaf
  for (let i = 0; i < 500000; i++) total = (total * 31 + i) & 0xffffff; // @leaf
  return total; // @leaf
} // @leaf

function* rows() {
  for (let i = 0; i < 2; i++) yield leaf(); // @rows
}

function render() {
  return [...rows()].join(); // @render
}

async function* pages() {
  await new Promise(setImmediate);
  yield render(); // @pages
}

async function handle(request, response) {
  response.write(render()); // @begin handle
  for await (const page of pages()) response.write(page);
  response.end(render()); // @resume handle
}

async function load(port, end) {
  const agent = new http.Agent({ keepAlive: true });
  while (now() < end) {
    await new Promise((done) =>
      http.get({ host: "127.0.0.1", port, agent }, (reply) => reply.on("end", done).resume()),
    );
  }
  agent.destroy();
}

async function lead() {
  const listening = () => new Promise((done) => cluster.fork().on("listening", done));
  const [{ port }] = await Promise.all(Array.from({ length: WORKERS }, listening));
  const start = now();
  const end = start + process.argv[2] * 1e9;
  await Promise.all(Array.from({ length: CLIENTS }, () => load(port, end)));
  for (const worker of Object.values(cluster.workers)) {
    console.log(JSON.stringify(["serving", worker.process.pid, start, now()]));
  }
  // A function that is first met just before its process ends cannot be read in time.
  setTimeout(() => cluster.disconnect(), 300);
}

if (cluster.isPrimary) lead();
else http.createServer(handle).listen(0, "127.0.0.1");
