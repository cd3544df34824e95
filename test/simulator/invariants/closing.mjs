import { world } from '../world/world.mjs';

const SLACK = 50;

export function closingLetsWorkFinish({ plan, ledger }, fail) {
  const { shutdownTimeout } = plan.client;
  return {
    tick() {
      for (const { kind, since, process } of ledger.calls) {
        if (kind !== 'shutdown' || process.wasPausedSince(since)) continue;
        if (world.now > since + shutdownTimeout + SLACK) fail(`${process.name} is still closing after shutdownTimeout`);
      }
    },
    lose({ call, handle, process }) {
      if (call.kind === 'leader' || !/shut down/.test(handle.signal.reason?.message)) return;
      if (!(world.now > process.closingSince + shutdownTimeout - 2)) fail(`${call.title} was cut short by the close`);
    },
    end({ kind, process }) {
      if (kind !== 'shutdown') return;
      for (const { call, isValid, handle } of ledger.holds) {
        if (call.process === process && handle && isValid)
          fail(`${call.title} was not told that its client has closed`);
      }
    },
  };
}
