// Fetches one run from a log and verifies it. Reading again fetches only what is new.
import { ADMIN_RUN } from "../verify/admission.js";
import { hex } from "../verify/bytes.js";
import { RUN_NAME } from "../verify/commit.js";
import { mapPooled } from "../verify/pool.js";
import { need, within } from "../verify/refusal.js";
import { contentOf, verifyEntry, verifyRun } from "../verify/run.js";
import { Blobs } from "./blobs.js";
import { Unavailable } from "./http.js";
import { TILE_WIDTH, Tiles } from "./tiles.js";

/** @import {Head} from "../verify/checkpoint.js" */
/** @import {BlobRef, Commit} from "../verify/commit.js" */
/** @import {Progress} from "../verify/pool.js" */
/** @import {Placed, RunRecord} from "../verify/run.js" */
/** @import {Log} from "./log.js" */

const ENTRIES_WORTH_A_BUNDLE = 4;
const BUNDLES_AT_ONCE = 3;
const KEPT_BLOB_BYTES = 4096; // Larger content is fetched and checked again when it is shown.

/** @param {BlobRef} ref */
function blobKey(ref) {
  return `${hex(ref.hash)} ${ref.length}`;
}

export class RunReader {
  /** @type {number[]} By seq. */ indexes = [];
  /** @type {Map<string, Uint8Array | null>} The blobs that were checked. */ blobs = new Map();
  /** @type {Map<number, Commit>} By index. */ commits = new Map();
  /** @type {RunRecord | null} */ record = null;

  /**
   * @param {Log} log
   * @param {string} run
   */
  constructor(log, run) {
    this.log = log;
    this.run = run;
  }

  /**
   * Returns the same record as before if neither the run nor the log's head has changed.
   * @param {Progress} progress
   * @param {(draft: RunRecord) => void} [onDraft] As for verifyRun().
   */
  async read(progress, onDraft) {
    if (!RUN_NAME.test(this.run)) throw new Unavailable(404, "that is not a run's name");
    const known = this.indexes;
    const indexes = known.concat(await this.log.indexes(this.run, known.length));
    const { head } = await this.log.head(BigInt((indexes.at(-1) ?? 0) + 1));
    const before = this.record?.source.head;
    const isSame = before?.note === head.note && before.witnessed === head.witnessed;
    if (this.record && isSame && indexes.length === known.length) return this.record;
    // Listed after the head was fetched, so that nothing under that head is left out.
    const admin = (await this.log.indexes(ADMIN_RUN, 0)).filter((index) => index < head.size);
    const own = this.run === ADMIN_RUN ? [] : indexes;
    const tiles = new Tiles(this.log.http, head.size);
    await this.fetchCommits([...admin, ...own], head, tiles, progress);
    const isEnd = (/** @type {number} */ seq) => seq === 0 || seq === own.length - 1;
    const proved = this.run === ADMIN_RUN ? admin : own;
    const blobs = new Blobs(this.log.http);
    const source = {
      head,
      run: this.run,
      admin: await Promise.all(admin.map((index) => this.place(index, tiles))),
      commits: await Promise.all(own.map((at, seq) => this.place(at, isEnd(seq) ? tiles : null))),
      content: (/** @type {BlobRef} */ ref) => this.content(ref),
      expect: (/** @type {BlobRef[]} */ refs) =>
        blobs.expect(refs.filter((ref) => !this.blobs.has(blobKey(ref)))),
      has: async (/** @type {BlobRef} */ ref) =>
        this.blobs.has(blobKey(ref)) || (await this.content(ref, blobs)) !== null,
      prove: (/** @type {Commit} */ { seq }) =>
        new Tiles(this.log.http, head.size).inclusion(BigInt(proved[seq])),
    };
    this.record = await verifyRun(source, progress, onDraft);
    this.indexes = indexes;
    return this.record;
  }

  /**
   * @param {number} index
   * @param {Tiles | null} tiles Null if the chain of hashes is proof enough.
   * @returns {Promise<Placed>}
   */
  async place(index, tiles) {
    const commit = /** @type {Commit} */ (this.commits.get(index));
    return { commit, proof: tiles && (await tiles.inclusion(BigInt(index))) };
  }

  /**
   * @param {number[]} indexes
   * @param {Head} head
   * @param {Tiles} tiles
   * @param {Progress} progress
   */
  async fetchCommits(indexes, head, tiles, progress) {
    const wanted = indexes.filter((index) => !this.commits.has(index));
    const groups = Map.groupBy(wanted, (index) => Math.floor(index / TILE_WIDTH));
    let done = 0;
    await mapPooled([...groups], BUNDLES_AT_ONCE, async ([number, group]) => {
      const bundle = group.length >= ENTRIES_WORTH_A_BUNDLE ? await tiles.entries(number) : null;
      const fetchOne = (/** @type {number} */ index) =>
        within(`entry ${index}`, async () => {
          const entry = bundle
            ? bundle[index % TILE_WIDTH]
            : await this.log.http.bytes(`v1/entries/${index}`);
          need(entry, "its entry bundle is cut short");
          const prove = () => tiles.inclusion(BigInt(index));
          this.commits.set(index, await verifyEntry(entry, head, prove));
        });
      await Promise.all(group.map(fetchOne));
      done += group.length;
      progress("Checking signatures", done, wanted.length);
    });
  }

  /** @param {BlobRef} ref */
  async content(ref, blobs = new Blobs(this.log.http)) {
    const kept = this.blobs.get(blobKey(ref));
    if (kept) return kept;
    const content = await contentOf(ref, await blobs.get(ref));
    if (content) this.blobs.set(blobKey(ref), content.length <= KEPT_BLOB_BYTES ? content : null);
    return content;
  }
}
