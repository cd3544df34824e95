import { answersContract } from './answers.js';
import { counterContracts } from './counters.js';
import { electionContract } from './election.js';
import { fairnessContract, weightContract } from './fairness.js';
import { faultContract } from './faults.js';
import { flightContract } from './flight.js';
import { inspectionContract } from './inspection.js';
import { kindContracts } from './kinds.js';
import { leaseContract } from './leases.js';
import { limitsContract } from './limits.js';
import { ownershipContract } from './ownership.js';
import { stringLockContract } from './string-locks.js';
import { SUBJECTS, withSubject } from './subjects.js';
import { ticketsContract } from './tickets.js';
import { turnsContract } from './turns.js';
import { waitingContract } from './waiting.js';

export function lockContracts(scenario, subjects, { network = true } = {}) {
  const contracts = [
    ownershipContract,
    waitingContract,
    leaseContract,
    limitsContract,
    ...(network ? [faultContract] : []),
  ];
  // Jest runs one block at a time. In a single block, no kind waits for the slowest test of the kind before it.
  describe('the contract of a', () => {
    for (const subject of subjects) {
      for (const contract of contracts) contract(withSubject(scenario, subject), subject);
    }
  });
}

export function allContracts(scenario, { network = true, subjects = Object.values(SUBJECTS) } = {}) {
  lockContracts(scenario, subjects, { network });
  kindContracts(scenario);
  if (network) turnsContract(scenario);
  if (network) fairnessContract(scenario);
  weightContract(scenario);
  electionContract(scenario);
  flightContract(scenario, { network });
  ticketsContract(scenario, { network });
  inspectionContract(scenario);
  if (network) stringLockContract(scenario);
  answersContract(scenario);
  counterContracts(scenario, { network });
}

/** On Sentinel and Cluster, the promises are checked for every kind only in the long matrix. */
export const TOPOLOGY_SUBJECTS = process.env.FULL_MATRIX ? Object.values(SUBJECTS) : [SUBJECTS.plain];
