import { Global, Inject, Module, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { sharedLog } from '../client/engine.js';
import { printable } from '../core/base/text.js';
import { WaitGroup } from '../core/base/wait-group.js';
import { APP_CONNECTIONS, type AppConnections, RedissonCoreModule } from './app-connections.js';
import {
  type App,
  distinctMethods,
  ELECTIONS,
  START_UP,
  haveElectionsStarted,
  partiesOf,
  startElection,
} from './app-elections.js';
import { findMembers } from './candidates.js';
import { PlacedModule } from './hook-order.js';
import { isHandler, isScheduleOff } from './other-decorators.js';
import { reportUnusedCandidates } from './stray-candidate.js';
import { guardTicks } from './ticks.js';

/** Guards scheduled methods before the scheduler reads them. That is the only chance for an object from a factory. */
@Global()
@Module({})
export class GuardTicksModule extends PlacedModule {
  constructor(@Inject(ModulesContainer) private readonly app: App) {
    super(app, 'starts first');
  }

  override onModuleInit(): void {
    super.onModuleInit();
    let end!: () => void;
    const ended = new Promise<void>((resolve) => (end = resolve));
    this.app[START_UP] ??= { ended, end };
    for (const member of findMembers(this.app)) guardTicks(this.app, member);
  }
}

/** Starts every `@WhileLeader` method's campaign, after the bootstrap hooks of all other modules. */
@Global()
@Module({ imports: [RedissonCoreModule] })
export class StartElectionsModule extends PlacedModule implements OnApplicationBootstrap {
  constructor(
    @Inject(ModulesContainer) private readonly app: App,
    @Inject(APP_CONNECTIONS) private readonly connections: AppConnections,
  ) {
    super(app, 'starts last');
  }

  onApplicationBootstrap(): void {
    if (haveElectionsStarted(this.app)) return;
    // Found afresh, since a hook may have loaded a module.
    const members = findMembers(this.app);
    const excused = this.connections.all.filter(({ elections }) => elections === false).map(({ client }) => client);
    // All are checked before any starts, so that a failed start leaves no campaign behind.
    const parties = partiesOf(members, this.connections).filter(
      ({ client }) => !excused.includes(client) && !client.engine.coordinator.isClosing,
    );
    reportUnusedCandidates(this.connections);
    for (const { label } of distinctMethods(members).filter(isHandler)) {
      sharedLog.warn(
        `${printable(label)} also serves a route, event or message. @WhileLeader does not guard those calls, which run on every instance. Use @WithLock for them, on a method of their own.`,
      );
    }
    const campaigning = distinctMethods(parties.flatMap(({ members }) => members));
    for (const { label } of campaigning.filter((member) => isScheduleOff(this.app, member))) {
      sharedLog.warn(
        `${printable(label)} has @WhileLeader, but its schedule is off in this app, so no instance runs it while this one leads. Import ScheduleModule.forRoot() and enable the job, or set elections: false.`,
      );
    }
    this.app[ELECTIONS] = parties.map(startElection);
    this.app[START_UP]?.end();
  }
}

/** Ends their terms before any other module is destroyed, while what the leaders use is still open. */
@Global()
@Module({ imports: [RedissonCoreModule] })
export class StopElectionsModule extends PlacedModule implements OnModuleDestroy {
  constructor(
    @Inject(ModulesContainer) private readonly app: App,
    @Inject(APP_CONNECTIONS) private readonly connections: AppConnections,
  ) {
    super(app, 'closes first');
  }

  async onModuleDestroy(): Promise<void> {
    // An app can be closed while it starts, and `elect()` can be called at any time.
    for (const { client } of this.connections.all) client.engine.coordinator.isClosing = true;
    const stops = (this.app[ELECTIONS] ?? []).map(({ client, election }) => {
      const stopping = new WaitGroup();
      stopping.track(election.stop());
      return client.engine.coordinator.spendShutdownTimeOn(stopping);
    });
    await Promise.all(stops);
  }
}
