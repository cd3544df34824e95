import { LinkedList } from '../core/base/linked-list.js';
import type { Call } from './call.js';

/** However late the answers, this many calls may be in flight. */
const LEAST_ROOM = 64;
/** What a timely answer gives back. Room then grows by a quarter in a round trip, so it cannot overshoot by much. */
const REGAINED = 1 / 4;
/** An answer within this many round trips was slowed by distance, which less room would not help. */
const DISTANCE_MARGIN = 1.5;
/** No further result leaves, or is asked for, while this many bytes are in flight. */
const BYTES_IN_FLIGHT = 8 * 1024 * 1024;

/** The calls of one priority that wait to leave, and how many more may be in flight. */
export class Backlog {
  readonly calls = new LinkedList<Call>();
  private room: number;
  private bytesInFlight = 0;
  private limit: number;
  /** The quickest answer since the room was last at its least. */
  private roundTrip = 0;

  constructor(private readonly most: number) {
    this.room = this.limit = most;
  }

  /** Moves to `leaving` the calls that there is room for. */
  takeNext(leaving: Call[]): void {
    const { calls } = this;
    for (let call = calls.first; call && this.room > 0 && this.bytesInFlight < BYTES_IN_FLIGHT; call = calls.first) {
      calls.remove(call);
      this.takeRoom(call);
      leaving.push(call);
    }
  }

  takeAll(taken: Call[]): void {
    for (let call = this.calls.first; call; call = this.calls.first) {
      this.calls.remove(call);
      taken.push(call);
    }
  }

  takeRoom({ bytes }: Call): void {
    this.room--;
    this.bytesInFlight += bytes;
  }

  giveRoom({ bytes }: Call): void {
    this.room++;
    this.bytesInFlight -= bytes;
  }

  /**
   * Late answers shrink the room. Otherwise a starved process or a narrow network would take so long over each
   * roomful that every grant came too late, and was asked for again.
   */
  adapt(took: number, lateAfter: number): void {
    this.roundTrip = this.limit === LEAST_ROOM ? took : Math.min(this.roundTrip, took);
    const isLate = took > lateAfter && took > Math.min(DISTANCE_MARGIN * this.roundTrip, 2 * lateAfter);
    const limit = isLate ? Math.max(this.limit - 1, LEAST_ROOM) : Math.min(this.limit + REGAINED, this.most);
    this.room += limit - this.limit;
    this.limit = limit;
  }
}
