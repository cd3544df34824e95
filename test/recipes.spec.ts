// The recipes, run from the pages that show them.
import { BullModule, getQueueToken } from '@nestjs/bullmq';
import { BadRequestException, ConflictException } from '@nestjs/common';
import Sqlite from 'libsql';
import { LockBusyError, LockLostError, LockService, runDetached } from '../lib/index.js';
import { startApp } from './support/apps.js';
import { startSingle } from './support/deployments.mjs';
import { snippet } from './support/snippets.mjs';
import { elapse, failureOf, gate, nextTurn, occupancy, times, until } from './support/wait.mjs';
import { scenariosOn } from './support/world.js';

const it = scenariosOn(startSingle);
const prefixOf = (world) => ({ keyPrefix: `${world.name}:` });

const { PageController, Pages } = await import(snippet('tickets.md', 'PageController'));
const { Database, TransferService } = await import(snippet('recipes.md', 'TransferService'));
const { Exporter, ExportWorker } = await import(snippet('recipes.md', 'ExportWorker'));
const migrating = await import(snippet('recipes.md', 'Migrator'));
const [withWaitTime, withMaxHoldTime] = [
  await import(snippet('recipes.md', 'Migrator', (code) => code.replace('waitTime: Infinity,', ''))),
  await import(snippet('recipes.md', 'Migrator', (code) => code.replace('maxHoldTime: Infinity', ''))),
];

describe('the edit lock', () => {
  /** Two instances, which take requests in turn. */
  async function setUp(world) {
    const page = { text: '', token: 0, beforeWrite: () => undefined };
    async function save(_id, text, token) {
      if (!text) throw new BadRequestException('The text is empty');
      await page.beforeWrite();
      if (!(token >= page.token)) throw new ConflictException('A later editor has saved');
      Object.assign(page, { text, token });
    }
    const loseReplies = (request, response, next) => {
      if (request.headers['x-lose-reply']) response.end = () => request.socket.destroy();
      next();
    };
    const signIn = (request, _response, next) => ((request.user = { name: request.headers['x-user'] }), next());
    const metadata = { controllers: [PageController], providers: [{ provide: Pages, useValue: { save } }] };
    const urls = await times(2, async () => {
      const app = await startApp(world, metadata, prefixOf(world), (app) => app.use(signIn, loseReplies));
      await app.listen(0, '127.0.0.1');
      return app.getUrl();
    });
    let sent = 0;
    async function send(method, path, body = undefined, headers = {}) {
      const response = await fetch(`${urls[sent++ % 2]}/pages/${path}`, {
        method,
        headers: { 'content-type': 'application/json', connection: 'close', ...headers },
        body: body && JSON.stringify(body),
      });
      return { status: response.status, ...JSON.parse((await response.text()) || '{}') };
    }
    const open = (user, id, body = undefined) => send('POST', `${id}/editor`, body, { 'x-user': user });
    /** The status from each route that takes a ticket. */
    const present = async (id, ticket) => [
      (await send('POST', `${id}/heartbeat`, { ticket })).status,
      (await send('PUT', id, { ticket, text: 'presented' })).status,
      (await send('DELETE', `${id}/editor`, { ticket })).status,
    ];
    return { page, send, open, present };
  }

  it('shows who is editing, and keeps others out until they close the page', async (world) => {
    const { page, send, open, present } = await setUp(world);
    expect(await send('GET', '1/editor')).toEqual({ status: 200 });
    const { ticket } = await open('Ann', 1);
    expect(await send('GET', '1/editor')).toMatchObject({ editor: 'Ann' });
    expect(await open('Bob', 1)).toMatchObject({ status: 409, editor: 'Ann' });
    expect(await present('1', ticket)).toEqual([201, 200, 200]);
    expect(page.text).toBe('presented');
    expect(await present('1', ticket)).toEqual([409, 409, 409]);
    expect(await open('Bob', 1)).toMatchObject({ status: 201 });
  });

  it("keeps the editor's turn after a save that fails validation, and after a lost reply", async (world) => {
    const { send, open, present } = await setUp(world);
    const { ticket } = await open('Ann', 1);
    expect(await send('PUT', '1', { ticket, text: '' })).toMatchObject({ status: 400 });
    await world.redis.pexpire(`${world.name}:page-1`, 50_000);
    await expect(send('POST', '1/heartbeat', { ticket }, { 'x-lose-reply': 'yes' })).rejects.toThrow('fetch failed');
    expect(await world.redis.pttl(`${world.name}:page-1`)).toBeGreaterThan(60_000);
    expect(await open('Bob', 1)).toMatchObject({ status: 409, editor: 'Ann' });
    expect(await present('1', ticket)).toEqual([201, 200, 200]);
  });

  it("refuses junk and another page's ticket, and frees neither page", async (world) => {
    const { page, send, open, present } = await setUp(world);
    const [{ ticket }] = [await open('Ann', 1), await open('Bob', 2)];
    for (const junk of ['junk', undefined, { ticket }]) expect(await present('1', junk)).toEqual([400, 400, 400]);
    expect(await present('2', ticket)).toEqual([403, 403, 403]);
    expect(page.text).toBe('');
    expect(await send('GET', '2/editor')).toMatchObject({ editor: 'Bob' });
    expect(await present('1', ticket)).toEqual([201, 200, 200]);
  });

  it('lets one person take over, and refuses the save that was under way', async (world) => {
    const { page, send, open, present } = await setUp(world);
    const ann = await open('Ann', 1);
    const [stalled, resumed] = [gate(), gate()];
    page.beforeWrite = () => (stalled.open(), resumed.opened);
    const saving = send('PUT', '1', { ticket: ann.ticket, text: 'old' });
    await stalled.opened;
    page.beforeWrite = () => undefined;

    const { holder } = await open('Bob', 1);
    const bob = await open('Bob', 1, { holder });
    expect(await open('Cy', 1, { holder })).toMatchObject({ status: 409, editor: 'Bob' });
    expect(await send('PUT', '1', { ticket: bob.ticket, text: 'new' })).toMatchObject({ status: 200 });
    resumed.open();
    expect(await saving).toMatchObject({ status: 409 });
    expect(await present('1', ann.ticket)).toEqual([409, 409, 409]);
    expect(page.text).toBe('new');
  });

  it('frees the page of a closed tab', async (world) => {
    const { open, present } = await setUp(world);
    const { ticket } = await open('Ann', 1);
    expect(await world.redis.pttl(`${world.name}:page-1`)).toBeLessThanOrEqual(120_000);
    await world.redis.pexpire(`${world.name}:page-1`, 1);
    await until(async () => (await open('Bob', 1)).status === 201);
    expect(await present('1', ticket)).toEqual([409, 409, 409]);
  });
});

