import { boundedWaiting, fairOrder } from './bounded-waiting.mjs';
import { closingLetsWorkFinish } from './closing.mjs';
import { latchCountsOnce, permitsAreConserved } from './counts.mjs';
import { busyMeansAHolder, faultsStayWithTheirCaller, nameIsData } from './errors.mjs';
import { bodyHasItsLock, holdAtLeastKeepsOthersOut, oneHolder, tokensRise } from './exclusion.mjs';
import { forgetRule, oneLoad, resultsExpire } from './flights.mjs';
import { noLockLiesIdle } from './idle.mjs';
import { nothingOutlivesItsOwner } from './leaks.mjs';
import { holderIsToldFirst, lateGrantIsGivenBack, lossIsNeverHidden, noFalseError, renewalGoesOn } from './leases.mjs';
import { replicaHasTheGrant } from './replicas.mjs';
import { ticketWorksOnce } from './tickets.mjs';
import { everyCallEnds, nobodyGivesUpEarly } from './time.mjs';

export const P9 = 'P9 faults stay with their caller';

/** Each takes the run and a way to fail it, and gives its listeners for the ledger's events. */
export const INVARIANTS = {
  'one holder': oneHolder,
  'P1 a body never starts without its lock': bodyHasItsLock,
  'P2 the holder is told first': holderIsToldFirst,
  'P3 a late grant is given back': lateGrantIsGivenBack,
  'P4 a loss is never hidden': lossIsNeverHidden,
  'P5 no false error': noFalseError,
  'P5 permits count once': permitsAreConserved,
  'P5 a latch counts once': latchCountsOnce,
  'P6 renewal goes on': renewalGoesOn,
  'P6 nothing outlives its owner': nothingOutlivesItsOwner,
  'P7 no lock lies idle': noLockLiesIdle,
  'P8 busy means a holder or a turn': busyMeansAHolder,
  [P9]: faultsStayWithTheirCaller,
  'P10 closing lets work finish': closingLetsWorkFinish,
  'P12 a name is data': nameIsData,
  'P13 a replica has the grant': replicaHasTheGrant,
  'P14 bounded waiting': boundedWaiting,
  'fair order': fairOrder,
  'nobody gives up early': nobodyGivesUpEarly,
  'every call ends': everyCallEnds,
  'holdAtLeast keeps others out': holdAtLeastKeepsOthersOut,
  'tokens rise': tokensRise,
  'a ticket works once': ticketWorksOnce,
  'the forget rule': forgetRule,
  'one load at a time': oneLoad,
  'results expire': resultsExpire,
};
