// A process that holds or waits for locks, for tests that kill or pause one.
import { LockService, Redisson } from 'nestjs-redisson';

const { options, name, kind, callers = 1 } = JSON.parse(process.argv[2]);
const locks = new LockService(await Redisson.create(options));

function hold() {
  process.send('held');
  return new Promise(() => undefined);
}

process.on('disconnect', () => process.exit());
for (let i = 0; i < callers; i++) {
  void (kind === 'permit' ? locks.withPermit(name, hold, { permits: 1 }) : locks.withLock(name, hold, { kind }));
}
