// What the specs in test/unit take from Jest, for when Mocha runs them. Mocha has `describe`, `it` and the hooks.
import { expect } from 'expect';

globalThis.expect = expect;
