// Builds a template from a Dockerfile with E2B's JavaScript SDK, and runs it.
// Usage: node template.mjs PACKAGE_DIRECTORY NAME
import assert from 'node:assert/strict'
import { mkdirSync, writeFileSync } from 'node:fs'

const [folder, name] = process.argv.slice(2)
const { Sandbox, Template } = await import(`${folder}/dist/index.mjs`)

mkdirSync('notes')
writeFileSync('notes/a.txt', 'copied')
const template = Template({ fileContextPath: process.cwd() }).fromDockerfile(
  'FROM e2bdev/base\nCOPY notes/*.txt /srv/\nRUN echo "built by $(whoami)"\n',
)
const lines = []
await Template.build(template, `${name}:v1`, { onBuildLogs: (entry) => lines.push(entry.message) })
assert.ok(lines.includes('built by root'), lines.join('\n'))
assert.deepEqual((await Template.assignTags(`${name}:v1`, 'default')).tags, ['default'])

const sandbox = await Sandbox.create(name)
assert.equal((await sandbox.commands.run('cat /srv/a.txt; echo " $(whoami)"')).stdout, 'copied user\n')
await sandbox.kill()
console.log('done')
