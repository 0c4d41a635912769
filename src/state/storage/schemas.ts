// The shapes of the JSON that state stores. zod is slow to load, so import this file only when there is some to read.

import * as z from 'zod';
import { refuseNewer } from '../../base/formats.ts';
import { damaged, STATE_FORMAT } from '../checkpoint.ts';
import { resolvedKindPolicy } from '../policy/schema.ts';

const versioned = z.object({ format: z.number() });
const kinds = z.array(resolvedKindPolicy);

/** A checkpoint's first line. The entries after it are many, and are checked only by their checksum. */
export const manifestSchema = z.object({
  id: z.string(),
  name: z.string(),
  time: z.string(),
  namespace: z.string(),
  namespaceUid: z.string().optional(),
  kinds,
  missing: z.array(z.object({ from: z.string(), to: z.string() })),
  entries: z.number(),
});

const segment = z.object({
  id: z.string(),
  /** How many chunks it is stored in. */
  parts: z.number(),
  bytes: z.number(),
  sha256: z.string(),
});

const headRevision = z.object({
  format: z.number().optional(),
  name: z.string(),
  time: z.string(),
  namespace: z.string(),
  objects: z.number(),
  isComplete: z.boolean(),
  revision: z.number(),
  recipients: z.array(z.string()).readonly(),
  /** Its segments. The first holds the manifest. */
  pieces: z.array(segment),
});

export const headSchema = z.object({ revisions: z.array(headRevision) });

const journal = z.object({
  format: z.number(),
  /** Each phase is recorded before its first write. */
  phase: z.enum([
    // The source is being paused and saved. The destination has nothing.
    'pausing',
    // The destination is being written, and is paused.
    'restoring',
    // In these four, the destination may be active.
    'resuming',
    'moved',
    'deleting',
    'deleted',
    // An abort is pausing the destination, and handing its state back.
    'returning',
    // An abort is removing the destination's objects.
    'withdrawing',
    // An abort is resuming the source.
    'releasing',
  ]),
  /** `uid` is the cluster's UID, or the context's name if the user may not read the UID. */
  destination: z.object({ context: z.string(), uid: z.string(), namespace: z.string() }),
  kinds: kinds.readonly(),
  /** The ID of the checkpoint that is being restored. */
  checkpoint: z.string().optional(),
  /** The source's removal has begun, so the source cannot be resumed as it was. */
  isSourceRemoved: z.literal(true).optional(),
  /** The keys of objects that were deleted at the destination, which an abort must not resume at the source. */
  lost: z.array(z.string()).optional(),
});

/** A move of the first format has left every custom resource that its objects own to their operator. */
export const journalSchema = journal.transform(({ format, ...rest }) =>
  format > 1 ? rest : { ...rest, kinds: rest.kinds.map((policy) => ({ ...policy, recreated: ['*'] })) },
);

export type Segment = z.infer<typeof segment>;
export type HeadRevision = z.infer<typeof headRevision>;
export type MoveJournal = Omit<z.infer<typeof journal>, 'format'>;
export type MovePhase = MoveJournal['phase'];

/** The format is checked first, so that a newer one is refused as newer and is never taken for damage. */
export function parseStored<T>(schema: z.ZodType<T>, value: unknown, description: string): T {
  const format = versioned.safeParse(value).data?.format;
  if (format !== undefined) refuseNewer('the checkpoint', format, STATE_FORMAT);
  const { data } = schema.safeParse(value);
  if (format === undefined || data === undefined) throw damaged(`${description} cannot be read`);
  return data;
}
