// The admission rules of spec/formats.md, as far as one run and the admin chain can show them.
import { equal, hex } from "./bytes.js";
import { textField } from "./commit.js";
import { KeyType, parseVkey } from "./keys.js";
import { need } from "./refusal.js";

/** @import {Commit} from "./commit.js" */
/** @import {Key} from "./keys.js" */
/** @typedef {{key: Key, grantedAt: bigint, revokedAt: bigint | null}} Grant */
/** @typedef {{reason: string, commit: Commit}} Erasure */

export const ADMIN_RUN = "admin";

/**
 * @param {Commit | undefined} previous The run's newest commit so far.
 * @param {Commit} commit
 */
export function checkFollows(previous, commit) {
  const seq = previous ? previous.seq + 1 : 0;
  need(commit.run !== "latest", "no run may be named latest");
  if (previous && commit.run !== ADMIN_RUN) {
    need(equal(commit.publicKey, previous.publicKey), "the run belongs to another key", "denied");
  }
  need(previous?.kind !== "seal", "it follows the run's seal", "conflict");
  need(commit.seq === seq, `its seq is ${commit.seq}, where ${seq} is due`, "conflict");
  const linked = !previous || (commit.parents.length > 0 && equal(commit.parents[0], previous.id));
  need(linked, "its first parent is not the commit before it", "conflict");
}

/**
 * @param {Commit} commit
 * @param {string} name The body's only field.
 */
function keyInBody({ body, kind }, name) {
  const vkey = textField(body, name);
  need(vkey !== null && body.size === 1, `a ${kind} has the one field "${name}"`);
  return parseVkey(vkey, KeyType.signing);
}

/** Who may write, and what is erased, according to the admin chain. */
export class Authority {
  /** @type {Key[]} The first began the log, and the last is in office. */ roots = [];
  /** @type {Map<string, Grant>} By public key. */ grants = new Map();
  /** @type {Map<string, Erasure>} By blob hash. */ erasures = new Map();
  /** @type {Commit[]} */ chain = [];
  lastIndex = -1n;

  /** @param {string} origin */
  constructor(origin) {
    this.origin = origin;
  }

  /** @param {Commit} commit */
  checkOrigin(commit) {
    need(commit.origin === this.origin, `it is for another log, ${commit.origin}`, "denied");
  }

  /**
   * Applies the next commit of the admin chain. One that is refused changes nothing.
   * @param {Commit} commit
   * @param {bigint} index
   */
  async admit(commit, index) {
    this.checkOrigin(commit);
    need(commit.run === ADMIN_RUN, "it is not an admin commit", "denied");
    need(commit.blobs.size === 0, "an admin commit has no blobs");
    need(index > this.lastIndex, "its index is not above the one before", "conflict");
    const isGenesis = commit.kind === "genesis";
    need(isGenesis || this.chain.length > 0, "the admin chain does not begin with a genesis");
    const root = this.roots.at(-1) ?? (await keyInBody(commit, "root"));
    const byRoot = equal(root.publicKey, commit.publicKey) && root.name === commit.keyName;
    need(byRoot, "the root key did not sign it", "denied");
    checkFollows(this.chain.at(-1), commit);
    need(isGenesis === (index === 0n), "entry 0, and no other, is the genesis");
    if (isGenesis) {
      need(commit.parents.length === 0, "the genesis has a parent");
      this.roots.push(root);
    } else {
      await this.apply(commit, index);
    }
    this.chain.push(commit);
    this.lastIndex = index;
  }

  /**
   * @param {Commit} commit
   * @param {bigint} index
   */
  async apply(commit, index) {
    if (commit.kind === "erase") return this.erase(commit);
    const known = ["grant", "revoke", "root"].includes(commit.kind);
    need(known, `the admin run admits no ${commit.kind}`);
    const key = await keyInBody(commit, commit.kind === "root" ? "root" : "key");
    const grant = this.grants.get(hex(key.publicKey));
    if (commit.kind === "revoke") {
      need(grant?.revokedAt === null, "it revokes a key that is not granted", "denied");
      grant.revokedAt = index;
      return;
    }
    need(!grant, "the key has been granted before", "denied");
    if (commit.kind === "root") {
      this.roots.push(key);
      return;
    }
    const isRoot = this.roots.some((root) => equal(root.publicKey, key.publicKey));
    need(!isRoot, "it grants a root key", "denied");
    this.grants.set(hex(key.publicKey), { key, grantedAt: index, revokedAt: null });
  }

  /** @param {Commit} commit */
  erase(commit) {
    const [blobs, reason] = [commit.body.get("blobs"), textField(commit.body, "reason")];
    const complete = commit.body.size === 2 && reason !== null && Array.isArray(blobs);
    need(complete && blobs.length > 0, 'an erase has just the fields "blobs" and "reason"');
    const hashes = blobs.map((hash) => {
      need(hash instanceof Uint8Array && hash.length === 32, "an erased blob is not a hash");
      return hex(hash);
    });
    for (const hash of hashes) {
      if (!this.erasures.has(hash)) this.erasures.set(hash, { reason, commit });
    }
  }

  /**
   * Checks that the commit's key could write, under that name, at every index from first to last.
   * @param {Commit} commit
   * @param {bigint} first
   * @param {bigint} last
   */
  checkWriter(commit, first, last) {
    this.checkOrigin(commit);
    const grant = this.grants.get(hex(commit.publicKey));
    need(grant && grant.grantedAt < first, "its key had not been granted", "denied");
    need(grant.key.name === commit.keyName, "its key was granted under another name", "denied");
    const inForce = grant.revokedAt === null || grant.revokedAt > last;
    need(inForce, `the run goes on after its key's revocation at ${grant.revokedAt}`, "denied");
    return grant.key;
  }
}
