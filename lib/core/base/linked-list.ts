export interface Linked<T> {
  ahead: T | undefined;
  behind: T | undefined;
}

/** First in, first out, and any member can leave in O(1). An item is in one list at most. */
export class LinkedList<T extends Linked<T>> {
  first: T | undefined;
  last: T | undefined;

  push(item: T): void {
    item.ahead = this.last;
    if (this.last) this.last.behind = item;
    else this.first = item;
    this.last = item;
  }

  /** For an item that has another ahead of it. */
  moveToFront(item: T): void {
    this.remove(item);
    item.behind = this.first;
    this.first = (this.first as T).ahead = item;
  }

  remove(item: T): void {
    const { ahead, behind } = item;
    if (ahead) ahead.behind = behind;
    else this.first = behind;
    if (behind) behind.ahead = ahead;
    else this.last = ahead;
    item.ahead = item.behind = undefined;
  }

  toArray(): T[] {
    const items: T[] = [];
    for (let item = this.first; item; item = item.behind) items.push(item);
    return items;
  }
}
