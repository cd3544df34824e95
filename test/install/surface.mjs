// Compares what the package exports, with its members' types, to surface.txt. `--update` rewrites that.
import { strict as assert } from 'node:assert';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { ROOT } from '../../scripts/run.mjs';

const { exports } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const entries = Object.entries(exports).flatMap(([name, { default: file }]) =>
  file ? [[name, join(ROOT, file.replace(/js$/, 'd.ts'))]] : [],
);
const program = ts.createProgram(
  entries.map(([, file]) => file),
  { module: ts.ModuleKind.NodeNext, strict: true, types: ['node'] },
);
const checker = program.getTypeChecker();

const show = (type) =>
  checker.typeToString(type, undefined, ts.TypeFormatFlags.NoTruncation | ts.TypeFormatFlags.InTypeAlias);
const isOurs = ({ declarations: [declaration] = [] }) =>
  declaration?.getSourceFile().fileName.startsWith(join(ROOT, 'dist')) &&
  !(ts.getCombinedModifierFlags(declaration) & ts.ModifierFlags.Private);
const membersOf = (type, mark) =>
  type
    .getProperties()
    .filter((member) => isOurs(member) && /^\w+$/.test(member.name))
    .map((member) => `  ${mark}${member.name}: ${show(checker.getTypeOfSymbol(member))}`);

function describe(alias) {
  const symbol = alias.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(alias) : alias;
  const [value, declared] = [checker.getTypeOfSymbol(symbol), checker.getDeclaredTypeOfSymbol(symbol)];
  if (symbol.flags & ts.SymbolFlags.Function)
    return [
      `${alias.name}: ${value.getCallSignatures().map((signature) => checker.signatureToString(signature, undefined, ts.TypeFormatFlags.NoTruncation))}`,
    ];
  if (declared.isUnion()) return [`${alias.name}: ${show(declared)}`];
  return [alias.name, ...membersOf(value, 'static '), ...membersOf(declared, '')];
}

const surface = entries.flatMap(([name, file]) => [
  `# ${name}`,
  ...checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file))).flatMap(describe),
]);
const snapshot = join(ROOT, 'test/install/surface.txt');
assert.deepEqual(
  surface.filter((line) => /\bany\b/.test(line)),
  [],
);
if (process.argv.includes('--update')) writeFileSync(snapshot, `${surface.join('\n')}\n`);
assert.deepEqual(surface, readFileSync(snapshot, 'utf8').trimEnd().split('\n'));
