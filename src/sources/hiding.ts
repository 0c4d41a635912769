// Marks the fields that hold a decrypted value, so that they are hidden like a Secret's data wherever they are shown.

import { getOrSet } from '../base/collections.ts';
import { fieldsWhere, withHiddenFields } from '../objects/hidden-fields.ts';
import { originOf, setOrigin, type Origin } from '../objects/origin.ts';
import { scrubberForValues } from '../objects/redact.ts';
import type { SourceContext } from './context.ts';
import { edited, keyedBy, type Edit } from './edits.ts';

/** Marks the fields that quote any of the values, whole or in part, plain or encoded. */
export function hiding(values: readonly unknown[]): Edit {
  const scrub = scrubberForValues(values);
  const verdicts = new Map<string, boolean>();
  const quotes = (text: string): boolean => getOrSet(verdicts, text, () => scrub(text) !== text);
  // An object may have been marked for its file already. Objects that share their values then share one scrubber.
  const merged = new Map<Origin['scrubbed'], Pick<Origin, 'scrub' | 'scrubbed'>>();
  const addedTo = (earlier: Origin['scrubbed']) =>
    getOrSet(merged, earlier, () => {
      const scrubbed = [...(earlier ?? []), ...values];
      return { scrub: earlier ? scrubberForValues(scrubbed) : scrub, scrubbed };
    });
  return (object) => {
    const [result, origin] = [{ ...withHiddenFields(object, fieldsWhere(object, quotes)) }, originOf(object)];
    if (origin) setOrigin(result, { ...origin, ...addedTo(origin.scrubbed) });
    return result;
  };
}

/** Calls `load`, and marks the fields of its objects that quote any of the values. */
export async function loadHiding(
  values: readonly unknown[],
  context: SourceContext,
  load: (context: SourceContext) => Promise<object[]>,
): Promise<object[]> {
  if (values.length === 0) return load(context);
  return edited(await load({ ...context, documentLookup: keyedBy(context.documentLookup, values) }), hiding(values));
}
