// Lets code load modules. What the inspector evaluates has no `require`, and neither form of `import`.
'use strict';

const Module = require('node:module');
const vm = require('node:vm');

const CALL = /(?<![.\w$])import(?=\s*\()/;
const STATEMENT =
  /\bimport\b\s*(?:((?:(?!\bimport\b)[^'"`;()])+?)\s*\bfrom\s*)?('[^'\n]*'|"[^"\n]*")(?:\s*with\s*(\{[^}]*\}))?/;
const EITHER = new RegExp(`${CALL.source}|${STATEMENT.source}`, 'g');
const CLAUSE = /^(?:([^\s,{*]+)\s*,?\s*)?(?:\*\s*as\s+(\S+)|\{([^}]*)\})?$/;

// Modules are looked for as from a file in `folder`.
function offerModules(folder) {
  const file = `${folder}/cell.js`;
  const importer = new Module(file);
  importer._compile('module.exports = (name, options) => import(name, options)', file);
  Object.defineProperty(globalThis, '__import', { value: importer.exports });
  globalThis.require = Module.createRequire(file);
}

function asCall([text, clause = '', specifier, attributes]) {
  if (!specifier) return '__import';
  const names = CLAUSE.exec(clause);
  if (!names) return text;
  const [, byDefault, whole, listed] = names;
  const patterns = [
    byDefault && `{ default: ${byDefault} }`,
    whole,
    listed && `{ ${listed.replace(/\s+/g, ' ').replaceAll(' as ', ': ')} }`,
  ].filter(Boolean);
  const module = `await __import(${specifier}${attributes ? `, { with: ${attributes} }` : ''})`;
  const bindings = (patterns.length ? patterns : ['{}']).map((pattern) => `${pattern} = ${module}`);
  return `const ${bindings.join(', ')};${text.replace(/[^\n]/g, '')}`; // Later lines keep their numbers.
}

// Whether what follows `before` is neither in a string nor in a comment. V8 tells, by what it objects to.
function isFollowedByCode(before) {
  try {
    new vm.Script(`async () => {${before} import.meta`);
  } catch (objection) {
    return objection.message.includes("'import.meta'");
  }
}

function withImportsAsCalls(code) {
  let done = '';
  let from = 0;
  for (const match of code.matchAll(EITHER)) {
    done += code.slice(from, match.index);
    from = match.index + match[0].length;
    done += isFollowedByCode(done) ? asCall(match) : match[0];
  }
  return done + code.slice(from);
}

module.exports = { offerModules, withImportsAsCalls };
