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
  electionsOf,
  haveElectionsStarted,
  partiesOf,
  startElection,
} from './app-elections.js';
import { findMembers, type Member } from './candidates.js';
import { PlacedModule } from './hook-order.js';
import { isHandler, isScheduled } from './other-decorators.js';
import { reportUnusedCandidates } from './stray-candidate.js';
import { guardTicks } from './ticks.js';

/** Starts every `@WhileLeader` method's campaign, after the bootstrap hooks of all other modules. */
@Global()
@Module({ imports: [RedissonCoreModule] })
export class StartElectionsModule extends PlacedModule implements OnApplicationBootstrap {
  private onStarted: (() => void) | undefined;
  private readonly started = new Promise<void>((resolve) => (this.onStarted = resolve));

  constructor(
    @Inject(ModulesContainer) private readonly app: App,
    @Inject(APP_CONNECTIONS) private readonly connections: AppConnections,
  ) {
    super(app, 'starts last');
  }

  /** The scheduler starts its timers in its own bootstrap hook, which comes before this module's. */
  override onModuleInit(): void {
    super.onModuleInit();
    this.guardSchedules(findMembers(this.app));
  }

  onApplicationBootstrap(): void {
    if (!haveElectionsStarted(this.app)) this.start();
    this.onStarted?.();
  }

  private start(): void {
    // Found afresh, since a hook may have loaded a module.
    const members = findMembers(this.app);
    // All are checked before any starts, so that a failed start leaves no campaign behind.
    this.guardSchedules(members);
    const parties = partiesOf(members);
    reportUnusedCandidates(this.connections);
    for (const { label } of distinctMethods(members).filter(isHandler)) {
      sharedLog.warn(
        `${printable(label)} also serves a route, event or message. @WhileLeader does not guard those calls, which run on every instance. Use @WithLock for them, on a method of their own.`,
      );
    }
    const excused = this.connections.all.filter(({ elections }) => elections === false).map(({ client }) => client);
    this.app[ELECTIONS] = parties
      .filter(({ client }) => !excused.includes(client) && !client.engine.coordinator.isClosing)
      .map(startElection);
  }

  private guardSchedules(members: readonly Member[]): void {
    for (const member of members.filter(isScheduled)) {
      const elections = () => electionsOf(this.app, member);
      guardTicks(member, {
        all: () => elections().map(({ election }) => election),
        answered: () => this.started.then(() => Promise.all(elections().map(async ({ answered }) => answered))),
      });
    }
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
