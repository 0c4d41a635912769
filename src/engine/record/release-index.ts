// What the parent says about each component's hooks and each chart's render. The hooks and the renders themselves are in
// chunks beside it. See docs/reference/formats.md.

import { promisify } from 'node:util';
import { gunzipSync, gzip } from 'node:zlib';
import { attempt, TrueupError } from '../../base/errors.ts';
import { refuseNewer } from '../../base/formats.ts';
import type { Client } from '../../kube/client.ts';
import { parseJson, stringifyJson, tryParseJson } from '../../objects/data/json.ts';
import { isMap, own } from '../../objects/data/values.ts';
import type { ReleaseAction } from '../../objects/hooks.ts';
import type { App } from '../model/app.ts';
import { appChunks, splitIntoChunks } from './chunks.ts';

const VERSION = 1;

/** Something that is stored in chunks, and never changed. */
export interface Attachment {
  /** Such as `render-1f2e3d`. */
  readonly id: string;
  /** Zero until it has been written. */
  readonly pieces: number;
}

/** The latest change of one component that has hooks. */
export interface HookProgress {
  /** A digest of the component's members, and of the hooks that an apply runs. */
  readonly digest: string;
  readonly action: ReleaseAction;
  /** `written`: a run has written all its members, but no change has finished, so its `post-install` hooks are due. */
  readonly stage: 'new' | 'written' | 'installed';
  /** Marks the hooks' objects, so that a later run knows them from those that another change has left. */
  readonly run: string;
  /** The groups that have ended, and the hooks that have succeeded. */
  readonly done: readonly string[];
  readonly isFinished: boolean;
  /** All its hooks, for a delete and a test, which have no source. */
  readonly hooks: Attachment;
}

export interface RenderEntry extends Attachment {
  /** Helm's number for the release, which a rollback raises too. */
  readonly revision: number;
  /** A run has written all the objects of this render, or of an earlier one. */
  readonly isInstalled: boolean;
  /** No run has succeeded since it was stored, so its notes are still to be shown. */
  readonly isNew: boolean;
  /** It takes a Helm release over, whose record is still to be deleted. */
  readonly isAdopting: boolean;
}

export interface ReleaseIndex {
  /** By component. An app that is no project has the one component `''`. */
  readonly components: Readonly<Record<string, HookProgress>>;
  /** By the render's key. */
  readonly renders: Readonly<Record<string, RenderEntry>>;
}

export const NO_RELEASES: ReleaseIndex = { components: {}, renders: {} };

export function isEmptyIndex({ components, renders }: ReleaseIndex): boolean {
  return Object.keys(components).length + Object.keys(renders).length === 0;
}

export function attachmentsOf({ components, renders }: ReleaseIndex): Attachment[] {
  return [...Object.values(components).map(({ hooks }) => hooks), ...Object.values(renders)];
}

export function componentOfRender(key: string): string {
  return key.slice(0, key.indexOf('/'));
}

export function stateOfRender(entry: RenderEntry | undefined): string | undefined {
  return entry && `${entry.id} ${entry.revision} ${entry.isInstalled}`;
}

export function encodeReleases(index: ReleaseIndex): Buffer {
  return Buffer.from(JSON.stringify({ version: VERSION, ...index }));
}

export function decodeReleases(bytes: Buffer | undefined): ReleaseIndex {
  if (!bytes) return NO_RELEASES;
  const stored = tryParseJson(bytes.toString());
  refuseNewer("the record of the app's hooks and charts", own(stored, 'version') ?? 0, VERSION);
  const [components, renders] = [own(stored, 'components'), own(stored, 'renders')];
  if (isMap(components) && isMap(renders)) return { components, renders } as ReleaseIndex;
  throw new TrueupError({
    code: 'DamagedData',
    message: "the record of the app's hooks and charts is damaged",
    hint: 'to continue without it, remove the key "releases" from the parent Secret; the hooks of an upgrade then run',
  });
}

export function attachmentPrefix(app: App, id: string): string {
  return `${app.parent}.${id}`;
}

/** Returns the number of chunks. */
export async function writeAttachment(client: Client, app: App, id: string, content: unknown): Promise<number> {
  const chunks = splitIntoChunks(await promisify(gzip)(stringifyJson({ version: VERSION, content })));
  await appChunks(client, app).write(attachmentPrefix(app, id), chunks);
  return chunks.length;
}

/** Undefined if a chunk is missing or damaged. */
export async function readAttachment(client: Client, app: App, { id, pieces }: Attachment): Promise<unknown> {
  const stored = await appChunks(client, app).read(attachmentPrefix(app, id), pieces);
  return stored && decodeAttachment(stored.bytes);
}

export function decodeAttachment(bytes: Buffer): unknown {
  const stored = attempt(() => parseJson(gunzipSync(bytes).toString()));
  refuseNewer('a stored render or hook', own(stored, 'version') ?? 0, VERSION);
  return own(stored, 'content');
}
