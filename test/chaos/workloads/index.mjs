// A workload is one file that exports:
//   callers                      The kind of each concurrent caller in a process.
//   namesFor(kind, random)       The names that a call goes to.
//   perform(call, context)       Makes the call, in a worker. `call.enter(handle)` and `call.confirm(handle)` record a
//                                hold, and `call.record(fields)` anything else. The context is in ../worker.mjs.
//   check(run, { locks, client })  Gives lists of violations by title. `run.calls` has only this workload's calls, and
//                                the client is a new one, made once the workers have stopped.
//   since                        Optional. The first release that has what it calls.
// The name of a counter, which outlasts its use, must start with "permits-" or "semaphore-".
import * as election from './election.mjs';
import * as fencing from './fencing.mjs';
import * as flight from './flight.mjs';
import * as mixed from './mixed.mjs';
import * as pool from './pool.mjs';
import * as readers from './readers.mjs';
import * as semaphore from './semaphore.mjs';
import * as short from './short.mjs';
import * as tickets from './tickets.mjs';

export const WORKLOADS = { mixed, fencing, pool, readers, semaphore, short, flight, election, tickets };
