/** How long a process may keep a contended lock to itself before others go first. */
export const SLICE = 5;

/**
 * A lock lies unused for two round trips when it changes process, which is costly far from Redis. So a slice has some
 * overtime. Only a few hand-offs fit in it, because bodies that do no I/O would hold up the event loop throughout.
 */
const OVERTIME = { roundTrips: 8, longest: 15, handOffs: 4 };

/** The time for which a process passes a lock among its own callers. */
export class Slice {
  private readonly endsAt: number;
  private readonly overtime: number;
  private handOffsInOvertime = 0;

  constructor(grantedAt: number, roundTrip: number) {
    this.endsAt = grantedAt + SLICE;
    this.overtime = Math.min(Math.floor(OVERTIME.roundTrips * roundTrip), OVERTIME.longest);
  }

  isOver(time: number): boolean {
    return time >= this.endsAt;
  }

  /** Answers whether there is time for one more hand-off, and counts it. */
  allowHandOff(time: number): boolean {
    if (!this.isOver(time)) return true;
    return time < this.endsAt + this.overtime && this.handOffsInOvertime++ < OVERTIME.handOffs;
  }
}
