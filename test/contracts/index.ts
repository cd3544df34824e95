import { faultContract } from './faults.js';
import { leaseContract } from './leases.js';
import { ownershipContract } from './ownership.js';
import { SUBJECTS, withSubject } from './subjects.js';
import { waitingContract } from './waiting.js';

export function lockContracts(scenario, subject, { network = true } = {}) {
  const contracts = [ownershipContract, waitingContract, leaseContract, ...(network ? [faultContract] : [])];
  describe(`${subject.kind} lock`, () => {
    for (const contract of contracts) contract(withSubject(scenario, subject), subject);
  });
}

export function everyKind(scenario, options = {}) {
  for (const subject of Object.values(SUBJECTS)) lockContracts(scenario, subject, options);
}

/** Every kind on Sentinel and Cluster is the long matrix's job. */
export function kindsForTopology(scenario) {
  if (process.env.FULL_MATRIX) everyKind(scenario);
  else lockContracts(scenario, SUBJECTS.plain);
}
