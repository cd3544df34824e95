// One process of the chaos run. It writes each event before going on, so a kill loses none.
import { openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { LockService, Redisson } from 'nestjs-redisson';
import { gate, times } from '../support/wait.mjs';
import { PERMITS, LOCKS, stamp } from './history.mjs';
import { seededRandom } from './random.mjs';

const { label, seed, options, file, kinds } = JSON.parse(process.argv[2]);
const random = seededRandom(seed);
const output = openSync(file, 'a');
Logger.overrideLogger(false);
const client = await Redisson.create({ ...options, lazyInitialization: true });
const locks = new LockService(client);

let running = true;
let calls = 0;
const replies = new Map();
process.on('message', (message) => (message === 'stop' ? (running = false) : replies.get(message.id).open(message)));

/** The store is in the parent process, out of the nemesis's reach. */
function askStore(request) {
  replies.set(request.id, gate());
  process.send(request);
  return replies.get(request.id).opened;
}

async function call(kind) {
  const id = `${label}.${++calls}`;
  const record = (type, details, at = stamp()) =>
    writeSync(output, `${JSON.stringify({ id, type, at, ...details })}\n`);
  const body = async (handle) => {
    const { token } = handle;
    const confirm = () => {
      const at = stamp();
      handle.assertHeld();
      record('valid', {}, at);
    };
    record('enter', { token });
    confirm();
    for (let steps = random() < 0.01 ? 60 : 1; steps > 0; steps--) {
      confirm();
      await sleep(random() * 20);
    }
    if (kind === 'fenced') {
      // No check between read and write, as for a holder that is paused just after its last one.
      const { version } = await askStore({ id, token });
      await askStore({ id, token, version });
    }
    confirm();
  };
  const waitTime = random() < 0.3 ? Math.floor(random() * 100) : undefined;
  record('ask', { kind, process: label });
  const outcome =
    kind === 'permit'
      ? locks.withPermit(LOCKS[kind], body, { waitTime, permits: PERMITS })
      : locks.withLock(LOCKS[kind], body, { waitTime, kind });
  record(
    'done',
    await outcome.then(
      () => ({}),
      (error) => ({ error: error.code ?? String(error) }),
    ),
  );
}

await times(kinds.length, async (i) => {
  while (running) await call(kinds[i]).then(() => sleep(random() * 10));
});
await client.shutdown();
process.disconnect();
