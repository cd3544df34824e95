export interface Scheduled {
  /** Call `put` after changing it. */
  readonly dueAt: number;
  /** The heap's own record of where the item is: -1 for nowhere. */
  position: number;
}

/** A binary heap, soonest first. Any member can move or leave in O(log n). */
export class Heap<T extends Scheduled> {
  /** The soonest is at 0. Only the heap changes this list. */
  readonly items: T[] = [];

  /** Adds the item, or moves it to where its `dueAt` now belongs. */
  put(item: T): void {
    if (item.position < 0) item.position = this.items.push(item) - 1;
    this.sift(item);
  }

  /** The item must be a member. */
  remove(item: T): void {
    const last = this.items.pop() as T;
    if (last !== item) {
      this.place(last, item.position);
      this.sift(last);
    }
    item.position = -1;
  }

  private sift(item: T): void {
    const { items } = this;
    let at = item.position;
    for (let parent = (at - 1) >> 1; at > 0 && items[parent].dueAt > item.dueAt; parent = (at - 1) >> 1) {
      this.place(items[parent], at);
      at = parent;
    }
    for (let child = 2 * at + 1; child < items.length; child = 2 * at + 1) {
      if (child + 1 < items.length && items[child + 1].dueAt < items[child].dueAt) child++;
      if (items[child].dueAt >= item.dueAt) break;
      this.place(items[child], at);
      at = child;
    }
    this.place(item, at);
  }

  private place(item: T, position: number): void {
    this.items[position] = item;
    item.position = position;
  }
}
