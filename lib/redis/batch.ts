import type { Call } from './call.js';
import type { Declaring, ScriptReach } from './capabilities.js';
import { guardKey, tagOf } from './keys.js';
import type { Publishing, Script } from './script.js';

/** Small enough to hold Redis for under a millisecond, and to keep Redis and Node busy at once. */
const CALLS_PER_BATCH = 128;
const BYTES_PER_BATCH = 512 * 1024;
/** A larger result goes by itself, which spares it the batch's JSON. */
const LARGEST_BATCHED = 64 * 1024;

/** The calls that share one script call. */
export type Batch = readonly Call[];

interface Filling {
  readonly calls: Call[];
  bytes: number;
}

/** Groups calls by script, as far as the server can run them together. Each group keeps its calls' order. */
export function intoBatches(calls: readonly Call[], reach: ScriptReach): Batch[] {
  if (calls.length === 1) return [calls];
  const batches: Call[][] = [];
  const filling = new Map<Script, Map<number | string, Filling>>();
  for (const call of calls) {
    if (call.alone || call.bytes > LARGEST_BATCHED) {
      batches.push([call]);
      continue;
    }
    const { script } = call.operation;
    const place = reach === 'key' ? call.keys[0] : call.slot;
    let byPlace = filling.get(script);
    if (!byPlace) filling.set(script, (byPlace = new Map<number | string, Filling>()));
    let batch = byPlace.get(place);
    if (!batch || batch.calls.length === CALLS_PER_BATCH || batch.bytes + call.bytes > BYTES_PER_BATCH) {
      byPlace.set(place, (batch = { calls: [], bytes: 0 }));
      batches.push(batch.calls);
    }
    batch.calls.push(call);
    batch.bytes += call.bytes;
  }
  return batches;
}

export function scriptOf(batch: Batch): Script {
  const { operation } = batch[0];
  return batch.length === 1 ? operation.loneScript : operation.script;
}

/** A renewal lists its own few keys, which exist, so that it can run while their slot is moving. */
const takesGuard = ({ operation, priority }: Call): boolean => !!operation.helperKeys && priority !== 'renewal';

function helperKeysOf({ operation: { helperKeys = {} }, keys, args }: Call): string[] {
  const tag = tagOf(keys[0]);
  return Object.values(helperKeys).map((naming) => naming(tag, String(args[0])));
}

/**
 * The arguments of `EVAL` or `EVALSHA`. `script` is the source or the hash of `scriptOf(batch)`.
 * With `takesAnySize`, a lone call's result may be larger than its room.
 */
export function encode(
  batch: Batch,
  script: string,
  publishing: Publishing,
  declaring: Declaring,
  takesAnySize = false,
): string[] {
  const encoded = [script, ''];
  for (const { keys } of batch) for (const key of keys) encoded.push(key);
  // After the others, where the script does not look.
  if (declaring === 'guard' && batch.some(takesGuard)) encoded.push(guardKey(tagOf(batch[0].keys[0])));
  else if (declaring !== 'none') for (const call of batch) encoded.push(...helperKeysOf(call));
  encoded[1] = String(encoded.length - 2);
  encoded.push(publishing);
  if (batch.length === 1) {
    for (const arg of batch[0].args) encoded.push(String(arg));
    if (batch[0].operation.returnsResult) encoded.push(takesAnySize ? '0' : String(batch[0].bytes));
    return encoded;
  }
  const values: string[] = [];
  for (const { operation, args, bytes } of batch) {
    values.push(operation.name);
    for (const arg of args) values.push(String(arg));
    if (operation.returnsResult) values.push(String(bytes));
  }
  encoded.push(JSON.stringify(values));
  return encoded;
}
