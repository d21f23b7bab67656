// Builds proofs from c2sp.org/tlog-tiles, which every such log serves. A tile is not checked by
// itself: a wrong one gives a proof that fails.
import { consistencyRanges, inclusionRanges, nodeHash, splitPoint } from "../verify/merkle.js";
import { need } from "../verify/refusal.js";
import { orNull } from "./http.js";

/** @import {Inclusion, LeafRange} from "../verify/merkle.js" */
/** @import {Http} from "./http.js" */

export const TILE_WIDTH = 256;
const WIDTH = BigInt(TILE_WIDTH);

/**
 * @template T
 * @param {Map<string, T>} cache
 * @param {string} key
 * @param {() => T} make
 */
function cached(cache, key, make) {
  const value = cache.get(key) ?? make();
  cache.set(key, value);
  return value;
}

/** The tiles of one tree size. It keeps failures too, so use a new one for each job. */
export class Tiles {
  /** @type {Map<string, Promise<Uint8Array>>} */ tiles = new Map();
  /** @type {Map<string, Promise<Uint8Array>>} */ hashes = new Map();

  /**
   * @param {Http} http
   * @param {bigint} size
   */
  constructor(http, size) {
    this.http = http;
    this.size = size;
  }

  /**
   * @param {number | "entries"} level
   * @param {bigint} number
   */
  async fetchTile(level, number) {
    const groups = number.toLocaleString("en-US").split(",");
    const name = groups.map(
      (group, i) => (i < groups.length - 1 ? "x" : "") + group.padStart(3, "0"),
    );
    const path = `tile/${level}/${name.join("/")}`;
    const width = (this.size >> BigInt(level === "entries" ? 0 : 8 * level)) - number * WIDTH;
    // A log may drop a partial tile once the full one exists.
    const partial = width < WIDTH ? await orNull(this.http.bytes(`${path}.p/${width}`), 404) : null;
    return partial ?? this.http.bytes(path);
  }

  /**
   * @param {LeafRange} range
   * @returns {Promise<Uint8Array>}
   */
  rangeHash({ start, end }) {
    return cached(this.hashes, `${start} ${end}`, async () => {
      const level = ((end - start).toString(2).length - 1) >> 3;
      if (end - start === WIDTH ** BigInt(level))
        return this.storedHash(level, start / (end - start));
      const middle = splitPoint({ start, end });
      const halves = [
        this.rangeHash({ start, end: middle }),
        this.rangeHash({ start: middle, end }),
      ];
      const [left, right] = await Promise.all(halves);
      return nodeHash(left, right);
    });
  }

  /**
   * @param {number} level
   * @param {bigint} position
   */
  async storedHash(level, position) {
    const number = position / WIDTH;
    const tile = await cached(this.tiles, `${level} ${number}`, () =>
      this.fetchTile(level, number),
    );
    const offset = 32 * Number(position % WIDTH);
    need(offset + 32 <= tile.length, `tile ${number} of level ${level} is cut short`);
    return tile.subarray(offset, offset + 32);
  }

  /**
   * @param {bigint} index
   * @returns {Promise<Inclusion>}
   */
  async inclusion(index) {
    const ranges = inclusionRanges(index, this.size);
    return { index, hashes: await Promise.all(ranges.map((range) => this.rangeHash(range))) };
  }

  /** @param {bigint} oldSize */
  consistency(oldSize) {
    return Promise.all(consistencyRanges(oldSize, this.size).map((range) => this.rangeHash(range)));
  }

  /** @param {number} number Of the entry bundle. */
  async entries(number) {
    const bundle = await this.fetchTile("entries", BigInt(number));
    const entries = [];
    for (let offset = 0; offset < bundle.length;) {
      const end = offset + 2 + bundle[offset] * 256 + bundle[offset + 1];
      need(end <= bundle.length, `entry bundle ${number} is cut short`);
      entries.push(bundle.slice(offset + 2, end));
      offset = end;
    }
    return entries;
  }
}
