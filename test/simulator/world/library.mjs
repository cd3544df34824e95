// Loads the built library once for all simulated processes. This is the only file that knows of its module state.
import { readFileSync } from 'node:fs';
import Module, { createRequire } from 'node:module';
import { join } from 'node:path';
import { compileFunction } from 'node:vm';
import { world } from './world.mjs';

/** Modules whose state is a process's identity. Each simulated process gets its own. They export only functions. */
const PER_PROCESS = ['core/contract/holder-id.js'];

function giveEachProcessItsOwn(path) {
  const require = createRequire(path);
  const evaluate = compileFunction(readFileSync(path, 'utf8'), ['exports', 'require'], { filename: path });
  const copies = new WeakMap();
  const own = () => {
    if (!copies.has(world.process)) evaluate(copies.set(world.process, {}).get(world.process), require);
    return copies.get(world.process);
  };
  const shared = require(path);
  for (const name of Object.keys(shared)) shared[name] = (...args) => own()[name](...args);
}

function substitute(source, { name, file, find, replace }) {
  const matches = source.split(find).length - 1;
  if (matches !== 1)
    throw new Error(
      `Cannot plant "${name}": ${file} has ${matches} matches for ${find}. Update test/simulator/planted.`,
    );
  return source.replace(find, () => replace);
}

/** A fresh copy of the library that is built under `root`, with `bug` planted in it if one is given. */
export function loadLibrary(root, bug) {
  const built = join(root, 'dist/cjs');
  const require = createRequire(join(built, 'index.js'));
  for (const path of Object.keys(require.cache)) if (path.startsWith(built)) delete require.cache[path];

  const target = bug && join(built, bug.file);
  const planted = bug && substitute(readFileSync(target, 'utf8'), bug);
  const { _compile: compile } = Module.prototype;
  Module.prototype._compile = function (source, path, ...rest) {
    return compile.call(this, path === target ? planted : source, path, ...rest);
  };
  try {
    for (const file of PER_PROCESS) giveEachProcessItsOwn(join(built, file));
    const log = (message) => world.trace(world.process?.name ?? '', `logs: ${message}`);
    require('@nestjs/common').Logger.overrideLogger({ log, warn: log, error: log });
    return require('./index.js');
  } finally {
    Module.prototype._compile = compile;
  }
}
