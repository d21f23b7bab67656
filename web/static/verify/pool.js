/** @typedef {(stage: string, done: number, total: number) => void} Progress Throws to cancel. */

/**
 * Like Promise.all over map(), with at most `width` items in hand. It stops at the first error.
 * @template T, R
 * @param {T[]} items
 * @param {number} width
 * @param {(item: T) => Promise<R>} work
 * @param {(done: number) => void} [onDone]
 * @returns {Promise<R[]>}
 */
export async function mapPooled(items, width, work, onDone) {
  /** @type {R[]} */
  const results = new Array(items.length);
  let next = 0;
  let done = 0;
  let failed = false;
  const worker = async () => {
    while (next < items.length && !failed) {
      const i = next++;
      results[i] = await work(items[i]);
      done++;
      if (!failed) onDone?.(done);
    }
  };
  try {
    await Promise.all(Array.from({ length: width }, worker));
  } catch (error) {
    failed = true;
    throw error;
  }
  return results;
}
