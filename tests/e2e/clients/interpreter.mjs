// Uses E2B's code interpreter SDK for JavaScript as its users do. The argument is the package's directory.
import assert from 'node:assert/strict'
import { createRequire } from 'node:module'

const { Sandbox, TimeoutError } = createRequire(import.meta.url)(process.argv[2])

const sandbox = await Sandbox.create({
  timeoutMs: 600_000,
  envs: { GREETING: 'hello' },
  network: { allowPublicTraffic: false },
})
const run = (code, options) => sandbox.runCode(code, { timeoutMs: 200_000, ...options })
try {
  const [figure] = (await run('import matplotlib.pyplot as plt; plt.plot([1, float("nan")]); plt.show()')).results
  assert.deepEqual(figure.chart.elements[0].points, [[0, 1], [1, null]])
  assert.ok(figure.png)
  assert.equal((await run('print("é" * 100_000)')).logs.stdout.join(''), `${'é'.repeat(100_000)}\n`)

  const context = await sandbox.createCodeContext({ language: 'javascript', cwd: '/tmp' })
  const first = await run(
    `import { cwd } from 'node:process'
     const kept = await Promise.resolve(process.env.GREETING)
     console.log(cwd())`,
    { context },
  )
  assert.deepEqual([first.logs.stdout, first.error], [['/tmp\n'], undefined])
  await assert.rejects(run('await 0; while (true);', { context, timeoutMs: 2000 }), TimeoutError)
  assert.equal((await run('kept', { context })).text, 'hello')
  await sandbox.restartCodeContext(context)
  assert.equal((await run('kept', { context })).error.name, 'ReferenceError')
  await assert.rejects(run('1', { language: 'ts' }), /'ts' is not supported/)
} finally {
  await sandbox.kill()
}
console.log('done')