describe('the transfer', () => {
  async function setUp(world) {
    const sqlite = new Sqlite(':memory:');
    world.cleanups.push(() => sqlite.close());
    sqlite.exec(`CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER, fence BIGINT DEFAULT 0);
      INSERT INTO accounts (id, balance) VALUES (1, 100), (2, 100), (3, 100)`);
    const run = async (sql, values) => (await nextTurn(), sqlite.prepare(sql.replaceAll('$', '?')).all(values));
    // SQLite has one writer at a time.
    let writing = Promise.resolve();
    const inTurn = (work) => (writing = writing.then(work, work));
    const db = {
      beforeTransaction: () => undefined,
      // As in a driver, the method needs its object.
      inTurn,
      query(sql, values) {
        return this.inTurn(() => run(sql, values));
      },
      async transaction(work) {
        await db.beforeTransaction();
        await inTurn(async () => {
          sqlite.exec('BEGIN');
          await work({ query: run }).catch((error) => (sqlite.exec('ROLLBACK'), Promise.reject(error)));
          sqlite.exec('COMMIT');
        });
      },
    };
    const providers = [TransferService, { provide: Database, useValue: db }];
    const apps = await times(2, () => startApp(world, { providers }, prefixOf(world)));
    return {
      db,
      locks: apps[1].get(LockService),
      banks: apps.map((app) => app.get(TransferService)),
      balances: () =>
        sqlite
          .prepare('SELECT balance FROM accounts ORDER BY id')
          .all()
          .map(({ balance }) => balance),
    };
  }

  it('runs in opposite directions at once, and never overdraws', async (world) => {
    const { banks, balances } = await setUp(world);
    await times(40, (i) => (i % 4 < 2 ? banks[i % 2].transfer(1, 2, 3) : banks[i % 2].transfer(2, 1, 1)));
    expect(balances()).toEqual([60, 140, 100]);
    const failures = await times(8, (i) => banks[i % 2].transfer(1, 3, 25).catch(({ message }) => message));
    expect(failures.filter(Boolean)).toEqual(Array(6).fill('Not enough money'));
    await expect(banks[0].transfer(1, 2, -500)).rejects.toThrow('must be positive');
    expect(balances()).toEqual([10, 140, 150]);
  });

  for (const [account, after] of [
    [1, [0, 100, 200]],
    [2, [100, 0, 200]],
  ]) {
    it(`rolls back a stalled transfer once a later one has used account ${account}`, async (world) => {
      const { db, locks, banks, balances } = await setUp(world);
      db.beforeTransaction = async () => {
        db.beforeTransaction = () => undefined;
        await locks.forceUnlock(`account-${account}`);
        await runDetached(() => banks[1].transfer(account, 3, 100));
      };
      const error = await failureOf(banks[0].transfer(1, 2, 100));
      expect(`${error.message} ${error.cause?.message}`).toContain(`Account ${account} is missing, or a later`);
      expect(balances()).toEqual(after);
    });
  }
});

