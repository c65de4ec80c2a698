// A thread that hears the service's interrupts, since the main one may be in a loop. Each is a line with the
// number of a request.
'use strict';

const inspector = require('node:inspector');
const net = require('node:net');
const readline = require('node:readline');
const { parentPort, workerData } = require('node:worker_threads');

const PATIENCE_MS = 500;
const { alarmDescriptor, heard } = workerData;

function interrupt(number) {
  const before = Atomics.load(heard, 0);
  parentPort.postMessage(number);
  if (Atomics.wait(heard, 0, before, PATIENCE_MS) !== 'timed-out') return;
  const session = new inspector.Session();
  session.connectToMainThread();
  session.post('Runtime.terminateExecution', () => session.disconnect());
}

readline
  .createInterface({ input: new net.Socket({ fd: alarmDescriptor }) })
  .on('line', (line) => interrupt(Number(line)))
  .on('close', () => process.kill(0, 'SIGKILL')); // The service has gone.
