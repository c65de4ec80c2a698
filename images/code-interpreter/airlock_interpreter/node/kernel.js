// Runs JavaScript for the service, as a browser's console does: with top-level await, and with names that last
// and may be declared again.
//
// Requests and replies are lines of JSON on the first descriptor that the arguments name. The second one is
// for alarm.js, and the third argument is the size of the largest reply.
'use strict';

const fs = require('node:fs');
const inspector = require('node:inspector');
const net = require('node:net');
const readline = require('node:readline');
const util = require('node:util');
const vm = require('node:vm');
const { Worker } = require('node:worker_threads');
const { offerModules, withImportsAsCalls } = require('./imports.js');

const [channelDescriptor, alarmDescriptor, largestReply] = process.argv.splice(2).map(Number);
const session = new inspector.Session();
const post = util.promisify(session.post).bind(session);
const OBJECT_GROUP = 'cell';
const TAKE = Symbol.for('airlock.take');
let running = null; // The number of the request, and how to give up on it.

// V8's generator cannot be seeded again, so this is another of the same kind: xoshiro128+.
function reseed() {
  const state = new Uint32Array(4);
  const source = fs.openSync('/dev/urandom');
  fs.readSync(source, state);
  fs.closeSync(source);
  const next = () => {
    const sum = (state[0] + state[3]) >>> 0;
    const shifted = state[1] << 9;
    state[2] ^= state[0];
    state[3] ^= state[1];
    state[1] ^= state[2];
    state[0] ^= state[3];
    state[2] ^= shifted;
    state[3] = (state[3] << 11) | (state[3] >>> 21);
    return sum;
  };
  Math.random = function random() {
    return ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
  };
}

function setVariables(variables) {
  for (const [name, value] of Object.entries(variables)) {
    if (value === null) delete process.env[name];
    else process.env[name] = value;
  }
}

// The inspector gives a description of a value. This gives the value, boxed so that it is not awaited.
async function unwrap({ objectId, value, unserializableValue }) {
  if (unserializableValue) return [vm.runInThisContext(unserializableValue)];
  if (!objectId) return [value];
  let box;
  globalThis[TAKE] = (taken) => (box = [taken]);
  const functionDeclaration = `function () { 'use strict'; globalThis[Symbol.for('${TAKE.description}')](this); }`;
  await post('Runtime.callFunctionOn', { objectId, functionDeclaration });
  return box;
}

async function evaluate(code, number) {
  const expression = `${withImportsAsCalls(code)}\n//# sourceURL=cell-${number}`;
  const outcome = await post('Runtime.evaluate', { expression, replMode: true, objectGroup: OBJECT_GROUP });
  const [value] = await unwrap(outcome.exceptionDetails?.exception ?? outcome.result);
  if (outcome.exceptionDetails) throw value;
  return value;
}

const textOf = (value) => (typeof value === 'string' ? value : util.inspect(value));

function describe(thrown) {
  if (!(thrown instanceof Error || util.types.isNativeError(thrown))) {
    return { name: 'Error', value: textOf(thrown), traceback: '' };
  }
  const lines = String(thrown.stack ?? '').split('\n');
  const ours = lines.findIndex((line) => /^ +at .*node:inspector/.test(line));
  const traceback = (ours < 0 ? lines : lines.slice(0, ours)).join('\n');
  return { name: String(thrown.name), value: String(thrown.message), traceback };
}

async function answer({ number, code, lasting, passing, reseed: mustReseed }) {
  if (mustReseed) reseed();
  setVariables(lasting);
  const earlier = Object.fromEntries(Object.keys(passing).map((name) => [name, process.env[name] ?? null]));
  setVariables(passing);
  try {
    const abandoned = new Promise((_, abandon) => (running = { number, abandon }));
    const value = await Promise.race([evaluate(code, number), abandoned]);
    return value === undefined ? {} : { text: textOf(value) };
  } catch (thrown) {
    return { error: describe(thrown) };
  } finally {
    running = null;
    setVariables(earlier);
    session.post('Runtime.releaseObjectGroup', { objectGroup: OBJECT_GROUP });
  }
}

function heedAlarms() {
  const heard = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(`${__dirname}/alarm.js`, { workerData: { alarmDescriptor, heard } });
  worker.on('message', (number) => {
    Atomics.add(heard, 0, 1);
    Atomics.notify(heard, 0);
    if (running?.number === number) running.abandon(new Error('the code was interrupted'));
  });
  process.on('SIGINT', () => {}); // That is meant for the children.
}

function reportStrayErrors() {
  const report = (thrown) => console.error('Uncaught', thrown);
  process.on('uncaughtException', report);
  process.on('unhandledRejection', report);
}

async function serve() {
  // All that was printed is then in the pipes before the reply is sent.
  for (const stream of [process.stdout, process.stderr]) stream._handle.setBlocking(true);
  offerModules(process.cwd());
  session.connect();
  heedAlarms();
  reportStrayErrors();

  const channel = new net.Socket({ fd: channelDescriptor });
  const { stringify, parse } = JSON;
  channel.write('{}\n');
  for await (const line of readline.createInterface({ input: channel })) {
    const reply = stringify(await answer(parse(line)));
    channel.write(`${Buffer.byteLength(reply) < largestReply ? reply : '{"tooLarge":true}'}\n`);
  }
}

serve().finally(() => process.kill(0, 'SIGKILL'));
