// What a user of E2B's JavaScript SDK does. It knows of the server only through the environment.
// Usage: node scenario.mjs PACKAGE_DIRECTORY [--stream-input]
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'

const { Sandbox, CommandExitError, NotFoundError } = await import(`${process.argv[2]}/dist/index.mjs`)

async function commands(sandbox) {
  let heard = ''
  const options = { envs: { NAME: 'wörld' }, cwd: '/tmp', onStdout: (text) => { heard += text } }
  const { stdout, stderr } = await sandbox.commands.run('echo $GREETING $NAME $PWD; echo oh >&2', options)
  assert.deepEqual([stdout, stderr, heard], ['hello wörld /tmp\n', 'oh\n', stdout])
  await assert.rejects(sandbox.commands.run('exit 3'), (e) => e instanceof CommandExitError && e.exitCode === 3)
}

async function stdin(sandbox) {
  const command = await sandbox.commands.run('cat', { background: true, stdin: true })
  await sandbox.commands.sendStdin(command.pid, 'typed\n')
  await sandbox.commands.closeStdin(command.pid)
  assert.equal((await command.wait()).stdout, 'typed\n')
}

// Each piece must arrive while the request that carries it is still open.
async function streamInput(sandbox) {
  let echoed
  const command = await sandbox.commands.run('cat', { background: true, stdin: true, onStdout: () => echoed() })
  const input = sandbox.commands.streamInput(command.pid)
  for (const piece of ['a', 'b', 'c']) {
    await Promise.all([new Promise((resolve) => { echoed = resolve }), input.send(piece)])
  }
  await input.close()
  await sandbox.commands.sendStdin(command.pid, 'd')
  await sandbox.commands.closeStdin(command.pid)
  assert.equal((await command.wait()).stdout, 'abcd')
}

async function terminal(sandbox) {
  let screen = ''
  const shell = await sandbox.pty.create({ rows: 24, cols: 80, onData: (data) => { screen += Buffer.from(data) } })
  await sandbox.pty.resize(shell.pid, { rows: 31, cols: 97 })
  await sandbox.pty.sendInput(shell.pid, Buffer.from('stty size; exit\n'))
  await shell.wait()
  assert.match(screen, /31 97/)
}

async function files(sandbox) {
  const bytes = randomBytes(1 << 20)
  assert.equal((await sandbox.files.write('work/a b.bin', new Blob([bytes]))).path, '/home/user/work/a b.bin')
  await sandbox.files.write('work/streamed', new Blob([bytes]).stream())
  for (const path of ['work/a b.bin', 'work/streamed']) {
    assert.ok(bytes.equals(await sandbox.files.read(path, { format: 'bytes' })))
  }
  assert.deepEqual((await sandbox.files.list('work')).map((entry) => entry.name), ['a b.bin', 'streamed'])
  await assert.rejects(sandbox.files.read('work/none'), NotFoundError)
}

async function watch(sandbox) {
  const seen = Promise.withResolvers()
  const watcher = await sandbox.files.watchDir('work', seen.resolve)
  await sandbox.files.makeDir('work/new')
  const { name, type } = await seen.promise
  await watcher.stop()
  assert.deepEqual([name, type], ['new', 'create'])
}

async function signedUrls(sandbox) {
  const body = new FormData()
  body.append('file', new Blob(['by link']), 'any name')
  const options = { useSignatureExpiration: 600 }
  assert.equal((await fetch(await sandbox.uploadUrl('signed', options), { method: 'POST', body })).status, 200)
  assert.equal(await (await fetch(await sandbox.downloadUrl('signed', options))).text(), 'by link')
}

async function pauseAndConnect(sandbox) {
  const sleeper = await sandbox.commands.run('sleep 600', { background: true, timeoutMs: 0 })
  await sleeper.disconnect()
  assert.ok(await sandbox.pause())
  assert.deepEqual([(await sandbox.getInfo()).state, await sandbox.isRunning()], ['paused', false])
  const again = await Sandbox.connect(sandbox.sandboxId)
  assert.equal(await again.files.read('signed'), 'by link')
  assert.deepEqual((await again.commands.list()).map((each) => each.pid), [sleeper.pid])
  assert.ok(await sandbox.commands.kill(sleeper.pid))
}

const steps = [commands, stdin, terminal, files, watch, signedUrls, pauseAndConnect]
if (process.argv.includes('--stream-input')) steps.push(streamInput)

const sandbox = await Sandbox.create({ envs: { GREETING: 'hello' } })
try {
  for (const step of steps) await step(sandbox)
} finally {
  await sandbox.kill()
}
assert.deepEqual([await sandbox.isRunning(), await Sandbox.kill(sandbox.sandboxId)], [false, false])
console.log('done')
