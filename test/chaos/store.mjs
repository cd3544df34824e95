/** What the fenced lock protects: a list that holders read, and write back with their own id added. */
export class Store {
  acknowledged = [];
  refused = 0;
  #versions = [undefined];
  #highestToken = 0;

  constructor(checksTokens) {
    this.checksTokens = checksTokens;
  }

  /** With a `version` it is a write on top of that version, and otherwise a read. Both raise the fence. */
  serve({ id, token, version }) {
    const isStale = this.checksTokens && token < this.#highestToken;
    this.#highestToken = Math.max(this.#highestToken, token);
    if (version !== undefined && isStale) this.refused++;
    if (version !== undefined && !isStale) {
      this.#versions.push({ id, previous: this.#versions[version] });
      this.acknowledged.push(id);
    }
    return { id, version: this.#versions.length - 1 };
  }

  get stored() {
    const ids = [];
    for (let version = this.#versions.at(-1); version; version = version.previous) ids.push(version.id);
    return ids;
  }
}
