import { world } from '../world/world.mjs';
import { isAwake } from './exclusion.mjs';

export function ticketWorksOnce({ plan, ledger, resources }, fail) {
  const [used, tried] = [new Set(), new Set()];
  let latest;
  const isGood = (ticket) => world.now < ticket.goodUntil - 2 && !ledger.spansWipe(ticket.from);
  return {
    detach: (ticket) => (latest = ticket),
    begin(call) {
      if (call.renewed) call.wasUsed = used.has(call.renewed);
      if (!call.ticket) return;
      if (tried.has(call.ticket)) call.ticket.isContested = true;
      tried.add(call.ticket);
    },
    enter({ call, resource, handle, isValid, process }) {
      const { ticket, title } = call;
      if (resource !== resources.export) return;
      if (!ticket) {
        const isParked = latest && !tried.has(latest) && isGood(latest);
        if (isParked && isValid && isAwake(process)) fail(`${title} took a lock that was detached`);
        return;
      }
      if (used.has(ticket)) fail(`${title} resumed a ticket that had been used`);
      if (handle.token !== ticket.token) fail(`${title} changed the token from ${ticket.token} to ${handle.token}`);
      used.add(ticket);
    },
    end({ ticket, renewed, wasUsed, isWaiting, result, error, title }) {
      if (renewed && !error && wasUsed) fail(`${title} renewed a ticket that had been used`);
      if (renewed && !error && result !== renewed.token)
        fail(`${title} gave the token ${result}, not ${renewed.token}`);
      if (renewed && error?.code === 'LOCK_LOST' && plan.isCalm && !tried.has(renewed) && isGood(renewed))
        fail(`${title} was refused a good ticket`);
      if (!ticket || !isWaiting || error?.code !== 'LOCK_LOST' || !plan.isCalm) return;
      if (!ticket.isContested && isGood(ticket)) fail(`${title} was refused a good ticket`);
    },
  };
}
