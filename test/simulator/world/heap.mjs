const isBefore = (a, b) => a.time < b.time || (a.time === b.time && a.order < b.order);

/** Events by their time, and within one time in the order that they were added. */
export class EventHeap {
  #events = [];
  #added = 0;

  push(event) {
    const events = this.#events;
    event.order = this.#added++;
    let at = events.length;
    for (; at > 0 && isBefore(event, events[(at - 1) >> 1]); at = (at - 1) >> 1) events[at] = events[(at - 1) >> 1];
    events[at] = event;
    return event;
  }

  pop() {
    const events = this.#events;
    const first = events[0];
    const last = events.pop();
    if (events.length === 0) return first;
    let at = 0;
    for (let child = 1; child < events.length; at = child, child = 2 * at + 1) {
      if (child + 1 < events.length && isBefore(events[child + 1], events[child])) child++;
      if (!isBefore(events[child], last)) break;
      events[at] = events[child];
    }
    events[at] = last;
    return first;
  }
}