describe('migrations at start-up', () => {
  const LIMIT = 200;

  /** Starts two instances. The first migration lasts until `isOver`. */
  async function start(world, { Migrations, Migrator }, isOver) {
    const room = occupancy();
    const outcomes = [];
    const runPending = () => room.visit(() => room.visits === 1 && isOver({ room, outcomes }));
    const providers = [Migrator, { provide: Migrations, useValue: { runPending } }];
    const options = { ...prefixOf(world), waitTime: LIMIT, maxHoldTime: LIMIT, lockWatchdogTimeout: 3000 };
    await times(2, async () =>
      outcomes.push(
        await startApp(world, { providers }, options).then(
          () => 'up',
          (e) => e,
        ),
      ),
    );
    return { room, outcomes };
  }

  it("run in one instance at a time, past the module's limits", async (world) => {
    const { room, outcomes } = await start(world, migrating, () => world.untilWaiting().then(() => elapse(3 * LIMIT)));
    expect({ outcomes, ...room }).toMatchObject({ outcomes: ['up', 'up'], visits: 2, peak: 1 });
  });

  it("control: the module's waitTime crashes the instance that waits", async (world) => {
    const { outcomes } = await start(world, withWaitTime, ({ outcomes }) => until(() => outcomes.length));
    expect(outcomes).toEqual([expect.any(LockBusyError), 'up']);
  });

  it("control: the module's maxHoldTime lets both migrate", async (world) => {
    const { room, outcomes } = await start(world, withMaxHoldTime, ({ outcomes }) => until(() => outcomes.length));
    expect({ outcomes, ...room }).toMatchObject({ outcomes: ['up', expect.any(LockLostError)], peak: 2 });
  });
});

describe('the limit for each tenant', () => {
  it("serves others past one tenant's backlog, and finishes that too", async (world) => {
    const rooms = { big: occupancy(), small: occupancy() };
    const stalled = gate();
    const run = (tenantId) => rooms[tenantId].visit(() => (tenantId === 'big' ? stalled.opened : nextTurn()));
    const connection = { host: '127.0.0.1', port: world.deployment.servers[0].port };
    const [app] = await times(2, () => {
      const imports = [BullModule.forRoot({ connection }), BullModule.registerQueue({ name: 'exports' })];
      const providers = [ExportWorker, { provide: Exporter, useValue: { run } }];
      return startApp(world, { imports, providers }, prefixOf(world));
    });
    world.cleanups.push(stalled.open);
    const queue = app.get(getQueueToken('exports'));
    const jobsOf = (tenantId, length) => Array.from({ length }, () => ({ name: 'export', data: { tenantId } }));

    // More than the 20 slots of both workers.
    await queue.addBulk([...jobsOf('big', 24), ...jobsOf('small', 3)]);
    await until(async () => (await queue.getCompletedCount()) === 3);
    expect([rooms.small.visits, rooms.big.visits]).toEqual([3, 2]);
    expect(await app.get(LockService).list('tenant:big:*')).toMatchObject([{ kind: 'permit', holders: [{}, {}] }]);

    stalled.open();
    await until(async () => (await queue.getCompletedCount()) === 27, 45_000);
    expect(rooms.big).toMatchObject({ visits: 24, peak: 2 });
    expect(await queue.getFailedCount()).toBe(0);
  });
});
